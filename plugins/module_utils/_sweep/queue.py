"""A sweep's jobs in Slurm's queue, held against what its variables say now."""

from __future__ import annotations

from typing import NamedTuple

from .._slurm import commands
from . import submission
from .folder import Folder
from .records import PlannedCase, is_done
from .settings import Settings


class SweepJob(NamedTuple):
    job: commands.Job
    # The cases that it has yet to finish.
    cases: list[PlannedCase]
    # Why it no longer matches the variables, if it does not.
    outdated: str | None


def jobs(folder: Folder) -> list[commands.Job]:
    """Those of layouts that the sweep no longer has, too."""
    return [job for job in commands.jobs() if submission.layout_of(folder, job.name)]


def examine(job: commands.Job, folder: Folder, settings: Settings) -> SweepJob:
    plan, waiting = folder.plan_of(job.script), job.state == "PENDING"
    if not plan:
        # What an earlier release's job will run is unknown. One that runs may go on, and ours follows it.
        return SweepJob(job, [], "an earlier release submitted it" if waiting else None)
    cases = [case for case in plan["cases"] if not is_done(case, folder.record(case["id"]))]
    wanted, outdated = {case.id for case in settings.cases}, None
    if any(case["id"] not in wanted for case in cases):
        outdated = "it has cases that the sweep no longer has"
    elif cases and plan["case_timeout"] != settings.case_timeout:
        outdated = "it has another case timeout"
    # A job that runs has what it asked Slurm for, and cancelling it would only lose a case's work.
    elif waiting and plan["request"] != submission.request_digest(settings):
        outdated = "it asks Slurm for something else"
    return SweepJob(job, cases, outdated if job.state != "COMPLETING" else None)
