"""The probe's report as one HTML page."""

from __future__ import annotations

import math
import statistics

from ..module_utils._base.task import Json
from ._pages import chart, render
from ._probe_text import size_name, speed, worst_first

# Past this many nodes a pair's cell would be too small to see, and nearly all would be empty.
_LARGEST_MATRIX = 48
# Shares of the median at which the colour changes.
_LEVELS = (0.25, 0.5, 0.8)


def page(report: Json) -> str:
    speeds = [node["pair_busbw"] for node in report["nodes"].values() if node.get("pair_busbw")]
    median = statistics.median(speeds) if speeds else None

    def level(value: float | None) -> str:
        return f"level{sum(value / median >= step for step in _LEVELS)}" if value and median else "failed"

    pairs: dict[tuple[str, str], float | None] = {}
    for pair in report["pairs"] if len(report["nodes"]) <= _LARGEST_MATRIX else ():
        one, other = pair["nodes"]
        best = max(filter(None, (pair["busbw"], pairs.get((one, other)))), default=None)
        pairs[one, other] = pairs[other, one] = best
    return render(
        "probe.html",
        report=report,
        nodes=worst_first(report),
        median=median,
        pairs=pairs,
        curves=[(group, _curve(group)) for group in report["groups"] if group["peak_busbw"]],
        level=level,
        speed=speed,
        size_name=size_name,
    )


def _curve(group: Json) -> Json:
    # Collectives round a size to a multiple of the ranks, so sizes are matched by their power of two.
    series = {
        name: [(round(math.log2(row["bytes"])), row["busbw"]) for row in rows]
        for name, rows in group["collectives"].items()
    }
    return chart(series, sorted({x for points in series.values() for x, __ in points}), lambda x: size_name(2**x))
