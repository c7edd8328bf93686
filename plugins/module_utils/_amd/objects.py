"""The objects and chart values for AMD GPUs."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence

from .._base.data import compact, contains, dig, merged
from .._base.task import Json
from .._base.text import release_number
from .._inventory.cards import ACCELERATOR, AMD, AMD_CARDS, AMD_GPU_LABEL
from .._inventory.nodes import Node
from .._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, Kind
from .settings import AmdPool, Settings
from .versions import PINS, Pins

PARTITION_LABEL, PROFILES = "dcm.amd.com/gpu-config-profile", "gpu-config-profiles"
_GPU_NODES = {AMD_GPU_LABEL: "true"}
_IMAGES = "docker.io/rocm"
_OPTIONAL_KMM = (1, 5, 0)  # Before this the controller dies without KMM's CRDs, even with the driver off.
# A DaemonSet's suffix, the switch in the spec that turns it on, and that switch's default.
_OPERANDS = {
    "device-plugin": ("devicePlugin", "enableDevicePlugin", True),
    "node-labeller": ("devicePlugin", "enableNodeLabeller", True),
    "metrics-exporter": ("metricsExporter", "enable", False),
    "test-runner": ("testRunner", "enable", False),
    "device-config-manager": ("configManager", "enable", False),
}
# The fields of a DeviceConfig that we set only at times. Any other that it has, and a run lacks, was the user's.
OPTIONAL_FIELDS = [
    "selector",
    *(f"driver.{key}" for key in ("version", "image", "blacklist", "tolerations", "imageRegistrySecret")),
    *(f"devicePlugin.{key}" for key in ("devicePluginTolerations", "nodeLabellerTolerations", "imageRegistrySecret")),
    *(f"metricsExporter.{key}" for key in ("image", "config", "port", "tolerations", "imageRegistrySecret")),
    *(f"testRunner.{key}" for key in ("image", "tolerations", "imageRegistrySecret")),
    *(f"configManager.{key}" for key in ("image", "config", "configManagerTolerations", "imageRegistrySecret")),
]


def needs_kmm(version: str, settings: Settings) -> bool:
    return release_number(version) < _OPTIONAL_KMM or settings.driver_enabled


def chart_values(version: str, settings: Settings, own_kmm: bool, any_kmm: bool) -> Json:
    # The chart would bring a second NFD, and a DeviceConfig that later upgrades ignore.
    values = {
        "node-feature-discovery": {"enabled": False},
        "crds": {"defaultCR": {"install": False}},
        "kmm": {"enabled": own_kmm},
        **compact({"global": {"proxy": {"env": settings.site.proxy_env()}}}),
    }
    # Remediation brings its own Argo Workflows, whose CRDs collide with a cluster's own.
    newer = {"kmm": {"watch": any_kmm}, "remediation": {"enabled": False, "installCRDs": False}}
    # These charts' KMM fails to render with a pull secret of its own unless there is a global one too.
    newer.update(compact({"global": {"imagePullSecrets": settings.site.images.secret_references}}))
    return merged(values, newer if release_number(version) >= _OPTIONAL_KMM else {})


def feature_rule(settings: Settings, kind: Kind, namespace: str) -> Json:
    """Label the cards that upstream's rule lacks. The list is fixed, so a node that joins later needs no run."""
    lacking = {pci_id for card in AMD_CARDS if not card.upstream for pci_id in card.pci_ids}

    def devices(key: str, values: list[str]) -> Json:
        expressions = {"vendor": {"op": "In", "value": [AMD.pci_id]}, key: {"op": "In", "value": values}}
        return {"matchFeatures": [{"feature": "pci.device", "matchExpressions": expressions}]}

    either = [devices("device", sorted({*lacking, *settings.extra_pci_ids})), devices("class", [ACCELERATOR])]
    rule = {"name": "amd-gpu", "labels": _GPU_NODES, "matchAny": either}
    return kind.new("gpuready-amd-gpu", namespace, spec={"rules": [rule]})


