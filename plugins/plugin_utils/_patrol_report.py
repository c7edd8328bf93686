"""A patrol's result as a table, as facts and as files."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from ..module_utils._base.findings import describe
from ..module_utils._base.task import Result
from ..module_utils._base.text import listing, plural
from ..module_utils._patrol.history import DAY
from ..module_utils._patrol.result import NodeEntry, Patrol
from . import _files
from ._pages import render
from ._probe_report.text import speed

_MOST_ROWS, _MOST_ON_THE_PAGE, _DAYS_ON_THE_PAGE = 20, 500, 30


def _failed_first(patrol: Patrol) -> list[tuple[str, NodeEntry]]:
    return sorted(patrol["nodes"].items(), key=lambda item: item[1]["state"] not in ("faulty", "suspect"))


def _change(node: NodeEntry) -> str:
    return "-" if node["change"] is None else f"{node['change']:+.0%}"


def _proven(node: NodeEntry) -> str:
    return (node["last_proven"] or "never")[:16].replace("T", " ")


def summary(patrol: Patrol) -> str:
    counts = ", ".join(
        f"{len(names)} {word}"
        for word, names in (
            ("probed", patrol["probed"]),
            ("deferred", patrol["deferred"]),
            ("overdue", patrol["overdue"]),
        )
    )
    failed = sum(node["state"] in ("faulty", "suspect") for node in patrol["nodes"].values())
    return f"{plural(len(patrol['nodes']), 'node')}: {counts}, {failed} failed."


def table(patrol: Patrol) -> str:
    """Oldest first. A failed node is shown wherever it comes."""
    shown = dict(_failed_first(patrol)[:_MOST_ROWS])
    rows = [("NODE", "STATE", "LAST PROVEN", "PAIR GB/s", "CHANGE", "")]
    rows += [
        (name, node["state"], _proven(node), speed(node["speed"]), _change(node), node["reason"])
        for name, node in patrol["nodes"].items()
        if name in shown
    ]
    width = max(len(row[0]) for row in rows)
    lines = ["{:<{width}}  {:<8}  {:<16}  {:>9}  {:>6}  {}".format(*row, width=width) for row in rows]
    if len(patrol["nodes"]) > _MOST_ROWS:
        lines.append(f"... and {len(patrol['nodes']) - _MOST_ROWS} more")
    return "\n".join(f"  {line}".rstrip() for line in ("", *lines, summary(patrol)))


def verdict(patrol: Patrol) -> str:
    return "\n".join(filter(None, [summary(patrol), describe(patrol["findings"]), describe(patrol["problems"])]))


def warnings(patrol: Patrol) -> Iterator[str]:
    if patrol["overdue"]:
        yield f"Not proven within gpu_patrol_max_age: {listing(patrol['overdue'])}."
    if patrol["hints"]:
        yield f"The patrol has hints:\n{describe(patrol['hints'], 5)}"


def facts(patrol: Patrol) -> Result:
    """Without each node's nights. Where that is still too much for AWX, only the worst nodes stay."""
    nodes = [
        (name, {key: value for key, value in node.items() if key != "nights"}) for name, node in _failed_first(patrol)
    ]
    whole = {**patrol, "nodes": dict(nodes), "truncated": False}
    if len(json.dumps(whole)) <= _files.MOST_CHARACTERS:
        return whole
    findings = [{**item, "nodes": item["nodes"][:20]} for item in patrol["findings"][:20]]
    return {**whole, "nodes": dict(nodes[:300]), "findings": findings, "hints": patrol["hints"][:20], "truncated": True}


def retire(folder: Path) -> None:
    _files.retire(folder, "gpu_patrol", ("json", "html"))


def write(folder: Path, patrol: Patrol) -> None:
    _files.write_json(folder / "gpu_patrol.json", patrol)
    _files.write_page(folder / "gpu_patrol.html", _page(patrol))


def _trend(node: NodeEntry) -> str:
    """The points of a line in a box of 120 by 24, from zero to the node's best."""
    speeds = [night[2] for night in node["nights"] if night[2]]
    step, best = 116 / max(len(speeds) - 1, 1), max(speeds, default=1)
    return " ".join(f"{2 + step * index:.0f},{22 - 20 * value / best:.0f}" for index, value in enumerate(speeds))


def _page(patrol: Patrol) -> str:
    today = int(datetime.fromisoformat(patrol["time"]).timestamp()) // DAY
    days = {
        day: datetime.fromtimestamp(day * DAY, timezone.utc).strftime("%m-%d")
        for day in range(today - _DAYS_ON_THE_PAGE + 1, today + 1)
    }
    counts = Counter((night[0], night[1] == "h") for node in patrol["nodes"].values() for night in node["nights"])
    rows = [
        (name, node, {night[0]: night for night in node["nights"]}, _proven(node), _change(node), _trend(node))
        for name, node in _failed_first(patrol)[:_MOST_ON_THE_PAGE]
    ]
    return render(
        "patrol.html",
        patrol=patrol,
        summary=summary(patrol),
        days=days,
        counts=counts,
        rows=rows,
        speed=speed,
        overdue=set(patrol["overdue"]),
    )
