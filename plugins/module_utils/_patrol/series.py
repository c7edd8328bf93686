"""The patrol's series and alerts.

They change only when a patrol runs, so they need no exporter: each is a recording rule with a constant. On Slurm they
are the lines of a node-exporter text file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .._base.task import Json
from .._metrics.rules import text
from .history import Record, norm
from .result import last_speed

# A rule file must fit into half a ConfigMap. The counts cover every node.
MOST_NODES_IN_RULES = 400
LAST_RUN = "gpuready:patrol_last_run_timestamp_seconds"
NODES = "gpuready:patrol_nodes"
FAILED = "gpuready:patrol_node_failed"
OVERDUE = "gpuready:patrol_node_overdue"
PROVEN = "gpuready:patrol_node_proven_timestamp_seconds"
BUSBW = "gpuready:patrol_node_busbw"
SHARE = "gpuready:patrol_node_speed_ratio"


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def samples(records: Mapping[str, Record], now: int, max_age: int, most_nodes: int | None = None) -> Iterator[Sample]:
    def state(record: Record) -> str:
        return "overdue" if not record.failed and record.overdue(now, max_age) else record.state

    yield Sample(LAST_RUN, {}, now)
    counts = Counter(map(state, records.values()))
    for name in ("healthy", "faulty", "suspect", "overdue", "untested"):
        yield Sample(NODES, {"state": name}, counts[name])
    worst_first = sorted(records.items(), key=lambda item: (not item[1].failed, item[1].proven or item[1].since))
    for node, record in worst_first[:most_nodes]:
        labels, fault = {"node": node}, record.fault
        if fault:
            yield Sample(FAILED, {**labels, "state": record.state, "cause": fault.cause}, 1)
        elif state(record) == "overdue":
            yield Sample(OVERDUE, labels, 1)
        if record.proven:
            yield Sample(PROVEN, labels, record.proven)
        if speed := last_speed(record):
            yield Sample(BUSBW, labels, speed)
            if record.best:
                yield Sample(SHARE, labels, round(speed / norm(record.best), 3))


def alerts(silence: int) -> list[Json]:
    node = "{{ $labels.node }}"
    rows = (
        ("GpuNodeFailed", f'{FAILED}{{state="faulty"}} > 0', "critical", f"{node} is faulty: {{{{ $labels.cause }}}}."),
        (
            "GpuNodeSuspect",
            f'{FAILED}{{state="suspect"}} > 0',
            "warning",
            f"{node} is suspect: {{{{ $labels.cause }}}}.",
        ),
        ("GpuNodeOverdue", f"{OVERDUE} > 0", "warning", f"{node} has not been proven in time."),
        ("GpuPatrolStopped", f"time() - {LAST_RUN} > {silence}", "warning", "The GPU patrol has not run in time."),
    )
    return [
        {"alert": name, "expr": expr, "labels": {"severity": severity}, "annotations": {"summary": summary}}
        for name, expr, severity, summary in rows
    ]


def rule_groups(series: Sequence[Sample], silence: int) -> list[Json]:
    records = [
        {"record": name, "expr": f"vector({value})", **({"labels": labels} if labels else {})}
        for name, labels, value in series
    ]
    return [{"name": "gpuready-patrol", "interval": "10s", "rules": [*records, *alerts(silence)]}]


def text_file(series: Sequence[Sample]) -> str:
    lines = []
    for name, labels, value in sorted(series, key=lambda sample: sample.name):
        inside = ",".join(f"{key}={text(label)}" for key, label in labels.items())
        lines.append(f"{name}{{{inside}}} {value}\n" if inside else f"{name} {value}\n")
    return "".join(lines)
