"""The ClusterPolicy's settings, and the objects and node labels that go with them."""

from __future__ import annotations

import hashlib
import json
import re

from .._base.data import compact, dig, merged
from .._base.task import Json
from .._install.site import env_list
from .._kube.kinds import CLUSTER_POLICY, CONFIG_MAP, RESOURCE_QUOTA
from .addons import NVIDIA_OPERATOR
from .platforms import Platform
from .settings import NvidiaPool, Settings

MIG_LABEL = "nvidia.com/mig.config"
MIG_STATE = "nvidia.com/mig.config.state"
PLUGIN_LABEL = "nvidia.com/device-plugin.config"
# The annotation that lists the labels that we put on a node.
LABEL_RECORD = "gpuready.cluster/nvidia-labels"
WHOLE = "all-disabled"
_UNSHARED = "unshared"
# The chart would bring a second NFD.
CHART_VALUES = {"nfd": {"enabled": False}}


def _config_map(purpose: str, namespace: str, data: dict[str, str]) -> Json:
    """The operands read these only when they start. A name that follows the content restarts them."""
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:8]
    return CONFIG_MAP.new(f"gpuready-{purpose}-{digest}", namespace, data=data)


def mig_strategy(settings: Settings) -> str:
    """`single` serves only profiles that cut every GPU alike."""
    profiles = filter(None, (pool.mig_profile for pool in settings.pools))
    alike = all(re.fullmatch(r"all-(disabled|enabled|\dg\.\d+gb.*)", profile) for profile in profiles)
    return settings.mig_strategy or ("single" if alike else "mixed")


def _plugin_config(pool: NvidiaPool | None, strategy: str) -> str:
    config: Json = {"version": "v1", "flags": {"migStrategy": strategy}}
    if pool:
        cut = re.fullmatch(r"all-(\dg\..*)", pool.mig_profile or "")
        name = f"nvidia.com/mig-{cut[1]}" if cut and strategy == "mixed" else "nvidia.com/gpu"
        config["sharing"] = {"timeSlicing": {"resources": [{"name": name, "replicas": pool.time_slices}]}}
    return json.dumps(config)


def _slicing(pool: NvidiaPool) -> str | None:
    return f"{pool.name}-x{pool.time_slices}" if pool.time_slices > 1 else None


def node_labels(pool: NvidiaPool) -> dict[str, str]:
    return compact({MIG_LABEL: pool.mig_profile, PLUGIN_LABEL: _slicing(pool)})


def plan(settings: Settings, platform: Platform, namespace: str) -> tuple[Json, list[Json]]:
    """The settings that chart values and a ClusterPolicy spell alike, and the objects that they refer to."""
    strategy = mig_strategy(settings)
    objects = []
    spec: Json = {
        "driver": {
            "enabled": settings.driver_enabled,
            "version": settings.driver_version,
            "env": env_list(settings.site.proxy_env()),
        },
        "toolkit": {"enabled": settings.toolkit_enabled, "env": env_list(dict(platform.toolkit_env))},
        # Some releases of the plugin otherwise give every pod all RDMA devices, and NCCL picks the wrong ones.
        "devicePlugin": {"env": env_list({"MOFED_ENABLED": "false"})},
        "dcgmExporter": {"enabled": settings.exporter_enabled},
        "daemonsets": {"tolerations": settings.tolerations},
        "mig": {"strategy": strategy},
    }
    if sliced := {name: _plugin_config(pool, strategy) for pool in settings.pools if (name := _slicing(pool))}:
        objects.append(_config_map("sharing", namespace, {_UNSHARED: _plugin_config(None, strategy), **sliced}))
        spec["devicePlugin"]["config"] = {"name": objects[-1]["metadata"]["name"], "default": _UNSHARED}
    if settings.counters:
        objects.append(_config_map("counters", namespace, {"dcgm-metrics.csv": settings.counters}))
        spec["dcgmExporter"]["config"] = {"name": objects[-1]["metadata"]["name"]}
    if platform.quota:
        classes = {
            "scopeName": "PriorityClass",
            "operator": "In",
            "values": ["system-node-critical", "system-cluster-critical"],
        }
        # NVIDIA's guide allows 100 pods, which a dozen nodes use up.
        quota = {"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [classes]}}
        objects.append(RESOURCE_QUOTA.new("gpuready-critical-pods", namespace, spec=quota))
    return merged(platform.spec, compact(spec)), objects


def driver_image(settings: Settings) -> Json:
    """What a ClusterPolicy needs beside a driver's version."""
    return {"repository": settings.site.images.at(NVIDIA_OPERATOR.images["driver.repository"]), "image": "driver"}


def cluster_policy(csv: Json, spec: Json, settings: Settings) -> Json:
    """OLM makes no ClusterPolicy. The CSV's own example holds the defaults of that release."""
    examples = json.loads(dig(csv, "metadata", "annotations", "alm-examples", default="[]"))
    example: Json = next((item["spec"] for item in examples if item["kind"] == CLUSTER_POLICY.name), {})
    if dig(spec, "driver", "version"):
        spec = merged({"driver": driver_image(settings)}, spec)
    # The CRD requires these keys, even where they are empty.
    required = "daemonsets dcgm dcgmExporter devicePlugin driver gfd nodeStatusExporter operator toolkit"
    return CLUSTER_POLICY.new(
        "gpu-cluster-policy", spec=merged({key: {} for key in required.split()}, compact(example), spec)
    )
