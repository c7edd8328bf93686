"""A sweep, as slurm_sweep.json holds it. docs/slurm.md describes each key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from .._slurm import commands
from .folder import FORMAT_VERSION, Folder
from .records import Record
from .settings import Settings


class CaseEntry(Record, total=False):
    id: str
    layout: dict[str, int]
    # These two are added on the controller.
    metrics: dict[str, Any]
    efficiency: float


class Sweep(TypedDict):
    schema_version: int
    name: str
    cluster: str
    folder: str
    problems: list[str]
    counts: dict[str, int]
    cases: list[CaseEntry]


def document(settings: Settings, folder: Folder, records: Mapping[str, Record], problems: list[str]) -> Sweep:
    cases: list[CaseEntry] = []
    for case in settings.cases:
        record = records.get(case.id, Record(state="pending"))
        entry: CaseEntry = {"id": case.id, "params": case.params, "layout": case.layout._asdict(), "argv": case.argv}
        cases.append(cast(CaseEntry, {**record, **entry}))
    return {
        "schema_version": FORMAT_VERSION,
        "name": settings.name,
        "cluster": commands.cluster_name(),
        "folder": str(folder.path),
        "problems": problems,
        "counts": dict(Counter(case["state"] for case in cases)),
        "cases": cases,
    }
