"""The `slurm_sweep` options, checked before anything is submitted."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._base.task import Error, Json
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
    minutes: int | None
    params: Json


def parse(params: Json) -> Settings:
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
    limit = params["time_limit"] and minutes(params["time_limit"])
    if params["time_limit"] and not limit:
        raise Error(
            f"slurm_sweep_time_limit is {params['time_limit']!r}. Write minutes, or hours:minutes:seconds in quotes."
        )
    require_variable_names("slurm_sweep_env", params["env"])
    placement = Placement.from_params(params)
    software = [placement.modules, placement.venv, placement.image, placement.mounts]
    return Settings(
        placement, expand(params, {**{name: params[name] for name in _SETTING}, "software": software}), limit, params
    )
