"""Ready means usable: the operands run on a node, and all its GPUs are allocatable."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._base.task import Json
from .._base.text import listing, plural
from .._inventory.cards import NVIDIA, Vendor
from .._inventory.nodes import Node
from .._kube import pods
from .._kube.obstacles import Obstacle
from .._kube.watch import Watcher
from .workloads import DaemonSets

# A kubelet reports a device plugin's resources within about ten seconds.
_ADVERTISE_SECONDS = 60
# NVIDIA's labels by which a site keeps a node's GPUs from pods, or gives them to virtual machines.
_PLUGIN_SWITCH = "nvidia.com/gpu.deploy.device-plugin"
_OPT_OUTS = {
    "nvidia.com/gpu.deploy.operands": ("false",),
    _PLUGIN_SWITCH: ("false",),
    "nvidia.com/gpu.workload.config": ("vm-passthrough", "vm-vgpu"),
}
_AMD_HEALTH = re.compile(r"metricsexporter\.amd\.com\.gpu\.\d+\.state")


def opted_out(node: Node) -> str | None:
    """The label by which the node offers no GPU on purpose."""
    labels = (f"{key}={node.labels[key]}" for key, values in _OPT_OUTS.items() if node.labels.get(key) in values)
    return None if node.gpus(NVIDIA) else next(labels, None)


def paused(node: Node) -> str | None:
    """NVIDIA's operator stops the device plugin while it changes MIG or the driver."""
    state = node.labels.get(_PLUGIN_SWITCH, "")
    return f"{_PLUGIN_SWITCH}={state}" if state.startswith("paused-") else None


def node_obstacle(node: Node, vendor: Vendor, operands: DaemonSets, manages_driver: bool) -> Obstacle | None:
    obstacle = operands.obstacle(node)
    if node.driver_loaded(vendor) is False and not manages_driver and (obstacle or not node.gpus(vendor)):
        return _no_driver(node, vendor, operands.on(node))
    return obstacle or _too_few(node, vendor)


def without_operator(watcher: Watcher, nodes: Sequence[Node], vendor: Vendor) -> Iterator[Obstacle]:
    """A device plugin alone, or one in the nodes' image, shows only by the GPUs that it offers."""
    if any(node.gpus(vendor) for node in nodes):
        yield from filter(None, (node_obstacle(node, vendor, DaemonSets(watcher, []), False) for node in nodes))


def _no_driver(node: Node, vendor: Vendor, operand_pods: list[Json]) -> Obstacle:
    evidence = f"The {vendor.module} module is not loaded on {node.name}."
    fix = f"Install the driver on {node.name}, or let the operator do it with {vendor.name}_gpu_driver_enabled: true."
    if "Container-Optimized" in node.os_image:
        fix = (
            "The operator's driver does not run on this system. Give the node pool one of Google's gpu-driver-version."
        )
    for pod in operand_pods:
        if init := pods.stuck_init_container(pod):
            evidence += f" Pod {pods.name_of(pod)} is waiting in init container {init}."
            return Obstacle(node.name, "driver-missing", evidence, fix, patience=5)
    # NFD rescans once a minute, so without a pod that waits for the driver its word may be stale.
    return Obstacle(node.name, "driver-missing", evidence, fix, patience=70)


def _too_few(node: Node, vendor: Vendor) -> Obstacle | None:
    cards, allocatable = len(node.cards(vendor)), node.gpus(vendor)
    if sick := [
        key.split(".")[-2] for key, value in node.labels.items() if _AMD_HEALTH.fullmatch(key) and value == "unhealthy"
    ]:
        return Obstacle(node.name, "gpu-unhealthy", f"AMD's exporter marks GPU {listing(sick)} unhealthy.", patience=0)
    if allocatable >= max(cards, 0 if node.claimable else node.advertised(vendor), 1):
        return None
    return Obstacle(
        node.name,
        "gpus-missing",
        f"{node.name} has {plural(max(cards, node.advertised(vendor)), 'GPU')}, but {allocatable} allocatable.",
        "Read the device plugin's log there, and look for the card in `dmesg`.",
        patience=_ADVERTISE_SECONDS,
    )


def missing_gpus(node: Node) -> Obstacle | None:
    """What the Node object alone shows to be wrong with its GPUs."""
    vendor = node.vendors[0]
    obstacle = _too_few(node, vendor)
    if obstacle and node.driver_loaded(vendor) is False:
        return _no_driver(node, vendor, [])
    return obstacle
