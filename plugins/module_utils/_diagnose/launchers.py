"""What torchrun and srun say about how their workers ended."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator

from .._logs.explain import quoted
from .._logs.lines import Line, real_host
from .job import MOST_RANKS, Event, Exit, Job, Rank, Stream

ANCHORS = (
    "closing signal",
    "Unable to shutdown process",
    "failed (exitcode",
    "Failures:",
    "Root Cause (first observed failure)",
    "srun: error:",
    "CANCELLED AT",
)
_CLOSED = re.compile(r"(?:Sending|Unable to shutdown) process (\d{1,9}) (?:closing|via)")
_FAILED = re.compile(r"failed \(exitcode: (-?\d{1,5})\) local_rank: (\d{1,4}) \(pid: (\d{1,9})\)")
_FIELD = re.compile(
    r"\s*(?:time +: (?P<time>\S+)|host +: (?P<host>\S+)|rank +: (?P<rank>\d{1,7}) \(local_rank: (?P<local>\d{1,4})\)"
    r"|exitcode +: (?P<code>-?\d{1,5}) \(pid: (?P<pid>\d{1,9})\))"
)
_TASKS = re.compile(
    r"srun: error: ([\w.-]+): tasks? (\d{1,7}(?:[,-]\d{1,7})*): (?:Exited with exit code (\d{1,3})|(.*\w))"
)
_NODE_FAILURE = re.compile(r"srun: error: Node failure on ([\w.-]+)$")
_SIGNALS = {
    "Killed": signal.SIGKILL,
    "Out Of Memory": signal.SIGKILL,
    "Segmentation fault": signal.SIGSEGV,
    "Bus error": signal.SIGBUS,
    "Aborted": signal.SIGABRT,
    "Illegal instruction": signal.SIGILL,
    "Floating point exception": signal.SIGFPE,
}


def of_shell(code: int) -> int:
    """A shell, and so a container, gives 128 plus the signal."""
    return 128 - code if 128 < code < 160 else code


class Torchrun:
    """Its lines about each worker, and its closing table of failures."""

    def __init__(self, job: Job) -> None:
        self._job = job
        # The streams that are in the middle of that table, with the fields of the entry so far.
        self.tables: dict[Stream, dict[str, str]] = {}

    def read(self, line: Line, stream: Stream, where: str) -> Rank | bool:
        """Whether the line was torchrun's. For a worker that failed by itself, that worker."""
        body, job = line.body.strip(), self._job
        if body == "Failures:" or body.startswith("Root Cause (first"):
            self.tables[stream] = {"root": "yes"} if body.startswith("Root") else {}
        elif stream in self.tables and (field := _FIELD.match(body)):
            self.tables[stream].update({name: value for name, value in field.groupdict().items() if value})
            if field["code"]:
                self._entry(self.tables[stream], line, stream, where)
        elif stream in self.tables and body.startswith("====="):
            del self.tables[stream]
        elif closed := _CLOSED.search(body):
            stream.pids.add(int(closed[1]))
            job.add(Rank(stream, pid=int(closed[1]), stopped=Event(("killed",), quoted(line), where, line.time)))
        elif failed := _FAILED.search(body):
            job.under_torchrun = True
            stream.pids.add(int(failed[3]))
            ended = Exit(int(failed[1]), quoted(line), where, line.time)
            return job.add(Rank(stream, local=int(failed[2]), pid=int(failed[3]), exit=ended))
        else:
            return False
        job.under_torchrun = True
        return True

    def _entry(self, fields: dict[str, str], line: Line, stream: Stream, where: str) -> None:
        if "rank" not in fields:
            return
        code, host = int(fields["code"]), real_host(fields.get("host"))
        rank = self._job.add(Rank(stream, int(fields["rank"]), int(fields["local"]), host, int(fields["pid"])))
        stream.pids.add(int(fields["pid"]))
        stream.hosts.update(filter(None, [host]))
        text, time = " ".join(quoted(line).split()), fields.get("time", "")[5:19].replace("_", " ")
        # Once one worker has failed, torchrun ends the others.
        if "root" not in fields and -code in (signal.SIGTERM, signal.SIGKILL):
            rank.stopped = Event(("killed",), text, where, time)
        else:
            rank.exit = Exit(code, text, where, time)


def _numbers(text: str) -> Iterator[int]:
    for part in text.split(","):
        first, *__, last = map(int, part.split("-") * 2)
        yield from range(first, min(last + 1, MOST_RANKS))


def task_stream(job: Job, task: int) -> Stream:
    stream = job.stream(f"task {task}")
    stream.single, stream.index, stream.has_workers = True, task, True
    return stream


class Srun:
    def __init__(self, job: Job) -> None:
        self._job = job
        # After the first failure or a cancellation, it is Slurm that kills tasks.
        self._ending = False

    def read(self, line: Line, where: str) -> list[Rank]:
        """Return the tasks that the line shows to have failed by themselves."""
        job, text, failed = self._job, quoted(line), []
        if " CANCELLED AT " in text:
            self._ending = True
            if "DUE TO" not in text and "*** JOB" in text:
                job.endings.setdefault("cancelled", Event(("cancelled",), text, where))
        elif lost := _NODE_FAILURE.match(text):
            job.add(Rank(host=lost[1], error=Event(("node-failure",), text, where)))
        elif tasks := _TASKS.match(text):
            host, numbers, status, words = tasks.groups()
            code = of_shell(int(status)) if status else -_SIGNALS.get(words.removesuffix(" (core dumped").strip(), 0)
            for task in _numbers(numbers):
                stream = task_stream(job, task)
                stream.host = host
                rank = job.add(Rank(stream))
                if words == "Out Of Memory":
                    rank.warning = Event(("host-out-of-memory",), text, where)
                if not code or -code == signal.SIGTERM or (-code == signal.SIGKILL and self._ending):
                    rank.stopped = Event(("killed",), text, where)
                else:
                    rank.exit = Exit(code, text, where)
                    failed.append(rank)
            self._ending = True
        return failed