def pool_objects(settings: Settings, pool: AmdPool, namespace: str, pins: Pins, openshift: bool) -> list[Json]:
    """A pool's ConfigMaps, then its DeviceConfig: a missing ConfigMap blocks every operand."""
    tolerations = settings.tolerations
    maps: list[Json] = []
    images = settings.site.images
    rocm, secret = images.at(_IMAGES), next(iter(images.secret_references), None)

    def config_map(suffix: str, content: Json) -> Json:
        name = f"{pool.name}-{suffix}"
        maps.append(CONFIG_MAP.new(name, namespace, data={"config.json": file_text(content)}))
        return {"name": name}

    spec: Json = {
        "selector": {**_GPU_NODES, **pool.selector},
        # The CRD's default is to manage the driver.
        "driver": {"enable": settings.driver_enabled},
        "commonConfig": {"initContainerImage": images.at("docker.io/library/busybox:1.36")},
        "devicePlugin": {
            "enableNodeLabeller": True,
            "devicePluginImage": f"{rocm}/k8s-device-plugin:{pins.device_plugin}",
            "nodeLabellerImage": f"{rocm}/k8s-device-plugin:labeller-{pins.device_plugin}",
            "devicePluginTolerations": tolerations,
            "nodeLabellerTolerations": tolerations,
        },
        "metricsExporter": {"enable": settings.exporter_enabled},
        "testRunner": {"enable": settings.test_runner_enabled},
        "configManager": {"enable": bool(settings.partition_profiles)},
    }
    if settings.driver_enabled:
        spec["driver"].update(
            version=settings.driver_version_of(pool),
            image=settings.driver_image,
            # The kernel's own amdgpu would load first. On OpenShift that takes a MachineConfig, which reboots nodes.
            blacklist=None if openshift else True,
            tolerations=tolerations if release_number(pins.operator) >= (1, 4, 0) else None,
        )
    if settings.exporter_enabled:
        config = settings.exporter_config(pins.exporter)
        spec["metricsExporter"].update(
            image=f"{rocm}/device-metrics-exporter:{pins.exporter}",
            config=config_map("exporter", config),
            # The operator overrides the file's port with this one.
            port=config.get("ServerPort") or 5000,
            tolerations=tolerations,
        )
    if settings.test_runner_enabled:
        spec["testRunner"].update(image=f"{rocm}/test-runner:{pins.operator}", tolerations=tolerations)
    if settings.partition_profiles:
        spec["configManager"].update(
            image=f"{rocm}/device-config-manager:{pins.operator}",
            config=config_map("partitions", {PROFILES: settings.partition_profiles}),
            configManagerTolerations=tolerations,
        )
    for section in ("driver", "devicePlugin", "metricsExporter", "testRunner", "configManager"):
        if spec[section].get("enable", True):
            spec[section]["imageRegistrySecret"] = secret
    metadata = {"annotations": {PINS: json.dumps(pins._asdict())}}
    spec = merged(compact(spec), settings.spec, pool.spec)
    return [*maps, DEVICE_CONFIG.new(pool.name, namespace, metadata=metadata, spec=spec)]


def file_text(content: Json) -> str:
    return json.dumps(content, indent=2) + "\n"


def version_label(config: Json) -> str:
    """KMM changes a node's driver only when this label of the node names the DeviceConfig's version."""
    return "kmm.node.kubernetes.io/version-module.{namespace}.{name}".format(**config["metadata"])


def alias(profile: str, layout: Json) -> str:
    """A name for one layout of a partition profile."""
    return f"{profile}.{hashlib.sha256(json.dumps(layout, sort_keys=True).encode()).hexdigest()[:8]}"


def profile_of(name: str) -> str:
    return re.sub(r"\.[0-9a-f]{8}$", "", name)


def selector_of(config: Json) -> dict[str, str]:
    return dig(config, "spec", "selector") or _GPU_NODES


def config_for(node: Node, configs: Sequence[Json]) -> Json:
    """The DeviceConfig that selects the node once NFD has labelled it, or {}."""
    return next((item for item in configs if contains(labelled(node), selector_of(item))), {})


def labelled(node: Node) -> dict[str, str]:
    """The node's labels once NFD has applied the rules."""
    return {**node.labels, **_GPU_NODES}


def operands(config: Json) -> list[str]:
    """The names of the DaemonSets that the operator makes for a DeviceConfig."""
    return [
        f"{config['metadata']['name']}-{suffix}"
        for suffix, (section, switch, default) in _OPERANDS.items()
        if dig(config, "spec", section, switch, default=default)
    ]
