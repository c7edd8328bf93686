"""NFD is ready when it has scanned every node that it runs on."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.task import Json
from .._install.components import NFD
from .._install.survey import parse_workload
from .._inventory.nodes import NODE_NAME, parse_node
from .._kube.converge import labels_of
from .._kube.kinds import DAEMON_SET, NODE, NODE_FEATURE
from .._kube.watch import Watcher
from .obstacles import Obstacle
from .workloads import DaemonSets, operator_obstacles


def _scanned_node(feature: Json) -> str | None:
    return labels_of(feature).get(NODE_NAME)


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    workers = [
        item
        for item in watcher.objects(DAEMON_SET)
        if "worker" in item["metadata"]["name"] and parse_workload(item).belongs_to(NFD)
    ]
    for namespace in {item["metadata"]["namespace"] for item in workers}:
        yield from operator_obstacles(watcher, NFD, namespace)
        scanned = set(watcher.view(NODE_FEATURE, _scanned_node, metadata_only=True))
        # An unscanned node may hold GPUs, so leaving it out in silence could pass a cluster that has a broken one.
        nodes = [node for node in watcher.view(NODE, parse_node) if node.ready and node.name not in scanned]
        if nodes and watcher.client.serves(NODE_FEATURE):
            daemon_sets = DaemonSets(watcher, workers)
            for node in nodes:
                if obstacle := daemon_sets.obstacle(node, must_run=False):
                    yield obstacle
                elif daemon_sets.on(node):
                    evidence = f"The NFD worker on {node.name} has published nothing."
                    yield Obstacle(node.name, "not-scanned", evidence, "Read that worker's log.", patience=120)
