"""gpu_rollout.json."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Literal, TypedDict

from .._base.text import listing, plural
from .entries import Figures, Values
from .members import Member, waves

SCHEMA_VERSION = 1
State = Literal["done", "waiting", "rolled-back", "failed", "skipped"]


class NodeEntry(TypedDict):
    state: State
    old: Values
    new: Values
    before: Figures
    after: Figures
    restored: Figures
    why: str


class Rollout(TypedDict):
    schema_version: int
    cluster: str
    time: str
    succeeded: bool
    summary: str
    why: str
    nodes: dict[str, NodeEntry]


def _state(item: Member) -> tuple[State, str]:
    entry = item.entry
    if not entry or entry.step == "draining":
        return "done" if item.arrived else "waiting", ""
    if entry.step in ("done", "skipped") and not item.arrived and entry.goal != item.goal:
        return "waiting", ""
    if entry.step in ("done", "rolled-back", "failed", "skipped"):
        return entry.step, entry.why
    return "failed", f"The run ended while it was {entry.step}. Run it again."


def _entry(item: Member) -> NodeEntry:
    (state, why), entry = _state(item), item.entry
    if not entry or state == "waiting":
        return NodeEntry(state=state, old=item.previous, new=item.goal, before={}, after={}, restored={}, why=why)
    figures = {"before": entry.before, "after": entry.after, "restored": entry.restored}
    return {"state": state, "old": entry.previous, "new": entry.goal, **figures, "why": why}  # type: ignore[typeddict-item]


def build(cluster: str, members: Sequence[Member], why: str) -> Rollout:
    """`why` is empty unless it has stopped."""
    nodes = {item.name: _entry(item) for item in members if item.concerned or item.entry}
    counts = Counter(node["state"] for node in nodes.values())
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    return {
        "schema_version": SCHEMA_VERSION,
        "cluster": cluster,
        "time": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "succeeded": not why and not counts["failed"],
        "summary": f"{plural(len(nodes), 'node')}: {states}." if nodes else "These variables ask for nothing to roll.",
        "why": why,
        "nodes": nodes,
    }


def plan(members: Sequence[Member], waiting: Sequence[Member], wave: int) -> Iterator[str]:
    """What --check prints."""
    moving = [*(item for item in members if item.in_flight), *waiting]
    for (title, old, new), count in Counter(
        (title, item.previous[title], value) for item in moving for title, value in item.goal.items()
    ).items():
        yield f"{title}: {'back' if old == new else old} to {new}, on {plural(count, 'node')}"
    for name, group in waves(members, waiting, wave):
        yield f"{name}: {', '.join(item.name for item in group)}"
        yield from (
            f"  {item.name} waits for {listing([pod.name for pod in item.jobs])}" for item in group if item.jobs
        )
    reboots = dict.fromkeys(filter(None, (lever.reboot(item.node) for item in moving for lever in item.levers)))
    if moving:
        yield from reboots or ["No node is rebooted."]
