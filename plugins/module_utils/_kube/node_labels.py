"""Labels that we put on nodes, and take off again when they are no longer wanted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from .._base.task import Change, Task
from .client import Client, in_parallel
from .kinds import NODE


class Relabelling(NamedTuple):
    """`labels` is what changes; None takes a label off. The annotation `record` lists the labels that are ours."""

    node: str
    before: dict[str, str | None]
    labels: dict[str, str | None]
    record: dict[str, str | None]


def plan(
    node: str, labels: Mapping[str, str], annotations: Mapping[str, str], record: str, wanted: dict[str, str]
) -> Relabelling | None:
    ours = json.loads(annotations.get(record, "[]"))
    changes = {key: wanted.get(key) for key in (*ours, *wanted) if labels.get(key) != wanted.get(key)}
    if not changes and ours == sorted(wanted):
        return None
    return Relabelling(
        node,
        {key: labels.get(key) for key in changes},
        changes,
        {record: json.dumps(sorted(wanted)) if wanted else None},
    )


def relabel(client: Client, task: Task, plans: list[Relabelling]) -> None:
    def apply(item: Relabelling) -> None:
        if not task.check:
            client.merge(NODE.new(item.node), {"metadata": {"labels": item.labels, "annotations": item.record}})
        removes = tuple(
            f"the label {key}" for key, value in item.labels.items() if value is None and item.before.get(key)
        )
        task.record(Change("label", f"Node {item.node}", item.before, item.labels, removes=removes))

    in_parallel(apply, plans)
