"""From a job's logs and dumps to its diagnosis."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._base.task import Error
from .._base.text import listing
from .._logs.explain import Printer, in_chunks
from . import culprit, document, dumps, layout
from .document import Diagnosis
from .files import Log, Unreadable
from .job import Job
from .reader import Reader


def diagnose(
    job: Job, logs: Sequence[Log], dump_paths: Sequence[str], warn: Callable[[str], None]
) -> tuple[Diagnosis, int]:
    """Return also how many logs and dumps could be read."""
    reader, unread = Reader(job), []
    for log in logs:
        try:
            reader.read(log)
        except Unreadable as error:
            unread.append(f"Cannot read {log.source}. {error}")
            _distrust_exit(job, log)
    reader.finish()
    unread += dumps.read(dump_paths, job)
    job.used_nccl = reader.explainer.used_nccl
    layout.assemble(job)
    verdict, count = culprit.judge(job), len(logs) + len(dump_paths) - len(unread)
    # No finding in no log would look like a healthy job.
    if unread and not count and not verdict:
        raise Error(f"None of the logs can be read. {unread[0]}")
    if unread:
        warn(listing(unread, 5))

    def host_of(printer: Printer) -> str:
        number = printer.rank
        known = job.ranks[number].host if number is not None and number < len(job.ranks) else ""
        return known or layout.host_of(job, reader.stream_of(printer), printer.host)

    lines = reader.explainer.result(job_failed=bool(verdict), host_of=host_of)
    if not (reader.explainer.recognised or verdict or any(lines.values()) or dump_paths or job.scheduler):
        warn("No line is from NCCL, RCCL, gloo or torch. Are these the job's logs, as plain text?")
    return document.build(job, verdict, lines, reader.explainer.advice), count


def _distrust_exit(job: Job, log: Log) -> None:
    """A victim exits with an error too, and only its log tells it from a culprit."""
    for rank in job.ranks:
        if rank.stream and rank.stream.name == log.stream and rank.exit and rank.exit.code > 0:
            rank.exit = None


def diagnose_text(text: str) -> Diagnosis:
    return diagnose(Job(), [Log("", "", iter(in_chunks(text)))], [], lambda message: None)[0]
