"""The node condition GpuProven and its Events, as node-problem-detector gives its own."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from .._base.task import Change, Json, Task
from .._inventory.nodes import GPU_PROVEN, Node
from .._kube.client import ApiError, Client, in_parallel
from .._kube.kinds import EVENT, NODE
from .history import Record

# When a whole fleet becomes overdue in one night, the alert says so better than thousands of Events.
_MOST_EVENTS = 100


class Condition(NamedTuple):
    status: str
    reason: str
    message: str


def wanted(
    records: Mapping[str, Record], held: Sequence[str], limit: int, now: int, max_age: int
) -> dict[str, Condition]:
    """Remediation tools act on False, so no more than `limit` nodes have it. Those that have it already keep it."""
    faulty = [name for name, record in records.items() if record.state == "faulty"]
    acted_on = set(sorted(faulty, key=lambda name: (records[name].signal != "False", name not in held))[:limit])
    conditions = {}
    for name, record in records.items():
        fault = record.fault
        evidence = f"{fault.cause}: {fault.evidence}" if fault else ""
        if name in acted_on:
            conditions[name] = Condition("False", "Faulty", evidence)
        elif record.state == "faulty":
            conditions[name] = Condition("Unknown", "FaultyOverLimit", evidence)
        elif record.state == "suspect":
            conditions[name] = Condition("Unknown", "Suspect", evidence)
        elif record.overdue(now, max_age):
            conditions[name] = Condition("Unknown", "Overdue", "It has not been proven within gpu_patrol_max_age.")
        elif record.proven:
            conditions[name] = Condition("True", "Proven", f"It passed the probe with {record.backend}.")
    return conditions


def _patch(client: Client, node: str, condition: Json) -> None:
    body = {"status": {"conditions": [{"type": GPU_PROVEN, **condition}]}}
    try:
        client.request(
            "PATCH", f"{NODE.path(name=node)}/status", body=body, Content_Type="application/strategic-merge-patch+json"
        )
    except ApiError as error:
        if error.status != 404:
            raise


def publish(
    client: Client,
    task: Task,
    nodes: Mapping[str, Node],
    records: Mapping[str, Record],
    conditions: Mapping[str, Condition],
) -> None:
    """Only the nodes whose state changes are written.

    `nodes` may be older than another run's writes; `records` is not.
    """
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    changed = [
        name
        for name, condition in conditions.items()
        if nodes[name].proven != condition[:2] or records[name].signal != condition.status
    ]
    remove(client, task, [node for name, node in nodes.items() if name not in conditions])

    def write(name: str) -> None:
        condition = conditions[name]
        _patch(client, name, {**condition._asdict(), "lastHeartbeatTime": now, "lastTransitionTime": now})
        records[name].signal = condition.status
        task.record(Change("condition", f"Node {name}", {GPU_PROVEN: nodes[name].proven}, {GPU_PROVEN: condition[:2]}))

    # A node gives up its False before another gets one.
    in_parallel(write, [name for name in changed if conditions[name].status != "False"])
    in_parallel(write, [name for name in changed if conditions[name].status == "False"])
    worst_first = sorted(
        changed, key=lambda name: (conditions[name].status == "True", conditions[name].reason == "Overdue")
    )
    in_parallel(lambda name: client.create(_event(nodes[name], conditions[name], now)), worst_first[:_MOST_EVENTS])


def _event(node: Node, condition: Condition, now: str) -> Json:
    return EVENT.new(
        f"{node.name[:230]}.{secrets.token_hex(8)}",
        "default",
        # `kubectl describe node` looks for the name as the uid, as the kubelet gives it.
        involvedObject={"kind": NODE.name, "name": node.name, "uid": node.name},
        type="Normal" if condition.status == "True" else "Warning",
        reason=f"Gpu{condition.reason}",
        message=condition.message,
        source={"component": "gpu-patrol", "host": node.name},
        firstTimestamp=now,
        lastTimestamp=now,
        count=1,
    )


def remove(client: Client, task: Task, nodes: Sequence[Node]) -> None:
    def take_off(node: Node) -> None:
        if not task.check:
            _patch(client, node.name, {"$patch": "delete"})
        task.record(Change("condition", f"Node {node.name}", {GPU_PROVEN: node.proven}, {}, removes=(GPU_PROVEN,)))

    in_parallel(take_off, [node for node in nodes if node.proven])
