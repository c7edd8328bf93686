"""Reading a job's logs: who wrote each telling line, and whether it ended that rank's work."""

from __future__ import annotations

import re

from .._logs import explain
from .._logs.explain import Explainer, Printer, quoted
from .._logs.line_filter import Anchors, LineFilter, Tail
from .._logs.lines import Line
from .._logs.signatures import ECHO, FAULT, Signature
from . import collectives, launchers
from .files import Log
from .job import MOST_RANKS, Event, Job, Kind, Rank, Stream

_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = re.compile(r"(?:\w+\.)*\w*(?:Error|Exception)(?::|$)")
# After a traceback, any class will do.
_ANY_CLASS = re.compile(r"(?:(?:[A-Za-z_]\w*\.)+[A-Za-z]\w*|[A-Z]\w*[a-z][A-Z]\w*)(?::|$)")
# These only say that another process failed, or that this one was told to stop.
_SECOND_HAND = re.compile(
    r"[\w.]*(ChildFailedError|SignalException|KeyboardInterrupt|CalledProcessError|Rendezvous(Closed"
    r"|GracefulExit)Error|ProcessRaisedException|: DataLoader worker .* signal: Terminated)"
)
_PEER = re.compile(r"(?:peer|error|remote=|onnect to) ?\[?(?:::ffff:)?([A-Za-z0-9][\w.-]*)(?:\]:|<)\d")
# For how many lines a traceback or a table may stay open, and for how many it explains an exit.
_PATIENCE = 2000
_NEAR = 300
# The last lines of a log name ranks that had nothing else to tell. In a running job they say when each last wrote.
_TAIL, _TAIL_WHILE_RUNNING = 12, 4000


