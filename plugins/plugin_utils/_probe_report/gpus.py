"""The report's GPUs, as a spreadsheet and as the page's grids and curves."""

from __future__ import annotations

import statistics
from datetime import timedelta
from typing import NamedTuple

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
    def cells(gpu: GpuEntry) -> dict[str, object]:
        row: dict[str, object] = {
            key: value for key, value in gpu.items() if key not in ("figures", "floors", "unread")
        }
        for check in _CHECKS:
            row[check.name] = gpu["figures"].get(check.name)
            row[f"{check.name}_floor"] = gpu["floors"].get(check.name)
        return {**row, "unread": gpu["unread"]}

    header = ["node", "index", "bus", "serial", "uuid", "model", "verdict", "causes"]
    for check in _CHECKS:
        header += [check.name, f"{check.name}_floor"] if check.rule in _SPEEDS else [check.name]
    header.append("unread")
    return as_csv([header, *(map(cells(gpu).get, header) for gpu in report["gpus"])])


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
    for check in _CHECKS:
        known = [gpu for gpu in report["gpus"] if gpu["figures"].get(check.name)]
        if not known:
            continue
        medians = {
            alike[0]["model"]: statistics.median(gpu["figures"][check.name] for gpu in alike)
            for alike in grouped(known, lambda gpu: gpu["model"])
        }
        rows = grouped((_cell(check, gpu, medians) for gpu in report["gpus"]), lambda cell: cell.gpu["node"])
        if len(rows) > _MOST_ROWS:
            worst = sorted(rows, key=lambda row: min(map(_badness, row)))[:_MOST_ROWS]
            shown = set(map(id, worst))
            found.append(Grid(check, [row for row in rows if id(row) in shown], len(rows) - _MOST_ROWS))
        else:
            found.append(Grid(check, rows, 0))
    return found


def _badness(cell: Cell) -> tuple[bool, float, float]:
    """The worst is the least."""
    return not cell.blamed, 1 if cell.share is None else cell.share, -(cell.value or 0)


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
