"""Which nodes to take out of service and which to give back, for any scheduler."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from .._base.task import Change, Task
from .._base.text import listing
from .launch.base import Conclusion
from .marks import Mark, marks_from
from .report.schema import Action, QuarantineEntry
from .settings import Settings


class Holdings(NamedTuple):
    held: Mapping[str, Mark]
    # Nodes that we held until an administrator stepped in, with how that shows.
    taken_over: Mapping[str, tuple[Mark, str]]
    # Nodes that are out of service, by anyone's hand.
    closed: Collection[str]


class Scheduler(Protocol):
    # Its word for taking a node out of service.
    action: Action

    def holdings(self) -> Holdings: ...

    def hold(self, node: str, mark: Mark) -> None: ...

    def release(self, node: str) -> None: ...


def settle(scheduler: Scheduler, conclusion: Conclusion, settings: Settings, task: Task) -> None:
    """Act if that was asked for. Either way, say in the report where each node of ours stands."""
    report, holdings = conclusion.report, scheduler.holdings()

    def record(node: str, action: Action, mark: Mark, why: str) -> None:
        report["quarantine"].append(QuarantineEntry(node=node, action=action, cause=mark.cause, why=why))

    if settings.quarantine:
        report["quarantined"], report["released"] = [], []
    for node, (mark, how) in holdings.taken_over.items():
        record(
            node, "taken over", mark, f"We held it for {mark.describe()}, but {how}. It is left to whoever did that."
        )
    for node, mark in holdings.held.items():
        reason = mark.why_it_stays(node, conclusion)
        if reason or not settings.quarantine:
            reason = reason or "it passed, but only a probe with ddp_probe_quarantine releases it"
            record(node, "still held", mark, f"Held for {mark.describe()}: {reason}.")
        else:
            scheduler.release(node)
            report["released"].append(node)
            task.record(Change("release", f"Node {node}", mark._asdict(), {}))
            record(
                node,
                "released",
                mark,
                f"It was held for {mark.describe()}, and has passed a probe that could have seen that again.",
            )
    if not settings.quarantine:
        return

    marks = marks_from(report)
    faulty = [node for node in marks if report["nodes"][node]["state"] == "faulty" and node not in holdings.closed]
    # The limit counts every node that we hold, so that runs on a sick fabric cannot empty a cluster one by one.
    room = max(0, settings.quarantine_limit - len(holdings.held) + len(report["released"]))
    for node in faulty[:room]:
        scheduler.hold(node, marks[node])
        report["quarantined"].append(node)
        task.record(Change("quarantine", f"Node {node}", {}, marks[node]._asdict()))
        record(node, scheduler.action, marks[node], marks[node].evidence)
    for node in faulty[room:]:
        record(
            node,
            "over the limit",
            marks[node],
            f"It stays in service: ddp_probe_quarantine_limit is {settings.quarantine_limit}.",
        )
    if faulty[room:]:
        task.warn(f"Not quarantining {listing(faulty[room:])}: that would pass ddp_probe_quarantine_limit.")
