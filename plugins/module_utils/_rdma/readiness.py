"""What keeps the RDMA adapters of GPU nodes from being usable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._base.data import dig
from .._base.task import Json
from .._install.workloads import parse_workload
from .._inventory.nodes import Node, read_nodes
from .._inventory.rdma import rdma_resources
from .._inventory.scans import is_efa
from .._kube.converge import is_ours
from .._kube.kinds import DAEMON_SET, DEPLOYMENT, HOST_DEVICE_NETWORK, MACVLAN_NETWORK, NIC_POLICY, title
from .._kube.obstacles import Obstacle
from .._kube.watch import Watcher
from .._ready.workloads import DaemonSets, held_up_by_nodes, operator_obstacles, owned_by
from .addons import EFA_PLUGIN, NETWORK_OPERATOR
from .objects import ADAPTER_LABEL

_READ_LOG = "Read the Network Operator's log."


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    every = read_nodes(watcher)
    nodes = [node for node in every if node.ready and node.vendors and node.adapters]
    if efa := [node for node in nodes if any(map(is_efa, node.adapters))]:
        plugins = [item for item in watcher.objects(DAEMON_SET) if parse_workload(item).belongs_to(EFA_PLUGIN)]
        if plugins:
            yield from _on_nodes(DaemonSets(watcher, plugins), efa)
    if not nodes:
        return
    for policy in filter(is_ours, watcher.objects(NIC_POLICY)):
        daemon_sets = owned_by(watcher.objects(DAEMON_SET), policy)
        if not daemon_sets:
            workloads = watcher.view(DEPLOYMENT, parse_workload)
            for namespace in {item.namespace for item in workloads if item.belongs_to(NETWORK_OPERATOR)}:
                yield from operator_obstacles(watcher, NETWORK_OPERATOR, namespace)
        else:
            yield from _on_nodes(DaemonSets(watcher, daemon_sets), nodes)
        networks = (item for kind in (HOST_DEVICE_NETWORK, MACVLAN_NETWORK) for item in watcher.objects(kind))
        selected = [node for node in every if ADAPTER_LABEL in node.labels]
        obstacle = _state(policy)
        if obstacle and not (daemon_sets and held_up_by_nodes(obstacle, selected)):
            yield obstacle
        yield from filter(None, map(_state, filter(is_ours, networks)))


def _state(item: Json) -> Obstacle | None:
    state = dig(item, "status", "state")
    evidence = f"{title(item)} is {state or 'not acted on'}. {dig(item, 'status', 'reason', default='')}".strip()
    if state in ("error", "ignore"):
        return Obstacle(None, "rdma-failed", evidence, _READ_LOG, patience=45)
    return None if state == "ready" else Obstacle(None, "rollout", evidence, _READ_LOG, behind_nodes=True)


def _on_nodes(operands: DaemonSets, nodes: Sequence[Node]) -> Iterator[Obstacle]:
    """The settings may leave some kinds of node out, so a node is held only to what its peers offer."""
    offered: dict[object, int] = {}
    for node in nodes:
        offered[node.adapters] = max(offered.get(node.adapters, 0), sum(rdma_resources(node).values()))
    waiting = [obstacle for node in nodes if (obstacle := operands.obstacle(node))]
    yield from waiting
    if not waiting and not any(offered.values()):
        fix = "Check rdma_network_interfaces, and that the nodes have loaded the adapters' driver and ib_uverbs."
        yield Obstacle(None, "rdma-missing", "The RDMA plugin runs, but no node offers an adapter.", fix, patience=90)
    troubled = {obstacle.node for obstacle in waiting}
    for node in nodes:
        own = sum(rdma_resources(node).values())
        if own < offered[node.adapters] and node.name not in troubled:
            evidence = f"{node.name} offers {own} RDMA devices, where its peers offer {offered[node.adapters]}."
            yield Obstacle(node.name, "rdma-missing", evidence, patience=90)
