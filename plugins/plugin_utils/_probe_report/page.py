"""The probe's report as one HTML page."""

from __future__ import annotations

import math
import statistics
from typing import Any

from ...module_utils._base.text import natural
from ...module_utils._probe.plan.checks import CHECKS
from ...module_utils._probe.report.schema import Group, NodeEntry, Report
from .._pages import Chart, chart, render
from . import gpus
from .text import size_name, speed, worst_first

# Past this many nodes a pair's cell would be too small to see, and nearly all would be empty.
_LARGEST_MATRIX = 48
# Shares of the median at which the colour changes.
_LEVELS = (0.25, 0.5, 0.8)


def page(report: Report) -> str:
    medians = _medians(report)

    def level(value: float | None, *names: str) -> str:
        """By the median of the nodes' own speed class, or the lower of two classes'."""
        usual = min((medians[name] for name in names if name in medians), default=None)
        return _shade(value / usual) if value and usual else "failed"

    pairs: dict[tuple[str, str], float | None] = {}
    if len(report["nodes"]) <= _LARGEST_MATRIX:
        for pair in report["pairs"]:
            one, other = pair["nodes"]
            best = max(filter(None, (pair["busbw"], pairs.get((one, other)))), default=None)
            pairs[one, other] = pairs[other, one] = best
    places, facts = _places(report), report["node_facts"]
    checks = [check for check in CHECKS if any(check.name in own for own in facts.values())]
    return render(
        "probe.html",
        report=report,
        nodes=worst_first(report),
        medians=sorted(set(medians.values())),
        checks=checks,
        figures={name: [_figure(facts.get(name, {}).get(check.name)) for check in checks] for name in report["nodes"]},
        figure=_figure,
        pairs=pairs,
        places=places,
        order=[name for members in places.values() for name, __ in members],
        grids=gpus.grids(report),
        burn_in_curves=gpus.curves(report),
        shade=_shade,
        curves=[(group, _curve(group)) for group in report["groups"] if group["peak_busbw"]],
        level=level,
        speed=speed,
        size_name=size_name,
    )


def _places(report: Report) -> dict[str, list[tuple[str, NodeEntry]]]:
    """The nodes under each leaf switch, and in each NVLink domain."""
    places: dict[str, list[tuple[str, NodeEntry]]] = {}
    for name, node in report["nodes"].items():
        domain = [f"NVLink domain {node['domain']}"] if "domain" in node else []
        places.setdefault(" / ".join([*node.get("switches", []), *domain]), []).append((name, node))
    return {place: places[place] for place in sorted(places, key=natural)}


def _shade(share: float) -> str:
    return f"level{sum(share >= step for step in _LEVELS)}"


def _medians(report: Report) -> dict[str, float]:
    classes: dict[int | None, dict[str, float]] = {}
    for name, node in report["nodes"].items():
        if busbw := node.get("pair_busbw"):
            classes.setdefault(node.get("speed_class"), {})[name] = busbw
    medians = {}
    for speeds in classes.values():
        medians.update(dict.fromkeys(speeds, statistics.median(speeds.values())))
    return medians


def _figure(values: Any) -> str:
    """A node's one figure, or the range of its GPUs'."""
    known = [value for value in (values if isinstance(values, list) else [values]) if value is not None]
    if not known:
        return ""
    least, most = f"{min(known):.4g}", f"{max(known):.4g}"
    return least if least == most else f"{least} to {most}"


def _curve(group: Group) -> Chart:
    # Collectives round a size to a multiple of the ranks, so sizes are matched by their power of two.
    series = {
        name: [(round(math.log2(row["bytes"])), row["busbw"]) for row in rows]
        for name, rows in group["collectives"].items()
    }
    return chart(series, sorted({x for points in series.values() for x, __ in points}), lambda x: size_name(2**x))
