"""What keeps AMD GPUs from being usable.

A DeviceConfig says Ready as soon as it is reconciled, so that is not asked.
"""

from __future__ import annotations

from collections.abc import Iterator

from .._base.data import contains, dig
from .._base.task import Json
from .._inventory.cards import AMD, AMD_GPU_LABEL
from .._inventory.nodes import read_nodes
from .._kube.converge import is_ours
from .._kube.kinds import DAEMON_SET, DEVICE_CONFIG, title
from .._kube.obstacles import Obstacle
from .._kube.pods import condition, is_true
from .._kube.watch import Watcher
from .._ready.gpus import node_obstacle, without_operator
from .._ready.workloads import DaemonSets, operator_obstacles, owned_by
from .addons import AMD_OPERATOR
from .objects import operands, selector_of

_READ_LOG = "Read the AMD GPU operator's log."


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    configs = list(watcher.objects(DEVICE_CONFIG))
    nodes = [node for node in read_nodes(watcher) if node.ready and node.has(AMD)]
    if not configs:
        yield from without_operator(watcher, nodes, AMD)
    for namespace in {config["metadata"]["namespace"] for config in configs}:
        yield from operator_obstacles(watcher, AMD_OPERATOR, namespace)
    selected: set[str] = set()
    for config in configs:
        # By the live labels, unlike `config_for`: a node that NFD has not labelled yet is `not-labelled` below.
        members = [node for node in nodes if contains(node.labels, selector_of(config))]
        selected.update(node.name for node in members)
        daemon_sets = owned_by(watcher.objects(DAEMON_SET), config)
        if members and (obstacle := _config_obstacle(config, daemon_sets)):
            yield obstacle
        elif not dig(config, "spec", "draDriver", "enable"):
            managed, running = dig(config, "spec", "driver", "enable", default=True), DaemonSets(watcher, daemon_sets)
            for node in members:
                state = dig(config, "status", "nodeModuleStatus", node.name, "status", default="")
                if managed and (node.driver_loaded(AMD) is False or _in_flux(state)):
                    yield _installing(node.name, state)
                elif obstacle := node_obstacle(node, AMD, running, managed):
                    yield obstacle
    if any(map(is_ours, configs)):
        for node in nodes:
            if node.name not in selected and AMD_GPU_LABEL not in node.labels:
                evidence = f"{node.name} has AMD GPUs, but NFD has not labelled it {AMD_GPU_LABEL}."
                yield Obstacle(node.name, "not-labelled", evidence, patience=120)


def _config_obstacle(config: Json, daemon_sets: list[Json]) -> Obstacle | None:
    if is_true(config, "Error"):
        # The operator may not have seen the ConfigMap or the node labels yet.
        evidence = f"{title(config)}: {condition(config, 'Error').get('message')}"
        return Obstacle(None, "device-config-invalid", evidence, patience=45)
    if dig(config, "status", "observedGeneration") != config["metadata"]["generation"]:
        return Obstacle(None, "not-reconciled", f"The operator has not acted on {title(config)}.", _READ_LOG)
    if missing := set(operands(config)) - {item["metadata"]["name"] for item in daemon_sets}:
        return Obstacle(None, "no-operand", f"The operator has not created DaemonSet {min(missing)}.", _READ_LOG)
    return None


def _in_flux(state: str) -> bool:
    return bool(state) and not state.endswith("Complete")


def _installing(node: str, state: str) -> Obstacle:
    evidence = f"The operator's driver on {node} is at {state or 'its first install'}."
    if state.endswith(("Failed", "Timed-Out")):
        return Obstacle(node, "driver-install", evidence, patience=30)
    return Obstacle(node, "driver-install", evidence)
