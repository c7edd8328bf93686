"""What going from our live RDMA objects to the wanted ones would take away. The guard judges it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from .._base.data import dig, lacking, without_paths
from .._base.task import Json, Supply, Task
from .._base.text import listing
from .._install.rollouts import RDMA_DRIVER
from .._inventory.nodes import Node
from .._kube.converge import annotations_of, our_spec
from .._kube.kinds import HOST_DEVICE_NETWORK, IP_POOL, MACVLAN_NETWORK, NIC_POLICY, title
from .objects import DETECTED, OPTIONAL_FIELDS
from .settings import Settings

# A mode, its plugin's section of the policy, and in that plugin's config the resources and their interfaces.
_PLUGINS = (
    ("shared", "rdmaSharedDevicePlugin", "configList", "ifNames"),
    ("host_device", "sriovDevicePlugin", "resourceList", "pfNames"),
)
_DRIVER_KEYS = ("repository", "image", "version", "env")


class _Setup(NamedTuple):
    """What a set of our objects amounts to, in the variables' terms."""

    policy: Json
    mode: str
    interfaces: list[str]
    subnet: str | None
    # Each network as pods name it, to all that a pod's interface on it depends on.
    networks: dict[str, object]
    driver: Json | None

    @classmethod
    def of(cls, objects: Sequence[Json]) -> _Setup:
        policy = next((item for item in objects if item["kind"] == NIC_POLICY.name), {})
        spec = policy.get("spec", {})
        mode, interfaces = "none", []
        for name, plugin, listed, key in _PLUGINS:
            if plugin in spec:
                resources = json.loads(spec[plugin].get("config") or "{}").get(listed, [])
                mode, interfaces = (
                    name,
                    [entry for item in resources for entry in dig(item, "selectors", key, default=[])],
                )
        attached = [item for item in objects if item["kind"] in (HOST_DEVICE_NETWORK.name, MACVLAN_NETWORK.name)]
        # OpenShift has no IP pool, and the range stands in each network.
        subnets = [item["spec"]["subnet"] for item in objects if item["kind"] == IP_POOL.name]
        subnets += [json.loads(item["spec"]["ipam"]).get("range") for item in attached]
        subnet = next(iter(subnets), None)
        multus = dig(spec, "secondaryNetwork", "multus") is not None
        networks: dict[str, object] = {
            f"{item['spec']['networkNamespace']}/{item['metadata']['name']}": (item["kind"], subnet, multus)
            for item in attached
        }
        driver = spec.get("ofedDriver")
        return cls(
            policy,
            mode,
            interfaces,
            subnet,
            networks,
            {key: driver.get(key) for key in _DRIVER_KEYS} if driver else None,
        )


def network_names(objects: Sequence[Json]) -> list[str]:
    return list(_Setup.of(objects).networks)


def note(task: Task, settings: Settings, nodes: Sequence[Node], live: Sequence[Json], wanted: Sequence[Json]) -> None:
    before, after = _Setup.of(live), _Setup.of(wanted)
    if before.policy and settings.mode not in ("none", "efa"):
        _note_omissions(task, settings, before, after)

    with_adapters = [node.name for node in nodes if node.adapters]
    if before.driver != after.driver:
        rolls_to = None
        if before.driver and after.driver and {**before.driver, "version": after.driver["version"]} == after.driver:
            rolls_to = f"{RDMA_DRIVER} {after.driver['version']}"
        for supply in (Supply.GPUS, Supply.ADAPTERS):
            task.disrupts("reload the adapters' driver", supply, with_adapters, rolls_to)
    # Where no interface is named, the plugin offers them all.
    fewer = set(before.interfaces) - set(after.interfaces) or (after.interfaces and not before.interfaces)
    if before.mode != "none" and (before.mode != after.mode or fewer):
        task.disrupts(f"withdraw adapters from the {before.mode} plugin", Supply.ADAPTERS, with_adapters)
    lost = [name for name, network in before.networks.items() if after.networks.get(name) != network]
    task.disrupts(f"remove or renumber the network {listing(lost)}", Supply.NETWORKS, lost)


def _note_omissions(task: Task, settings: Settings, before: _Setup, after: _Setup) -> None:
    unset, policy = settings.unset, title(before.policy)
    detected = annotations_of(before.policy).get(DETECTED) == "true"
    if "mode" in unset and before.mode != after.mode and not detected:
        task.omits("rdma_network_mode", f"the {before.mode} plugin of {policy}", before.mode, "none")
    if "interfaces" in unset and before.interfaces:
        task.omits("rdma_network_interfaces", f"{listing(before.interfaces)} from {policy}", before.interfaces, [])
    if "subnet" in unset and before.subnet:
        task.omits(
            "rdma_network_subnet",
            f"the network {listing(before.networks)}, its addresses and Multus",
            before.subnet,
            "none",
        )
    if "driver_enabled" in unset and before.driver and not after.driver:
        task.omits("rdma_network_driver_enabled", "the operator's driver", True, False)
    dropped = without_paths(lacking(our_spec(before.policy), after.policy.get("spec", {})), OPTIONAL_FIELDS)
    if "spec" in unset and dropped:
        task.omits("rdma_network_spec", f"{listing(dropped)} from {policy}", dropped, {})
    namespaces = {name.partition("/")[0] for name in before.networks}
    if "network_namespace" in unset and after.networks and namespaces - {settings.network_namespace}:
        task.omits(
            "rdma_network_network_namespace",
            f"the network {listing(before.networks)}",
            min(namespaces),
            settings.network_namespace,
        )
