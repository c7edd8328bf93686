"""The one guard. A run is rehearsed without writing, and its changes are judged as a whole before the first is made."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from .._base.data import grouped
from .._base.masking import masked
from .._base.task import Error, Omission, Result, Task
from .._base.text import listing
from . import rollouts
from .cluster import Cluster
from .users import Users

GUARD_SPEC = {"allow_disruption": {"type": "bool", "default": False}}


class Rehearsal(Task):
    """A task that writes nothing, and keeps its messages in case no real run follows."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.remarks: list[str] = []
        super().__init__(check=True, warn=self.warnings.append, progress=self.remarks.append)

    def repeat_to(self, task: Task) -> None:
        for message in self.remarks:
            task.progress(message)
        for message in self.warnings:
            task.warn(message)


def guarded(cluster: Cluster, task: Task, change: Callable[[Task], Result], allow_disruption: bool) -> Result:
    rehearsal = Rehearsal()
    result = change(rehearsal)
    judge(cluster, [rehearsal], allow_disruption)
    if rehearsal.changes and not task.check:
        return change(task)
    rehearsal.repeat_to(task)
    task.changes += rehearsal.changes
    return result


def judge(cluster: Cluster, rehearsals: Sequence[Task], allow_disruption: bool, rolling: bool = False) -> None:
    """Raise one error that holds every refusal. `rolling` is for the rollout itself."""
    refusals = _omissions([omission for task in rehearsals for omission in task.omissions])
    meets_rollouts = not rolling and any(task.drives_nodes for task in rehearsals)
    record = rollouts.read(cluster.client) if meets_rollouts else rollouts.Record()
    if record.open:
        raise Error(
            "Refused, and nothing was written: a rollout is under way, and holds the nodes that wait. Run "
            "playbooks/rollout.yml again to finish it, or with the old variables to roll it back."
        )
    if not allow_disruption:
        deleted = {change.subject for task in rehearsals for change in task.changes if change.action == "delete"}
        users = Users(cluster.client, deleted)
        for disruption in dict.fromkeys(disruption for task in rehearsals for disruption in task.disruptions):
            if disruption.rolls_to in record.refused:
                refusals.append(
                    f"A rollout of {disruption.rolls_to} was stopped by {record.refused[disruption.rolls_to]} Choose "
                    "another, try it again with playbooks/rollout.yml, or set gpuready_allow_disruption: true."
                )
            elif names := users.of(disruption):
                gently = "Go node by node with playbooks/rollout.yml, stop" if disruption.rolls_to else "Stop"
                refusals.append(
                    f"This would {disruption.what}. That takes {disruption.supply.value} from {listing(names, 20)}. "
                    f"{gently} those, or set gpuready_allow_disruption: true."
                )
    if refusals:
        raise Error("\n  ".join(["Refused, and nothing was written:", *refusals]))


def _omissions(omissions: Sequence[Omission]) -> list[str]:
    refusals = []
    for same in grouped(omissions, lambda omission: omission.variable):
        variable, what = same[0].variable, listing(dict.fromkeys(item.what for item in same))
        refusals.append(
            f"{variable} is not set, and that would remove {what}. To keep that, set {variable}: "
            f"{_as_yaml(same[0].keep)} - to remove it, set {variable}: {_as_yaml(same[0].remove)}"
        )
    return refusals


def _as_yaml(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(masked(value))
