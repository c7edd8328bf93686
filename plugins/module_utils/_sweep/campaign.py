"""One look at a sweep: submit what is missing, wait a little, and say where it stands."""

from __future__ import annotations

import time
from collections import Counter

from .._base.task import Change, Error, Json, Task
from .._slurm import commands
from . import submission
from .cases import Case, Layout
from .folder import FORMAT_VERSION, Folder, read_json
from .settings import Settings

# The action plugin calls again, so that it can show progress even through SSH.
_LOOK_SECONDS = 20


class Campaign:
    def __init__(self, settings: Settings, task: Task) -> None:
        self._settings, self._task, self._params = settings, task, settings.params
        self._folder = Folder(self._params["dir"], self._params["name"])
        self._names = {case.layout: submission.job_name(self._folder, case.layout) for case in settings.cases}
        self._records: dict[str, Json] = {}

    def look(self) -> Json:
        try:
            return self._look()
        except OSError as error:
            raise Error(
                f"Cannot use {error.filename or self._folder.path}: {error.strerror}. Check slurm_sweep_dir."
            ) from None

    def _look(self) -> Json:
        first = not self._params["follow_up"]
        # The queue first: a job that ends between the two is then still taken for running.
        jobs = self._jobs()
        self._read(reopen=first)
        if self._task.check:
            return self._plan(jobs)
        problems = []
        missing = {
            layout: cases
            for layout, cases in self._pending().items()
            if self._names[layout] not in {job.name for job in jobs}
        }
        for cases in missing.values() if first and len(missing) > 1 else ():
            submission.test(self._settings, self._folder, cases)  # So that one bad layout stops all before any starts.
        for layout, cases in missing.items():
            name = self._names[layout]
            # A job that stopped for its time limit goes on. One that was cancelled, or got nowhere, waits for a rerun.
            if first or read_json(self._folder.outcome_path(name)).get("go_on"):
                number = submission.submit(self._settings, self._folder, cases)
                self._task.record(Change("submit", f"Job {number}", {}, {"cases": len(cases), **layout._asdict()}))
            else:
                problems.append(
                    f"Job {name} ended with {len(cases)} cases to go. {self._folder.last_log(name)}".strip()
                )
        jobs = self._jobs() if self._task.changes else jobs
        busy = bool(jobs) and bool(self._pending()) and self._params["wait"]
        if busy and not first:
            jobs = self._linger(jobs)
        states = Counter(self._records.get(case.id, {}).get("state", "pending") for case in self._settings.cases)
        status = {"busy": busy, "counts": dict(states), "jobs": [job._asdict() for job in jobs]}
        return status if busy else {**status, "sweep": self._document(problems)}

    def _jobs(self) -> list[commands.Job]:
        return commands.jobs(list(self._names.values()))

    def _linger(self, jobs: list[commands.Job]) -> list[commands.Job]:
        """Until a job ends or the look is over. The folder is watched often, and the scheduler seldom."""
        start = asked = time.monotonic()
        while (now := time.monotonic()) - start < _LOOK_SECONDS:
            ending = any(self._folder.outcome_path(job.name).exists() for job in jobs)
            if ending or now - asked > 5:
                asked, before, jobs = now, jobs, self._jobs()
                if jobs != before:
                    break
            time.sleep(0.25)
        return jobs

    def _read(self, reopen: bool) -> None:
        for case in self._settings.cases:
            record = self._folder.record(case)
            unwanted_skip = record.get("skipped") and not self._params["size_axis"]
            if reopen and record and (unwanted_skip or (self._params["retry_failed"] and record["state"] != "ok")):
                if not self._task.check:
                    self._folder.reopen(case)
            elif record:
                self._records[case.id] = record

    def _pending(self) -> dict[Layout, list[Case]]:
        pending: dict[Layout, list[Case]] = {}
        for case in self._settings.cases:
            if case.id not in self._records:
                pending.setdefault(case.layout, []).append(case)
        return pending

    def _plan(self, jobs: list[commands.Job]) -> Json:
        answers = []
        for layout, cases in self._pending().items():
            if self._names[layout] not in {job.name for job in jobs}:
                answers.append(submission.test(self._settings, self._folder, cases))
                self._task.record(
                    Change("submit", f"Job {self._names[layout]}", {}, {"cases": len(cases), **layout._asdict()})
                )
        return {"busy": False, "counts": {}, "jobs": [], "scheduler": answers, "sweep": self._document([])}

    def _document(self, problems: list[str]) -> Json:
        cases = [
            {
                "state": "pending",
                **self._records.get(case.id, {}),
                "id": case.id,
                "params": case.params,
                "layout": case.layout._asdict(),
                "argv": case.argv,
            }
            for case in self._settings.cases
        ]
        return {
            "schema_version": FORMAT_VERSION,
            "name": self._params["name"],
            "folder": str(self._folder.path),
            "problems": problems,
            "cases": cases,
        }
