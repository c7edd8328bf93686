"""The label that gives each Kubernetes node's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._base.task import Task
from ..._base.text import listing
from ..._inventory.nodes import Node
from ..._kube.client import Client
from ..._kube.node_labels import Relabelling, relabel
from ..launch.base import Conclusion
from .cordons import QUARANTINE
from .faults import StoredFault, faults_in

STATE = "gpuready.cluster/probe"
# Why the label is `faulty` or `suspect`.
REASON = "gpuready.cluster/probe-reason"
# An earlier release's label has no reason. It may have been for speed, which takes the most to see again.
_UNKNOWN = StoredFault("slow-node", "node", "gloo")


def is_marked(node: Node) -> bool:
    return node.labels.get(STATE) in ("faulty", "suspect") or (QUARANTINE in node.annotations and node.cordoned)


def update(client: Client, task: Task, conclusion: Conclusion, nodes: Mapping[str, Node]) -> None:
    report, plans = conclusion.report, []
    faults = faults_in(report)
    for name, entry in report["nodes"].items():
        if name not in nodes or entry["state"] == "untested":
            continue
        label, state = nodes[name].labels.get(STATE), entry["state"]
        stored = nodes[name].annotations.get(REASON) or nodes[name].annotations.get(QUARANTINE, "")
        old = StoredFault.from_text(stored)
        if label in ("faulty", "suspect") and state == "healthy":
            if why := (old or _UNKNOWN).release_blocker(name, conclusion):
                report["notes"].append(f"{name} keeps its label {label}: {why}.")
                continue
        elif label == "faulty" and state == "suspect":
            continue  # That has not cleared it.
        new = faults.get(name)
        # The same fault keeps its first time and evidence.
        same_cause = (old and old.cause) == (new and new.cause) or state == "healthy"
        if label != state or not same_cause:
            plans.append(Relabelling(name, {STATE: label}, {STATE: state}, {REASON: new.as_text() if new else None}))
    relabel(client, task, plans)


def remove_all(client: Client, task: Task, nodes: Sequence[Node]) -> None:
    """A quarantine stays: the node is no less faulty."""
    labelled = [node for node in nodes if STATE in node.labels]
    relabel(
        client,
        task,
        [Relabelling(node.name, {STATE: node.labels[STATE]}, {STATE: None}, {REASON: None}) for node in labelled],
    )
    if held := [node.name for node in nodes if QUARANTINE in node.annotations and node.cordoned]:
        task.warn(f"{listing(held)} stay in quarantine. Release them with `kubectl uncordon`.")
