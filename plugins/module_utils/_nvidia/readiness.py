"""What keeps NVIDIA GPUs from being usable. A ClusterPolicy is ready with no GPU at all, so that is not enough."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from .._base.data import dig
from .._base.task import Json
from .._install.workloads import parse_workload
from .._inventory.cards import NVIDIA
from .._inventory.nodes import Node, read_nodes
from .._kube.kinds import CLUSTER_POLICY, DAEMON_SET, DEPLOYMENT, title
from .._kube.obstacles import Obstacle
from .._kube.pods import condition
from .._kube.watch import Watcher
from .._ready.gpus import node_obstacle, opted_out, without_operator
from .._ready.workloads import DaemonSets, held_up_by_nodes, operator_obstacles, owned_by
from .addons import NVIDIA_OPERATOR
from .objects import MIG_LABEL, MIG_STATE, PLUGIN_LABEL

_READ_LOG = "Read the NVIDIA GPU operator's log."


def obstacles(watcher: Watcher) -> Iterator[Obstacle]:
    every = [node for node in read_nodes(watcher) if node.has(NVIDIA) and not opted_out(node)]
    nodes = [node for node in every if node.ready]
    policies = watcher.objects(CLUSTER_POLICY) if nodes else ()
    policy = min(policies, key=lambda item: item["metadata"]["creationTimestamp"], default=None)
    if not policy:
        yield from without_operator(watcher, nodes, NVIDIA)
        return
    # Until the operator has run, the policy does not say where it is.
    if known := dig(policy, "status", "namespace"):
        namespaces = {known}
    else:
        namespaces = {
            item.namespace for item in watcher.view(DEPLOYMENT, parse_workload) if item.belongs_to(NVIDIA_OPERATOR)
        }
    for namespace in namespaces:
        yield from operator_obstacles(watcher, NVIDIA_OPERATOR, namespace)
    daemon_sets = owned_by(watcher.objects(DAEMON_SET), policy)
    if stale := _not_acted_on(policy, daemon_sets):
        yield Obstacle(None, "not-reconciled", f"{title(policy)}: {stale}", _READ_LOG)
        return
    operands = DaemonSets(watcher, daemon_sets)
    managed, toolkit = (dig(policy, "spec", part, "enabled", default=True) for part in ("driver", "toolkit"))
    for node in nodes:
        obstacle = partitioning(node) or node_obstacle(node, NVIDIA, operands, managed) or _sharing(node)
        if obstacle and obstacle.cause == "no-sandbox" and not toolkit:
            fix = "The node has no NVIDIA runtime of its own. Set nvidia_gpu_toolkit_enabled: true."
            obstacle = replace(obstacle, fix=fix, patience=30)
        if obstacle:
            yield obstacle
    if dig(policy, "status", "state") != "ready":
        evidence = f"{title(policy)} is not ready. {condition(policy, 'Error').get('message', '')}"
        rollout = Obstacle(None, "rollout", evidence, _READ_LOG, behind_nodes=True)
        if not held_up_by_nodes(rollout, every):
            yield rollout


def _not_acted_on(policy: Json, daemon_sets: list[Json]) -> str | None:
    ready = condition(policy, "Ready")
    if ready.get("reason") in ("NoGPUNodes", "NFDLabelsMissing") or not daemon_sets:
        return condition(policy, "Error").get("message") or ready.get("message") or "the operator has not acted on it."
    # The policy has no observedGeneration, and stays ready until the operator looks. Its operands show whether it has.
    specs = [item["spec"]["template"]["spec"] for item in daemon_sets]
    images = {container["image"] for spec in specs for container in spec["containers"]}
    in_use = set(re.findall(r"gpuready-(?:sharing|counters)-\w+", json.dumps(specs)))
    for part in ("devicePlugin", "dcgmExporter", "toolkit"):
        section = dig(policy, "spec", part, default={})
        name = dig(section, "config", "name")
        in_use.discard(name)
        if not section.get("enabled", True):
            continue
        if name and name not in json.dumps(specs):
            return f"no operand uses ConfigMap {name} yet."
        namesakes = [image for image in images if f"/{section.get('image')}:" in image]
        wanted = f"{section.get('repository')}/{section.get('image')}:{section.get('version')}"
        if namesakes and section.get("repository") and section.get("version") and wanted not in namesakes:
            return f"no operand runs {wanted} yet."
    return f"an operand still uses ConfigMap {min(in_use)}." if in_use else None


def partitioning(node: Node) -> Obstacle | None:
    profile, state = node.labels.get(MIG_LABEL), node.labels.get(MIG_STATE)
    if state == "success" or (profile in (None, "all-disabled") and state is None):
        return None
    evidence = f"MIG profile {profile} on {node.name} is {state or 'not taken up yet'}."
    if state == "failed" or node.labels.get("nvidia.com/mig.capable") == "false":
        return Obstacle(node.name, "mig-failed", evidence, patience=10)
    return Obstacle(node.name, "mig-pending", evidence)


def _sharing(node: Node) -> Obstacle | None:
    name, __, slices = node.labels.get(PLUGIN_LABEL, "").rpartition("-x")
    if name and slices.isdigit() and node.gpus(NVIDIA) < int(slices) * len(node.cards(NVIDIA)):
        evidence = f"{node.name} offers {node.gpus(NVIDIA)} GPUs, not {slices} for each card."
        return Obstacle(node.name, "not-shared", evidence, patience=120)
    return None
