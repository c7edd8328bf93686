"""The Slurm job for the cases of one layout."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence

from .._slurm import commands
from .cases import Case, Layout, digest
from .folder import Folder
from .records import JobPlan
from .settings import Settings

# What a job needs beside its cases: loading modules, and starting and ending each step.
_SPARE_SECONDS = 300
_SPARE_PER_CASE = 30


def job_name(folder: Folder, layout: Layout) -> str:
    """The same for every run, so that a job is found again without any record of having submitted it."""
    return f"{folder.path.name}-{layout.nodes}x{layout.gpus_per_node}-{digest(str(folder.path))[:8]}"


def layout_of(folder: Folder, name: str) -> Layout | None:
    """None where the job is not this sweep's."""
    found = re.search(r"-(\d+)x(\d+)-\w{8}$", name)
    layout = Layout(int(found[1]), int(found[2])) if found else None
    return layout if layout and job_name(folder, layout) == name else None


def request_digest(settings: Settings) -> str:
    """Of all that a job is submitted with, beside its cases."""
    placement = settings.placement
    scheduling = [placement.flags, placement.nodelist, settings.minutes, settings.exclusive, settings.sbatch_args]
    return digest([*scheduling, settings.case_timeout, settings.probe, settings.probe_backend])


def _shape(settings: Settings, layout: Layout) -> list[str]:
    """srun does not inherit --cpus-per-task in every release, so both it and sbatch are told."""
    flags = [f"--nodes={layout.nodes}", f"--ntasks-per-node={settings.tasks_per_node or layout.gpus_per_node or 1}"]
    if settings.cpus_per_task:
        flags.append(f"--cpus-per-task={settings.cpus_per_task}")
    if layout.gpus_per_node:
        # By node and unbound: GPUs that are bound to tasks hide from each other, and NCCL loses peer access.
        flags.append(f"--gres=gpu:{layout.gpus_per_node}")
    return flags


def _flags(settings: Settings, folder: Folder, cases: Sequence[Case]) -> list[str]:
    placement, layout = settings.placement, cases[0].layout
    needed = (len(cases) * (settings.case_timeout + _SPARE_PER_CASE) + _SPARE_SECONDS) // 60 + 1
    name = job_name(folder, layout)
    flags = [
        *placement.flags,
        *_shape(settings, layout),
        f"--time={settings.minutes or min(needed, commands.longest_job(placement.partition) or needed)}",
        # Jobs of one layout take turns. Should two runs submit at once, the second finds nothing left to do.
        *(f"--job-name={name}", "--dependency=singleton", "--requeue"),
        *(f"--output={folder.path}/jobs/{name}.%j.log", "--open-mode=append"),
    ]
    # Slurm reads a node list as nodes that the job must all have. Here it is the nodes that a layout may use.
    allowed = set(commands.expand(placement.nodelist or ""))
    if allowed and (others := sorted({host.name for host in commands.hosts()} - allowed)):
        flags.append(f"--exclude={','.join(others)}")
    if settings.exclusive:
        flags.append("--exclusive")
    return [*flags, *settings.sbatch_args]


def _script(settings: Settings) -> str:
    return f"#!{' '.join(settings.placement.shell())}\n{settings.placement.script()}\n"


def test(settings: Settings, folder: Folder, cases: Sequence[Case]) -> str:
    """Slurm's word on the job, without submitting it."""
    return commands.run("sbatch", "--test-only", *_flags(settings, folder, cases), stdin=_script(settings)).strip()


def submit(settings: Settings, folder: Folder, cases: Sequence[Case], retrying: Mapping[str, str]) -> str:
    layout = cases[0].layout
    code = folder.store_code(settings.sources)
    workdir = os.path.abspath(os.path.expanduser(settings.workdir))
    flags, container = settings.placement.in_container([str(folder.path), workdir])
    outcome = folder.outcome_path(job_name(folder, layout))
    plan: JobPlan = {
        "folder": str(folder.path),
        "outcome": str(outcome),
        "request": request_digest(settings),
        "srun": [*_shape(settings, layout), *flags],
        "container": container,
        "python": "python3" if settings.placement.image else sys.executable,
        "workdir": workdir,
        "case_timeout": settings.case_timeout,
        "profiler": settings.profiler,
        "profiler_args": settings.profiler_args,
        "result_file": settings.result_file,
        "probe": settings.probe,
        "probe_backend": settings.probe_backend,
        "cases": [
            {
                "id": case.id,
                "params": case.params,
                "argv": case.argv,
                "env": case.env,
                "smaller": case.smaller,
                "replaces": retrying.get(case.id),
            }
            for case in cases
        ],
    }
    script, plan_path = folder.store_job(plan, _script(settings))
    outcome.unlink(missing_ok=True)
    runner = [sys.executable, "-E", "-s", str(code / "sweep/runner.py"), str(plan_path)]
    answer = commands.run("sbatch", "--parsable", *_flags(settings, folder, cases), str(script), *runner)
    return answer.split()[-1].partition(";")[0]
