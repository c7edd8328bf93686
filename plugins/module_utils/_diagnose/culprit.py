"""Telling the culprit from the victims: the kinds of evidence, the strongest first."""

from __future__ import annotations

from .failures import Failures
from .hangs import Hangs
from .job import Job, Kind
from .verdict import Verdict

_ENDS_EVERY_RANK = ("time-limit", "preempted")


def judge(job: Job) -> Verdict | None:
    if job.succeeded:
        return None
    failures, hangs = Failures(job), Hangs(job)
    if verdict := failures.own() or hangs.mismatch() or hangs.behind():
        return verdict
    # Ranks that the scheduler ends see each other go. Only a timeout shows that something was wrong before.
    ending = next((job.endings[cause] for cause in _ENDS_EVERY_RANK if cause in job.endings), None)
    if ending and not hangs.timed_out:
        return Verdict(ending)
    silent = hangs.silent()
    if silent and (silent.rank or silent.node):
        silent = silent._replace(event=failures.explained(silent.suspects[0], silent.event))
        if hangs.timed_out:
            return silent
    return (
        failures.warned()
        or hangs.accused()
        or silent
        or hangs.late()
        or _unexplained(job)
        or hangs.stalled()
        or next(map(Verdict, job.endings.values()), None)
    )


def _unexplained(job: Job) -> Verdict | None:
    vague = {
        rank: rank.error
        for rank in job.ranks
        if rank.number is not None and rank.error and rank.error.kind is Kind.VAGUE
    }
    return Verdict(next(iter(vague.values())), list(vague), proven=False) if vague else None
