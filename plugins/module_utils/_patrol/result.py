"""The patrol's result, as gpu_patrol.json holds it.

docs/patrol.md describes each key. Keys may be added, never changed.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import TypedDict

from .._base.findings import FindingEntry
from .._probe.plan.assessment import State
from .history import Record, norm

SCHEMA_VERSION = 1


class NodeEntry(TypedDict):
    state: State
    # Its fault, or why it was deferred.
    reason: str
    last_proven: str | None
    speed: float | None
    # Its speed over its norm, less 1.
    change: float | None
    nights: list[tuple[int, str, float | None]]


class Patrol(TypedDict):
    schema_version: int
    cluster: str
    time: str
    succeeded: bool
    probed: list[str]
    deferred: list[str]
    overdue: list[str]
    findings: list[FindingEntry]
    problems: list[FindingEntry]
    hints: list[FindingEntry]
    nodes: dict[str, NodeEntry]


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def last_speed(record: Record) -> float | None:
    return record.nights[-1][2] if record.nights else None


def entries(records: Mapping[str, Record], deferred: Mapping[str, str]) -> dict[str, NodeEntry]:
    """The node that was proven longest ago comes first."""
    nodes: dict[str, NodeEntry] = {}
    for name, record in sorted(records.items(), key=lambda item: item[1].proven):
        speed, fault = last_speed(record), record.fault
        nodes[name] = {
            "state": record.state,
            "reason": fault.cause if fault else deferred.get(name, ""),
            "last_proven": timestamp(record.proven) if record.proven else None,
            "speed": speed,
            "change": round(speed / norm(record.best) - 1, 3) if speed and record.best else None,
            "nights": record.nights,
        }
    return nodes