class Reader:
    def __init__(self, job: Job) -> None:
        self.explainer, self._job = Explainer(), job
        self._line_filter = LineFilter(
            [*explain.ANCHORS, *collectives.ANCHORS, *launchers.ANCHORS, _TRACEBACK], explain.ONCE
        )
        self._collectives = collectives.Collectives(job)
        self._torchrun, self._srun = launchers.Torchrun(job), launchers.Srun(job)
        self._writers: dict[tuple[object, ...], Rank] = {}
        self._in_traceback: set[Rank] = set()
        self._patience = 0
        # torch gives its prefix only to an uncaught exception. Others count once an exit follows them.
        self._unproven: dict[Stream, tuple[Event, int]] = {}
        self._stream_names: dict[str, str] = {}

    def read(self, log: Log) -> None:
        self._stream_names[log.source] = log.stream
        tail = Tail(log.chunks)
        for number, line, anchors in self._line_filter.pick(tail, lambda: self._patience > 0):
            self._take(line, anchors, log, number)
        self._close()
        self._read_end(log, tail.lines(_TAIL_WHILE_RUNNING if self._job.running else _TAIL))

    def finish(self) -> None:
        for rank in self._job.ranks:
            if rank.stream and rank.exit and rank.exit.code > 0 and not self._job.under_torchrun:
                self._prove(rank, rank.stream)
        self._collectives.finish()

    def stream_of(self, printer: Printer) -> Stream:
        return self._stream(self._stream_names[printer.source], printer.writer, printer.task)

    def _stream(self, name: str, writer: str, task: int | None) -> Stream:
        own = self._job.stream(name)
        if own.single:
            return own
        if writer:
            own = self._job.stream(writer)
            own.host = writer
            return own
        if task is not None and task < MOST_RANKS:
            own = launchers.task_stream(self._job, task)
            own.file = name
        return own

    def _stream_of_line(self, line: Line, log: Log) -> Stream:
        stream = self._stream(log.stream, line.writer, line.task)
        stream.is_syslog = stream.is_syslog or (line.from_syslog and stream.name != log.stream)
        return stream

    def _writer(self, line: Line, stream: Stream) -> Rank:
        number = line.rank if line.rank is not None else collectives.rank_in_text(line)
        if number is not None and number < MOST_RANKS:
            key: tuple[object, ...] = stream, number
        else:
            number, key = None, (stream, line.local_rank, line.host, line.pid)
        if key not in self._writers:
            self._writers[key] = self._job.add(Rank(stream, number, line.local_rank))
        rank = self._writers[key]
        if line.host and not rank.host:
            rank.host, rank.pid, rank.gpu = line.host, line.pid, line.gpu
            stream.hosts.add(line.host)
        return rank

    def _close(self) -> None:
        self._in_traceback.clear()
        self._torchrun.tables.clear()
        self._patience = 0

    def _take(self, line: Line, anchors: Anchors, log: Log, number: int) -> None:
        self._patience -= 1
        if anchors or self._torchrun.tables or not line.body.startswith(" "):
            self._understand(line, anchors, log, number)
        if self._patience <= 0 or not (self._in_traceback or self._torchrun.tables):
            self._close()

    def _understand(self, line: Line, anchors: Anchors, log: Log, number: int) -> None:
        stream, where = self._stream_of_line(line, log), f"{log.source}:{number}".lstrip(":")
        signature = self.explainer.read(line, anchors, log.source, number) if anchors else None
        from_launcher = not anchors.isdisjoint(launchers.ANCHORS)
        if from_launcher or stream in self._torchrun.tables:
            if worker := self._torchrun.read(line, stream, where):
                self._patience = _PATIENCE
                if isinstance(worker, Rank) and worker.exit and worker.exit.code > 0:
                    self._prove(worker, stream, after=number - _NEAR)
                return
            # The table repeats what its workers have printed.
            if stream in self._torchrun.tables and line.rank is None:
                return
        if from_launcher:
            failed = self._srun.read(line, where)
            if len(failed) == 1 and failed[0].exit and failed[0].exit.code > 0 and not self._job.under_torchrun:
                self._prove(failed[0], stream, after=number - _NEAR)
        if signature and signature.whole_job:
            event = Event(tuple(signature.causes.split()), quoted(line), where, line.time)
            self._job.endings.setdefault(event.cause, event)
        elif not from_launcher:
            rank = self._writer(line, stream)
            if not anchors.isdisjoint(collectives.ANCHORS):
                self._collectives.read(line, rank)
            self._note_error(line, signature, rank, where, number)

    def _note_error(self, line: Line, signature: Signature | None, rank: Rank, where: str, number: int) -> None:
        # torchrun's own prefix leaves a space.
        body = line.body.removeprefix(" ")
        if _TRACEBACK in body:
            self._in_traceback.add(rank)
            self._patience = _PATIENCE
            return
        if rank in self._in_traceback and body.startswith(" "):
            return  # The program's source.
        raised = rank in self._in_traceback and bool(_EXCEPTION.match(body) or _ANY_CLASS.match(body))
        if raised:
            self._in_traceback.discard(rank)
        if signature and signature.weight not in (FAULT, ECHO):
            signature = None
        if not (signature or raised) or _SECOND_HAND.match(body):
            return
        raised = raised or bool(_EXCEPTION.match(body)) or "terminated with exception" in body
        peer = _PEER.search(body)
        causes = tuple(signature.causes.split()) if signature else ("exception",)
        event = Event(causes, quoted(line), where, line.time, peer[1] if peer else "")
        if event.kind is Kind.VAGUE and rank.number is None:
            return
        if event.kind is not Kind.OWN:
            if not rank.error or (rank.error.kind is Kind.VAGUE and event.kind is not Kind.VAGUE):
                rank.error = event
            return
        if signature:
            rank.warning = rank.warning or event
        if rank.number is None:
            if raised and rank.stream:
                self._unproven[rank.stream] = event, number
        elif raised and not rank.error:
            rank.error = event
        elif signature and rank.error and rank.error.cause in ("exception", "unexplained-error"):
            # The next lines of an exception's message say more than its first.
            rank.error = event

    def _prove(self, rank: Rank, stream: Stream, after: int = 0) -> None:
        """Blame the stream's last exception for this rank's exit."""
        if stream in self._unproven and self._unproven[stream][1] > after:
            rank.error = rank.error or self._unproven.pop(stream)[0]

    def _read_end(self, log: Log, lines: list[Line]) -> None:
        own = self._job.stream(log.stream)
        own.last_written = max(own.last_written, log.last_written)
        for from_end, line in zip(range(len(lines), 0, -1), lines):
            stream = self._stream_of_line(line, log)
            written = f"{line.stamp[:19]}Z" if line.stamp.endswith("Z") else log.last_written
            stream.last_written = max(stream.last_written, written)
            if line.rank is not None or self._job.running:
                rank = self._writer(line, stream)
                rank.last_line, rank.last_written = quoted(line), written
                if line.rank is not None and _EXCEPTION.match(line.body):
                    self._in_traceback.add(rank)
                    self._note_error(line, None, rank, log.source, 0)
            ends_the_log = from_end <= 3 and not self._job.running
            if ends_the_log and stream in self._unproven and self._unproven[stream][0].text == quoted(line):
                self._prove(self._writer(line, stream), stream)
        self._close()
