"""A sweep's results as numbers, facts, CSV and a page."""

from __future__ import annotations

import csv
import io
import json
import re
import statistics
from collections import Counter
from pathlib import Path
from typing import Any

from ..module_utils._base.files import write_atomically
from ..module_utils._base.pools import label_value
from ..module_utils._base.query import Query
from ..module_utils._base.task import Error, Json
from ..module_utils._base.text import printable
from ..module_utils._sweep.cases import LAYOUT
from ._files import MOST_CHARACTERS, writing_to
from ._pages import chart, render

_MOST_LINES = 6
_COLUMNS = ("state", "exit_code", "seconds", "job_id", "nodes", "gpu_models", "error", "logs")


def queries(params: Json) -> dict[str, Query]:
    if params["time_metric"] and params["time_metric"] not in params["metrics"]:
        raise Error(f"slurm_sweep_time_metric is {params['time_metric']}, which slurm_sweep_metrics lacks.")
    return {name: Query("slurm_sweep_metrics", str(text)) for name, text in params["metrics"].items()}


def add_metrics(sweep: Json, wanted: dict[str, Query]) -> list[str]:
    """Pick each case's numbers from its program's JSON. Return the metrics that some finished case lacks."""
    lacking: dict[str, None] = {}
    for case in sweep["cases"]:
        case["metrics"] = dict.fromkeys(wanted)
        for name, query in wanted.items() if case["state"] == "ok" else ():
            try:
                case["metrics"][name] = query.search(case["result"])
            except Error:
                case["metrics"][name] = None
            if case["metrics"][name] is None:
                lacking[name] = None
    sweep["counts"] = dict(Counter(case["state"] for case in sweep["cases"]))
    return list(lacking)


def _time(case: Json, metric: str | None) -> float | None:
    value = case["metrics"][metric] if metric else case.get("seconds")
    return value if case["state"] == "ok" and isinstance(value, (int, float)) and value > 0 else None


def _others(case: Json, *axes: str) -> str:
    return ", ".join(f"{name}={label_value(value)}" for name, value in case["params"].items() if name not in axes)


def add_efficiency(sweep: Json, metric: str | None) -> None:
    """Strong scaling: the GPU-seconds of the smallest layout that ran the same work, over a case's own."""
    groups: dict[str, list[tuple[int, float, Json]]] = {}
    for case in sweep["cases"]:
        if seconds := _time(case, metric):
            units = case["layout"]["nodes"] * max(case["layout"]["gpus_per_node"], 1)
            groups.setdefault(_others(case, *LAYOUT), []).append((units, seconds, case))
    for runs in (runs for runs in groups.values() if len(runs) > 1):
        fewest, base = min(run[:2] for run in runs)
        for units, seconds, case in runs:
            case["efficiency"] = round(fewest * base / (units * seconds), 3)


def _axis_chart(cases: list[Json], axis: str, metric: str | None) -> Json | None:
    lines: dict[str, dict[str, float]] = {}
    for case in cases:
        if seconds := _time(case, metric):
            lines.setdefault(_others(case, axis), {})[label_value(case["params"][axis])] = seconds
    steps = list(dict.fromkeys(label_value(case["params"][axis]) for case in cases))
    if len(steps) < 2 or not lines:
        return None
    if len(lines) > _MOST_LINES:
        # A median over different cases at each step would show which cases failed, not what the axis does.
        widest = max(lines.values(), key=len).keys()
        whole = [line for line in lines.values() if line.keys() == widest]
        lines = {
            f"median of {len(whole)} combinations": {
                step: statistics.median(line[step] for line in whole) for step in widest
            }
        }
    return chart({name: list(line.items()) for name, line in lines.items()}, steps, str)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if value is None or (isinstance(value, (int, float)) and not isinstance(value, bool)):
        return value
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else label_value(value))
    return f"'{text}" if re.match(r"\s*[=+\-@]|\t", text) and not re.fullmatch(r"-?[\d.]+", text) else text


def table(sweep: Json) -> str:
    cases, output = sweep["cases"], io.StringIO()
    own = [*cases[0]["params"], *cases[0]["metrics"]]
    writer = csv.writer(output, lineterminator="\n")
    # An axis may be named as one of our columns is.
    writer.writerow(
        map(_cell, [*own, *(f"case_{name}" if name in own else name for name in ("efficiency", *_COLUMNS))])
    )
    for case in cases:
        writer.writerow(
            map(_cell, [*case["params"].values(), *case["metrics"].values(), *map(case.get, ("efficiency", *_COLUMNS))])
        )
    return output.getvalue()


def write(sweep: Json, folder: Path, metric: str | None) -> None:
    cases = sweep["cases"]
    charts = {axis: found for axis in cases[0]["params"] if (found := _axis_chart(cases, axis, metric))}
    page = render("sweep.html", sweep=sweep, charts=charts, unit=metric or "wall time, s", text=label_value)
    with writing_to(folder):
        for suffix, text in {"json": json.dumps(sweep) + "\n", "csv": table(sweep), "html": page}.items():
            write_atomically(folder / f"slurm_sweep.{suffix}", text)


def facts_of(sweep: Json) -> Json:
    """As much of each case as AWX will keep."""
    facts = {**sweep, "truncated": False}
    brief = ("params", "state", "metrics", "seconds", "efficiency")
    for keys in ((*brief, *_COLUMNS, "id", "layout", "skipped"), brief, brief[:2]):
        facts["cases"] = [{key: case[key] for key in keys if key in case} for case in sweep["cases"]]
        if len(json.dumps(facts)) <= MOST_CHARACTERS:
            return facts
        facts["truncated"] = True
    return {**facts, "cases": [case for case in facts["cases"] if case["state"] != "ok"][:100]}
