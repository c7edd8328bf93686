"""NFD is ready when it has scanned every node that it runs on."""

from __future__ import annotations

from collections.abc import Iterator

from .._install.workloads import parse_workload
from .._inventory.nodes import read_nodes
from .._kube.kinds import DAEMON_SET, NFD_INSTANCE, NODE_FEATURE, OPENSHIFT_NODE_FEATURE, title
from .._kube.obstacles import Obstacle
from .._kube.watch import Watcher
from .._ready.workloads import DaemonSets, operator_obstacles
from .addons import NFD


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    workers = [
        item
        for item in watcher.objects(DAEMON_SET)
        if "worker" in item["metadata"]["name"] and parse_workload(item).belongs_to(NFD)
    ]
    if not workers:
        for instance in watcher.objects(NFD_INSTANCE):
            yield Obstacle(None, "no-operand", f"{title(instance)} has no workers yet.", "Read the NFD operator's log.")
    for namespace in {item["metadata"]["namespace"] for item in workers}:
        yield from operator_obstacles(watcher, NFD, namespace)
        kind = watcher.client.first_served(NODE_FEATURE, OPENSHIFT_NODE_FEATURE)
        # An unscanned node may hold GPUs, so leaving it out in silence could pass a cluster that has a broken one.
        nodes = [node for node in read_nodes(watcher) if node.ready and not node.scan]
        if not kind:
            nodes = [node for node in nodes if not any(key.startswith("feature.node.") for key in node.labels)]
        if nodes:
            daemon_sets = DaemonSets(watcher, workers)
            for node in nodes:
                if obstacle := daemon_sets.obstacle(node, must_run=False):
                    yield obstacle
                elif daemon_sets.on(node):
                    evidence = f"The NFD worker on {node.name} has published nothing."
                    yield Obstacle(node.name, "not-scanned", evidence, patience=120)
