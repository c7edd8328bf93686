"""NFD is ready when it has scanned every node that it runs on."""

from __future__ import annotations

from collections.abc import Iterator

from .._install.components import NFD
from .._install.survey import parse_workload
from .._inventory.nodes import parse_node
from .._kube import cached
from .._kube.kinds import DAEMON_SET, NFD_INSTANCE, NODE, NODE_FEATURE, OPENSHIFT_NODE_FEATURE, title
from .._kube.obstacles import Obstacle
from .._kube.watch import Watcher
from .workloads import DaemonSets, operator_obstacles


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    workers = [
        item
        for item in watcher.objects(DAEMON_SET)
        if "worker" in item["metadata"]["name"] and parse_workload(item).belongs_to(NFD)
    ]
    for instance in () if workers else watcher.objects(NFD_INSTANCE):
        yield Obstacle(None, "no-operand", f"{title(instance)} has no workers yet.", "Read the NFD operator's log.")
    for namespace in {item["metadata"]["namespace"] for item in workers}:
        yield from operator_obstacles(watcher, NFD, namespace)
        kind = watcher.client.first_served(NODE_FEATURE, OPENSHIFT_NODE_FEATURE)
        # A worker names its NodeFeature for its node. They are too large to watch, and each changes its node's labels.
        scanned = set(cached.names(watcher.client, kind)[0]) if kind else set()
        # An unscanned node may hold GPUs, so leaving it out in silence could pass a cluster that has a broken one.
        nodes = [node for node in watcher.view(NODE, parse_node) if node.ready and node.name not in scanned]
        if not kind:
            nodes = [node for node in nodes if not any(key.startswith("feature.node.") for key in node.labels)]
        if nodes:
            daemon_sets = DaemonSets(watcher, workers)
            for node in nodes:
                if obstacle := daemon_sets.obstacle(node, must_run=False):
                    yield obstacle
                elif daemon_sets.on(node):
                    evidence = f"The NFD worker on {node.name} has published nothing."
                    yield Obstacle(node.name, "not-scanned", evidence, "Read that worker's log.", patience=120)
