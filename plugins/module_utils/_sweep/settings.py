"""The `slurm_sweep` options, checked before anything is submitted."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .._base.options import typed
from .._base.task import Error, Params
from .._base.text import require_variable_names
from .._slurm.commands import minutes
from .._slurm.placement import Placement
from .cases import Case, expand

# Beside the command and the layout, a result depends on these.
_SETTING = (
    "constraint",
    "partition",
    "workdir",
    "cpus_per_task",
    "tasks_per_node",
    "profiler",
    "profiler_args",
    "result_file",
)


@dataclass(frozen=True)
class Settings:
    placement: Placement
    cases: list[Case]
    name: str
    dir: str
    minutes: int | None
    tasks_per_node: int | None
    cpus_per_task: int | None
    exclusive: bool
    sbatch_args: list[str]
    workdir: str
    case_timeout: int
    size_axis: str | None
    retry_failed: bool
    result_file: str | None
    metrics: dict[str, Any]
    time_metric: str | None
    profiler: str | None
    profiler_args: list[str]
    probe: bool
    probe_backend: str
    wait: bool
    queue_timeout: int
    report_dir: str
    fail: bool
    # The batch job's code, by path.
    sources: dict[str, str]
    # Whether this is a later look of the same run, and the cases that the run tries again, as `PlannedCase.replaces`.
    follow_up: bool
    retrying: dict[str, str]


def _minutes(given: object) -> int | None:
    if given is None:
        return None
    # YAML reads 1:30:00 without quotes as 5400. Below ten minutes nobody writes a limit that way.
    if isinstance(given, int) and given >= 600:
        hours, rest = divmod(given, 3600)
        raise Error(
            f"slurm_sweep_time_limit is the number {given}, which is also what YAML makes of "
            f"{hours}:{rest // 60:02}:{rest % 60:02}. "
            f'Put it in quotes: "{hours}:{rest // 60:02}:{rest % 60:02}" for that time, or "{given}" for minutes.'
        )
    limit = minutes(str(given))
    if not limit:
        raise Error(f"slurm_sweep_time_limit is {given!r}. Write minutes, or hours:minutes:seconds in quotes.")
    return limit


def parse(params: Params) -> Settings:
    if not re.fullmatch(r"\w[\w.-]{0,99}", params["name"], re.ASCII):
        raise Error(
            f"slurm_sweep_name is {params['name']!r}, but must be at most 100 letters, digits, dots and dashes."
        )
    if re.search(r"[%\\\n,:]", params["dir"]):
        raise Error(
            "slurm_sweep_dir must have no %, backslash, comma or colon: Slurm and containers give them a meaning."
        )
    for option in ("case_timeout", "cpus_per_task", "tasks_per_node", "queue_timeout"):
        if params[option] is not None and params[option] < 1:
            raise Error(f"slurm_sweep_{option} must be at least 1.")
    require_variable_names("slurm_sweep_env", params["env"])
    placement = Placement.from_params(params)
    software = [placement.modules, placement.venv, placement.image, placement.mounts]
    return typed(
        Settings,
        params,
        placement=placement,
        cases=expand(params, {**{name: params[name] for name in _SETTING}, "software": software}),
        minutes=_minutes(params["time_limit"]),
        sources={name[1:].replace(">", "", 1): text for name, text in params["files"].items()},
    )
