"""Which nodes to take out of service and which to give back, for any scheduler."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from ..._base.task import Change, Task
from ..._base.text import listing
from ..launch.base import Conclusion
from ..launch.settings import Settings
from ..report.schema import Action, QuarantineEntry
from .faults import StoredFault, faults_in


class QuarantineState(NamedTuple):
    held: Mapping[str, StoredFault]
    # Nodes that we held until an administrator stepped in, with how that shows.
    taken_over: Mapping[str, tuple[StoredFault, str]]
    # Nodes that are out of service, by anyone's hand.
    closed: Collection[str]


class Scheduler(Protocol):
    # Its word for taking a node out of service.
    action: Action

    def state(self) -> QuarantineState: ...

    def hold(self, node: str, fault: StoredFault) -> None: ...

    def release(self, node: str) -> None: ...


def settle(scheduler: Scheduler, conclusion: Conclusion, settings: Settings, task: Task) -> None:
    """Act if that was asked for. Either way, say in the report where each node of ours stands."""
    report, state = conclusion.report, scheduler.state()

    def record(node: str, action: Action, fault: StoredFault, why: str) -> None:
        report["quarantine"].append(QuarantineEntry(node=node, action=action, cause=fault.cause, why=why))

    if settings.quarantine:
        report["quarantined"], report["released"] = [], []
    for node, (fault, how) in state.taken_over.items():
        record(
            node, "taken over", fault, f"We held it for {fault.describe()}, but {how}. It is left to whoever did that."
        )
    for node, fault in state.held.items():
        reason = fault.release_blocker(node, conclusion)
        if reason or not settings.quarantine:
            reason = reason or "it passed, but only a probe with ddp_probe_quarantine releases it"
            record(node, "still held", fault, f"Held for {fault.describe()}: {reason}.")
        else:
            scheduler.release(node)
            report["released"].append(node)
            task.record(Change("release", f"Node {node}", fault._asdict(), {}))
            record(
                node,
                "released",
                fault,
                f"It was held for {fault.describe()}, and has passed a probe that could have seen that again.",
            )
    if not settings.quarantine:
        return

    faults = faults_in(report)
    faulty = [node for node in faults if report["nodes"][node]["state"] == "faulty" and node not in state.closed]
    # The limit counts every node that we hold, so that runs on a sick fabric cannot empty a cluster one by one.
    room = max(0, settings.quarantine_limit - len(state.held) + len(report["released"]))
    for node in faulty[:room]:
        scheduler.hold(node, faults[node])
        report["quarantined"].append(node)
        task.record(Change("quarantine", f"Node {node}", {}, faults[node]._asdict()))
        record(node, scheduler.action, faults[node], faults[node].evidence)
    for node in faulty[room:]:
        record(
            node,
            "over the limit",
            faults[node],
            f"It stays in service: ddp_probe_quarantine_limit is {settings.quarantine_limit}.",
        )
    if faulty[room:]:
        task.warn(f"Not quarantining {listing(faulty[room:])}: that would pass ddp_probe_quarantine_limit.")
