"""The report's GPUs, as a spreadsheet and as the page's grids and curves."""

from __future__ import annotations

import heapq
import itertools
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from ...module_utils._base.data import grouped
from ...module_utils._probe.plan.checks import CHECKS, Check, Rule, Source, checks_from
from ...module_utils._probe.plan.timeline import WORST
from ...module_utils._probe.report.schema import GpuEntry, Report
from .._pages import Chart, chart
from .._spreadsheet import as_csv
from .text import worst_first

_CHECKS = (*checks_from(Source.RAIL), *checks_from(Source.EACH_GPU, Source.CARD))
_SPEEDS = (Rule.FAST_ENOUGH, Rule.RAIL)
_MOST_ROWS, _MOST_CURVES = 64, 6


def spreadsheet(report: Report) -> str:
    identity = ["node", "index", "bus", "serial", "uuid", "model", "verdict", "causes"]
    # Each column's name, the key of the GPU's entry that holds it, and its check.
    columns = []
    for check in _CHECKS:
        columns.append((check.name, "figures", check.name))
        if check.rule in _SPEEDS:
            columns.append((f"{check.name}_floor", "floors", check.name))

    def row(gpu: Mapping[str, Any]) -> list[object]:
        return [*map(gpu.get, identity), *[gpu[kind].get(check) for __, kind, check in columns], gpu["unread"]]

    return as_csv([[*identity, *(name for name, __, __ in columns), "unread"], *map(row, report["gpus"])])


class Cell(NamedTuple):
    gpu: GpuEntry
    value: float | None
    # Its share of the median of its model, for a speed.
    share: float | None
    blamed: bool


class Grid(NamedTuple):
    check: Check
    rows: list[list[Cell]]
    left_out: int


def grids(report: Report) -> list[Grid]:
    """Nodes by GPUs, for each figure that tells something. A large cluster's shows its worst nodes."""
    found = []
    by_node = grouped(report["gpus"], lambda gpu: gpu["node"])
    models = [gpu["model"] for gpus in by_node for gpu in gpus]
    measured = set().union(*(gpu["figures"] for gpu in report["gpus"]))
    for check in (check for check in _CHECKS if check.name in measured):
        by_row = [[gpu["figures"].get(check.name) for gpu in gpus] for gpus in by_node]
        known = defaultdict(list)
        for model, value in zip(models, itertools.chain.from_iterable(by_row)):
            if value:
                known[model].append(value)
        if medians := {model: statistics.median(values) for model, values in known.items()}:
            ranks = [_rank(check, gpus, values, medians) for gpus, values in zip(by_node, by_row)]
            shown = sorted(heapq.nsmallest(_MOST_ROWS, range(len(ranks)), key=ranks.__getitem__))
            rows = [[_cell(check, gpu, medians) for gpu in by_node[index]] for index in shown]
            found.append(Grid(check, rows, len(by_node) - len(rows)))
    return found


def _rank(
    check: Check, gpus: Sequence[GpuEntry], values: Sequence[float | None], medians: dict[str, float]
) -> tuple[bool, float]:
    """Of a node. The worst are the least: those that are blamed, and then the slowest or those with the most."""
    is_clear = not [gpu for gpu in gpus if check.cause in gpu["causes"]]
    known = [value for value in values if value is not None]
    if check.rule in _SPEEDS:
        return is_clear, min(known) / medians[gpus[0]["model"]] if known and gpus[0]["model"] in medians else 1
    return is_clear, -max(known, default=0)


def _cell(check: Check, gpu: GpuEntry, medians: dict[str, float]) -> Cell:
    value = gpu["figures"].get(check.name)
    share = (
        value / medians[gpu["model"]]
        if value is not None and gpu["model"] in medians and check.rule in _SPEEDS
        else None
    )
    return Cell(gpu, value, share, check.cause in gpu["causes"])


def curves(report: Report) -> list[tuple[Check, Chart]]:
    """For each figure of a burn-in, the nodes that failed and then those with the worst values."""
    points = report["burn_in"]["curves"] if "burn_in" in report else []
    failed = [name for name, node in worst_first(report) if node["state"] in ("faulty", "suspect")]
    charts = []
    for check in (check for check in CHECKS if check.name in WORST):
        series: dict[str, list[tuple[float, float]]] = {}
        for point in points:
            for node, value in point["figures"][check.name].items():
                series.setdefault(node, []).append((point["seconds"], value))
        worst = {node: WORST[check.name](value for __, value in line) for node, line in series.items()}
        if any(worst.values()):
            by_value = sorted(worst, key=worst.__getitem__, reverse=WORST[check.name] is max)
            shown = [node for node in dict.fromkeys([*failed, *by_value]) if node in series][:_MOST_CURVES]
            steps = [point["seconds"] for point in points]
            charts.append((check, chart({node: series[node] for node in shown}, steps, _clock)))
    return charts


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
