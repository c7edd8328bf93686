"""A sweep's results as numbers, facts, CSV and a page."""

from __future__ import annotations

import contextlib
import json
import statistics
from pathlib import Path

from ..module_utils._base.files import write_atomically
from ..module_utils._base.pools import label_value
from ..module_utils._base.query import Query
from ..module_utils._base.task import Error, Result
from ..module_utils._sweep.cases import LAYOUT
from ..module_utils._sweep.document import CaseEntry, Sweep
from ..module_utils._sweep.records import DECODER
from ..module_utils._sweep.settings import Settings
from ._files import MOST_CHARACTERS, writing_to
from ._pages import Chart, chart, render
from ._spreadsheet import as_csv

_MOST_LINES = 6
_COLUMNS = ("state", "exit_code", "seconds", "job_id", "nodes", "gpu_models", "error", "logs")


def queries(settings: Settings) -> dict[str, Query]:
    if settings.time_metric and settings.time_metric not in settings.metrics:
        raise Error(f"slurm_sweep_time_metric is {settings.time_metric}, which slurm_sweep_metrics lacks.")
    return {name: Query("slurm_sweep_metrics", str(text)) for name, text in settings.metrics.items()}


def add_metrics(sweep: Sweep, wanted: dict[str, Query]) -> list[str]:
    """Pick each case's numbers from its program's JSON. Return a warning for each that some finished case lacks."""
    warnings: dict[str, str] = {}
    for case in sweep["cases"]:
        case["metrics"] = dict.fromkeys(wanted)
        if case["state"] != "ok":
            continue
        for name, query in wanted.items():
            with contextlib.suppress(Error):
                # Through JSON, since an expression can overflow to infinity.
                case["metrics"][name] = DECODER.decode(json.dumps(query.search(case["result"])))
            if case["metrics"][name] is None:
                why = case.get("result_error", "It is not in the program's JSON, or is no finite number.")
                warnings.setdefault(name, f"The metric {name} is missing from a case that succeeded. {why}")
    return list(warnings.values())


def _time(case: CaseEntry, metric: str | None) -> float | None:
    value = case["metrics"][metric] if metric else case.get("seconds")
    return value if case["state"] == "ok" and isinstance(value, (int, float)) and value > 0 else None


def _others(case: CaseEntry, *axes: str) -> str:
    return ", ".join(f"{name}={label_value(value)}" for name, value in case["params"].items() if name not in axes)


def add_efficiency(sweep: Sweep, metric: str | None) -> None:
    """Strong scaling: the GPU-seconds of the smallest layout that ran the same work, over a case's own."""
    groups: dict[str, list[tuple[int, float, CaseEntry]]] = {}
    for case in sweep["cases"]:
        if seconds := _time(case, metric):
            units = case["layout"]["nodes"] * max(case["layout"]["gpus_per_node"], 1)
            groups.setdefault(_others(case, *LAYOUT), []).append((units, seconds, case))
    for runs in groups.values():
        if len(runs) < 2:
            continue
        fewest, base = min(run[:2] for run in runs)
        for units, seconds, case in runs:
            case["efficiency"] = round(fewest * base / (units * seconds), 3)


def _axis_chart(cases: list[CaseEntry], axis: str, metric: str | None) -> Chart | None:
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
    return chart({name: list(line.items()) for name, line in lines.items()}, steps, str, log_if_wide=True)


def table(sweep: Sweep) -> str:
    cases, ours = sweep["cases"], ("efficiency", *_COLUMNS)
    own = [*cases[0]["params"], *cases[0]["metrics"]]
    # An axis may be named as one of our columns is.
    header = [*own, *(f"case_{name}" if name in own else name for name in ours)]
    rows = ([*case["params"].values(), *case["metrics"].values(), *map(case.get, ours)] for case in cases)
    return as_csv([header, *rows])


def write(sweep: Sweep, folder: Path, metric: str | None) -> None:
    cases = sweep["cases"]
    charts = {axis: found for axis in cases[0]["params"] if (found := _axis_chart(cases, axis, metric))}
    page = render("sweep.html", sweep=sweep, charts=charts, unit=metric or "wall time, s", text=label_value)
    with writing_to(folder):
        for suffix, text in {"json": json.dumps(sweep) + "\n", "csv": table(sweep), "html": page}.items():
            write_atomically(folder / f"slurm_sweep.{suffix}", text)


def facts_of(sweep: Sweep) -> Result:
    """As much of each case as AWX will keep."""
    facts: Result = {**sweep, "truncated": False}
    brief = ("params", "state", "metrics", "seconds", "efficiency")
    for keys in ((*brief, *_COLUMNS, "id", "layout", "skipped", "result_error"), brief, brief[:2]):
        facts["cases"] = [{key: value for key, value in case.items() if key in keys} for case in sweep["cases"]]
        if len(json.dumps(facts)) <= MOST_CHARACTERS:
            return facts
        facts["truncated"] = True
    return {**facts, "cases": [case for case in facts["cases"] if case["state"] != "ok"][:100]}
