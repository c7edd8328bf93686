"""The Slurm job for the cases of one layout."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from .._base.task import Json
from .._slurm import commands
from .cases import Case, Layout, digest
from .folder import Folder
from .settings import Settings

# What a job needs beside its cases: loading modules, and starting and ending each step.
_SPARE_SECONDS = 300
_SPARE_PER_CASE = 30


def job_name(folder: Folder, layout: Layout) -> str:
    """The same for every run, so that a job is found again without any record of having submitted it."""
    return f"{folder.path.name}-{layout.nodes}x{layout.gpus_per_node}-{digest(str(folder.path))[:8]}"


def _shape(settings: Settings, layout: Layout) -> list[str]:
    """srun does not inherit --cpus-per-task in every release, so both it and sbatch are told."""
    params = settings.params
    return [
        f"--nodes={layout.nodes}",
        f"--ntasks-per-node={params['tasks_per_node'] or layout.gpus_per_node or 1}",
        *[f"--cpus-per-task={params['cpus_per_task']}"] * bool(params["cpus_per_task"]),
        # By node and unbound: GPUs that are bound to tasks hide from each other, and NCCL loses peer access.
        *[f"--gres=gpu:{layout.gpus_per_node}"] * bool(layout.gpus_per_node),
    ]


def _flags(settings: Settings, folder: Folder, cases: Sequence[Case]) -> list[str]:
    params, placement, layout = settings.params, settings.placement, cases[0].layout
    needed = (len(cases) * (params["case_timeout"] + _SPARE_PER_CASE) + _SPARE_SECONDS) // 60 + 1
    name = job_name(folder, layout)
    # Slurm reads a node list as nodes that the job must all have. Here it is the nodes that a layout may use.
    allowed = set(commands.expand(placement.nodelist or ""))
    others = sorted({host.name for host in commands.hosts()} - allowed) if allowed else []
    return [
        *placement.flags,
        *_shape(settings, layout),
        *[f"--exclude={','.join(others)}"] * bool(others),
        *["--exclusive"] * params["exclusive"],
        f"--time={settings.minutes or min(needed, commands.longest_job(params['partition']) or needed)}",
        # Should two runs submit at once, the second job waits and finds nothing left to do.
        *(f"--job-name={name}", "--dependency=singleton", "--requeue"),
        *(f"--output={folder.path}/jobs/{name}.%j.log", "--open-mode=append"),
        *params["sbatch_args"],
    ]


def _script(settings: Settings) -> str:
    return f"#!{' '.join(settings.placement.shell())}\n{settings.placement.script()}\n"


def test(settings: Settings, folder: Folder, cases: Sequence[Case]) -> str:
    """Slurm's word on the job, without submitting it."""
    return commands.run("sbatch", "--test-only", *_flags(settings, folder, cases), stdin=_script(settings)).strip()


def submit(settings: Settings, folder: Folder, cases: Sequence[Case]) -> str:
    params, layout = settings.params, cases[0].layout
    folder.create()
    code = folder.store_code({name[1:].replace(">", "", 1): text for name, text in params["files"].items()})
    workdir = os.path.abspath(os.path.expanduser(params["workdir"]))
    flags, container = settings.placement.in_container([str(folder.path), workdir])
    outcome = folder.outcome_path(job_name(folder, layout))
    plan: Json = {
        "folder": str(folder.path),
        "outcome": str(outcome),
        "srun": [*_shape(settings, layout), *flags],
        "container": container,
        "python": "python3" if settings.placement.image else sys.executable,
        "workdir": workdir,
        **{
            name: params[name]
            for name in ("case_timeout", "profiler", "profiler_args", "result_file", "probe", "probe_backend")
        },
        "cases": [
            {"id": case.id, "params": case.params, "argv": case.argv, "env": case.env, "smaller": case.smaller}
            for case in cases
        ],
    }
    script = code / f"job-{digest(_script(settings))}.sh"
    script.write_text(_script(settings))
    outcome.unlink(missing_ok=True)
    runner = [sys.executable, "-E", "-s", str(code / "sweep/runner.py"), str(folder.store_plan(plan))]
    answer = commands.run("sbatch", "--parsable", *_flags(settings, folder, cases), str(script), *runner)
    return answer.split()[-1].partition(";")[0]
