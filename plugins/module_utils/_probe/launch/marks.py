"""Labelling and cordoning Kubernetes nodes. Nothing is ever evicted."""

from __future__ import annotations

import json

from ..._base.task import Change, Json, Task
from ..._base.text import listing
from ..._inventory.nodes import Node, parse_node
from ..._kube.client import Client
from ..._kube.kinds import NODE
from ..._kube.node_labels import Relabelling, relabel
from ..quarantine import Sentence, decide

STATE = "gpuready.cluster/probe"
QUARANTINE = "gpuready.cluster/quarantine"
# Server-side apply records that the cordon is ours, and lifts it only while it still is.
_MANAGER = "gpuready-quarantine"


def mark(client: Client, task: Task, report: Json, params: Json) -> None:
    nodes = {node.name: node for node in map(parse_node, client.items(NODE))}
    if params["label_nodes"]:
        _label(client, task, report, nodes)
    if params["quarantine"]:
        _quarantine(client, task, report, nodes, params["quarantine_limit"])


def _label(client: Client, task: Task, report: Json, nodes: dict[str, Node]) -> None:
    states = {name: node["state"] for name, node in report["nodes"].items() if name in nodes}
    plans = [
        Relabelling(name, {STATE: nodes[name].labels.get(STATE)}, {STATE: state}, {})
        for name, state in states.items()
        if state not in (nodes[name].labels.get(STATE), "untested")
    ]
    relabel(client, task, plans)


def unlabel(client: Client, task: Task, nodes: list[Node]) -> None:
    """Take our label off. A quarantine stays: the node is no less faulty."""
    relabel(
        client,
        task,
        [
            Relabelling(node.name, {STATE: node.labels[STATE]}, {STATE: None}, {})
            for node in nodes
            if STATE in node.labels
        ],
    )
    if held := [node.name for node in nodes if QUARANTINE in node.annotations and node.cordoned]:
        task.warn(f"{listing(held)} stay in quarantine. Release them with `kubectl uncordon`.")


def _quarantine(client: Client, task: Task, report: Json, nodes: dict[str, Node], limit: int) -> None:
    marked = {
        name: json.loads(node.annotations[QUARANTINE]) for name, node in nodes.items() if QUARANTINE in node.annotations
    }
    held = {name: Sentence(*map(mark.get, Sentence._fields)) for name, mark in marked.items() if nodes[name].cordoned}
    unavailable = {name for name in report["nodes"] if name not in nodes or nodes[name].cordoned}
    decision = decide(report, held, unavailable, limit)
    # A node that someone put back by hand keeps only a stale mark.
    for name in [*decision.release, *(marked.keys() - held.keys() - decision.hold.keys())]:
        client.apply(NODE.new(name), manager=_MANAGER)
        task.record(Change("release", f"Node {name}", marked[name], {}))
    for name, sentence in decision.hold.items():
        mark = {"version": 1, **sentence._asdict()}
        annotated = {"annotations": {QUARANTINE: json.dumps(mark)}}
        client.apply(NODE.new(name, metadata=annotated, spec={"unschedulable": True}), manager=_MANAGER)
        task.record(Change("quarantine", f"Node {name}", {}, mark))
    decision.announce(report, task)
