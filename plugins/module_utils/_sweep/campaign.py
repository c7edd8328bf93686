"""One look at a sweep: submit what is missing, wait a little, and say where it stands."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable

from .._base.task import Change, Error, Result, Task
from .._slurm import commands
from . import queue, submission
from .cases import Case, Layout
from .document import Sweep, document
from .folder import Folder, read_json
from .records import Record
from .settings import Settings

# The action plugin calls again, so that it can show progress even through SSH.
_LOOK_SECONDS = 20


class Campaign:
    def __init__(self, settings: Settings, task: Task) -> None:
        self._settings, self._task = settings, task
        self._folder = Folder(settings.dir, settings.name)
        self._retrying = dict(settings.retrying)
        self._records: dict[str, Record] = {}
        self._problems: list[str] = []

    def look(self) -> Result:
        try:
            return self._look()
        except OSError as error:
            raise Error(
                f"Cannot use {error.filename or self._folder.path}: {error.strerror}. Check slurm_sweep_dir."
            ) from None

    def _look(self) -> Result:
        settings = self._settings
        # The queue first: a job that ends between the two is then still taken for running.
        jobs = queue.jobs(self._folder)
        self._records = {case.id: record for case in settings.cases if (record := self._folder.record(case.id))}
        answers = self._go_on(jobs) if settings.follow_up else self._start(jobs)
        if self._task.check:
            return {"busy": False, "counts": {}, "jobs": [], "scheduler": answers, "sweep": self._document(jobs)}

        if self._task.changes:
            jobs = queue.jobs(self._folder)
        # A job that was submitted and has ended already gets another look, which says why.
        busy = bool(settings.wait and self._unfinished() and (jobs or self._task.changes))
        if busy and settings.follow_up:
            jobs = self._linger(jobs)
        unfinished = {case.id for case in self._unfinished()}
        states = Counter(
            "pending" if case.id in unfinished else self._records[case.id]["state"] for case in settings.cases
        )
        status = {
            "busy": busy,
            "counts": dict(states),
            "jobs": [job._asdict() for job in jobs],
            "retrying": self._retrying,
        }
        return status if busy else {**status, "sweep": self._document(jobs)}

    def _unfinished(self) -> list[Case]:
        """The cases with no record, or with one that a retry is to replace."""
        records, retrying = self._records, self._retrying
        return [
            case
            for case in self._settings.cases
            if case.id not in records or records[case.id]["job_id"] == retrying.get(case.id)
        ]

    def _start(self, jobs: list[commands.Job]) -> list[str]:
        """Bring the queue in line with the variables. Return Slurm's words on the jobs that it was asked about."""
        settings, task = self._settings, self._task
        examined = [queue.examine(job, self._folder, settings) for job in jobs]
        outdated = [item for item in examined if item.outdated]
        self._retrying = {case["id"]: case["replaces"] for item in examined for case in item.cases if case["replaces"]}
        for name, record in self._records.items():
            if (settings.retry_failed and record["state"] != "ok") or (
                record.get("skipped") and not settings.size_axis
            ):
                self._retrying[name] = record["job_id"]
        covered = {case["id"] for item in examined if not item.outdated for case in item.cases}
        # A case that a job finished a moment ago is not covered, and is not to be submitted either.
        self._records.update(
            {case.id: record for case in self._unfinished() if (record := self._folder.record(case.id))}
        )
        missing = _by_layout(case for case in self._unfinished() if case.id not in covered)

        # So that one bad layout stops all before any starts.
        ask_first = task.check or len(missing) > 1
        answers = [submission.test(settings, self._folder, cases) for cases in missing.values()] if ask_first else []
        if missing and not task.check:
            self._folder.create()
        for cases in missing.values():
            self._submit(cases)
        # Only now, so that a refused submission costs no job.
        for job, __, why in outdated:
            task.warn(
                f"Job {job.id} of this sweep is outdated, since {why}. It {'would be' if task.check else 'is'} "
                "cancelled and replaced."
            )
            if not task.check:
                commands.run("scancel", job.id)
            task.record(Change("cancel", f"Job {job.id}", {"state": job.state}, {}))
        return answers

    def _go_on(self, jobs: list[commands.Job]) -> list[str]:
        """A job that stopped for its time limit goes on. One that was cancelled, or got nowhere, waits for a rerun."""
        for layout, cases in _by_layout(self._unfinished()).items():
            name = submission.job_name(self._folder, layout)
            if any(job.name == name for job in jobs):
                continue
            if read_json(self._folder.outcome_path(name)).get("go_on"):
                self._submit(cases)
            else:
                self._problems.append(
                    f"Job {name} ended with {len(cases)} cases to go. {self._why_ended(name)}".strip()
                )
        return []

    def _why_ended(self, name: str) -> str:
        try:
            self._folder.require_space()
        except OSError as error:
            return f"{self._folder.path} cannot be written: {error.strerror}."
        return self._folder.last_log(name)

    def _submit(self, cases: list[Case]) -> None:
        layout = cases[0].layout
        job = submission.job_name(self._folder, layout)
        if not self._task.check:
            job = submission.submit(self._settings, self._folder, cases, self._retrying)
        self._task.record(Change("submit", f"Job {job}", {}, {"cases": len(cases), **layout._asdict()}))

    def _linger(self, jobs: list[commands.Job]) -> list[commands.Job]:
        """Until a job ends or the look is over. The folder is watched often, and the scheduler seldom."""
        start = asked = time.monotonic()
        while (now := time.monotonic()) - start < _LOOK_SECONDS:
            ending = any(read_json(self._folder.outcome_path(job.name)).get("job") == job.id for job in jobs)
            if ending or now - asked > 5:
                asked, before, jobs = now, jobs, queue.jobs(self._folder)
                if jobs != before:
                    break
            time.sleep(0.25)
        return jobs

    def _document(self, jobs: list[commands.Job]) -> Sweep:
        """A retry that no job is going to run leaves the earlier record standing."""
        waiting = {case.id for case in self._unfinished()} if jobs or self._task.check else set()
        records = {name: record for name, record in self._records.items() if name not in waiting}
        return document(self._settings, self._folder, records, self._problems)


def _by_layout(cases: Iterable[Case]) -> dict[Layout, list[Case]]:
    layouts: dict[Layout, list[Case]] = {}
    for case in cases:
        layouts.setdefault(case.layout, []).append(case)
    return layouts
