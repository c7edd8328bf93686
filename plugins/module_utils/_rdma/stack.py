"""Converging the RDMA device plugins and networks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._base.data import dig
from .._base.task import Json, Result, Supply, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.installer import Installer
from .._inventory import distribution
from .._inventory.cards import INFINIBAND, MELLANOX
from .._inventory.nodes import Node
from .._inventory.rdma import rdma_resources
from .._inventory.scans import is_efa
from .._kube.converge import annotations_of, converge, is_ours, remove, surplus
from .._kube.kinds import IP_POOL, NIC_POLICY, title
from .._kube.obstacles import Obstacle, require_ready
from .._kube.watch import Watcher
from .._nfd.install import require_rules
from .._ready.workloads import operator_obstacles
from . import losses, objects
from .addons import EFA_PLUGIN, KINDS, NETWORK_OPERATOR
from .settings import Mode, Settings

_OWNER = NETWORK_OPERATOR.name


def apply(cluster: Cluster, task: Task, settings: Settings) -> Result:
    client, nodes, installer = cluster.client, cluster.nodes, Installer(cluster, task, settings.site)
    live = next(iter(client.items(NIC_POLICY)), {})
    if live and not is_ours(live):
        if settings.mode != "auto" or settings.interfaces:
            task.warn(
                f"{title(live)} is someone else's, so it is used as it is. The rdma_network variables have no effect."
            )
        return {"mode": "theirs"}
    mode = _mode(installer, settings, [node for node in nodes if node.vendors], live)
    if mode in ("shared", "host_device"):
        _mellanox(installer, settings, mode, nodes, live)
    elif mode != "theirs":
        ours = surplus(client, _OWNER, KINDS)
        losses.note(task, settings, nodes, ours, [])
        remove(client, task, ours)
    if mode == "efa":
        installer.ensure(EFA_PLUGIN, settings.efa_plugin, {"tolerations": settings.tolerations})
    elif settings.mode == "none" and (plugin := installer.find(EFA_PLUGIN)) and plugin.ours:
        task.disrupts("remove the EFA plugin", Supply.ADAPTERS, [node.name for node in nodes])
        installer.remove(EFA_PLUGIN)
    return {"mode": mode}


def _mode(installer: Installer, settings: Settings, nodes: Sequence[Node], live: Json) -> Mode:
    """Unasked, only what cannot touch a node's own network is installed: the EFA or the shared plugin."""
    if settings.mode != "auto":
        return settings.mode
    # A policy that detection made stays, even while no adapter is in sight.
    if (
        settings.interfaces
        or settings.driver_enabled
        or (live and annotations_of(live).get(objects.DETECTED) == "true")
    ):
        return "shared"
    adapters = [adapter for node in nodes for adapter in node.adapters]
    if any(map(is_efa, adapters)):
        offered = any(map(rdma_resources, nodes)) and not installer.find(EFA_PLUGIN)
        return "theirs" if offered else "efa"
    if not live and any(map(rdma_resources, nodes)):
        return "theirs"
    if any(adapter.pci_class == INFINIBAND for adapter in adapters):
        return "shared"
    if ethernet := [node.name for node in nodes if node.adapters]:
        installer.task.warn(
            f"{listing(ethernet)} have Ethernet adapters that can do RoCE. To use them, set rdma_network_interfaces."
        )
    return "none"


def _mellanox(installer: Installer, settings: Settings, mode: Mode, nodes: Sequence[Node], live: Json) -> None:
    client, task, request = installer.client, installer.task, settings.operator
    require_rules(client, task)
    task.drives_nodes = True
    operator = installer.target(NETWORK_OPERATOR, request)
    multus = bool(settings.subnet) and not installer.cluster.workloads.daemon_set(r"(\S+-)?multus(-cni)?")
    driver = dig(live, "spec", "ofedDriver", "version")
    policy = objects.policy(settings, mode, operator.release(NETWORK_OPERATOR.pin), installer.openshift, multus, driver)
    count = sum(
        objects.ADAPTER_LABEL in node.labels or any(item.vendor == MELLANOX for item in node.adapters) for node in nodes
    )
    networks = objects.networks(settings, mode, operator.namespace, count, installer.openshift)
    losses.note(task, settings, nodes, surplus(client, _OWNER, KINDS), [policy, *networks])

    installer.ensure(
        NETWORK_OPERATOR, request, objects.chart_values(settings.site.distribution or distribution.detect(nodes))
    )
    converge(client, task, _OWNER, [policy], prune=KINDS, spare=map(title, networks))
    if any(item["kind"] == IP_POOL.name for item in networks) and not task.check and not client.serves(IP_POOL):
        require_ready(client, task, lambda watcher: _pool_kind(watcher, operator.namespace), settings.site.timeout)
    converge(client, task, _OWNER, networks)


def _pool_kind(watcher: Watcher, namespace: str) -> Iterator[Obstacle]:
    """The IPPool CRD comes from the operator, not from its chart."""
    if not watcher.client.serves(IP_POOL):
        yield from operator_obstacles(watcher, NETWORK_OPERATOR, namespace)
        yield Obstacle(None, "no-ipam", "The Network Operator has not installed nv-ipam.")
