"""A job's forked children: starting them, hearing from them, and ending them."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import signal
import socket
import tempfile
import time
import traceback
from collections.abc import Callable

from contracts import Job, Progress, RankResult, Stage

Report = Callable[[Progress], None]
# It is given the job, the GPU, the rank, any socket for rank 0 to listen on, and the way to report.
RankWork = Callable[[Job, int, int, "int | None", Report], Progress]
# Making a GPU context and loading libraries can be slow on a healthy node.
_SLOW_STAGES: tuple[Stage, ...] = ("start", "compute", "import")
_SLOW_SECONDS = 180
_TELLING = re.compile(r" via \S+/|NET/\S+ ?: Using|Selected [Pp]rovider|WARN|GPU Direct RDMA Disabled")
_VARYING = re.compile(r".*(?= via )|\d+")
_SET_PARENT_DEATH_SIGNAL = 1
_UNBUFFERED = 2  # _IONBF


def unbuffer_c_output() -> None:
    """NCCL never flushes its log, so a rank that fails, aborts or hangs would lose the lines that say why."""
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, 0)


class Child:
    """It is forked at once, runs `prepare`, and then waits to be started."""

    def __init__(
        self, work: RankWork, listeners: list[socket.socket], prepare: Callable[[], None] | None = None
    ) -> None:
        self._gpu = 0
        self.state: Progress = {"stage": "start", "status": "running"}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._unread = b""
        self._pipe, writer = os.pipe()
        orders, self._orders = os.pipe()

        def obey(report: Report) -> Progress:
            if prepare:
                prepare()
            with open(orders) as pipe:
                job, gpu, rank = json.loads(pipe.readline())
            return work(job, gpu, rank, listeners[gpu].detach() if rank == 0 and job["meeting"] else None, report)

        self._pid = os.fork()
        if not self._pid:
            try:
                self._run(writer, obey)
            finally:
                os._exit(0)
        os.close(writer)
        os.close(orders)

    def start(self, job: Job, gpu: int, rank: int) -> None:
        self._gpu = gpu
        # If it has ended, reading says how.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._orders, json.dumps([job, gpu, rank]).encode() + b"\n")

    def _run(self, writer: int, work: Callable[[Report], Progress]) -> None:
        def report(update: Progress) -> None:
            with open(writer, "w", closefd=False) as pipe:
                print(json.dumps(update), file=pipe)

        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(self._log.fileno(), stream)
        unbuffer_c_output()
        try:
            report({**work(report), "status": "done"})
        except Exception as error:
            os.write(2, traceback.format_exc().encode())
            report({"status": "error", "error": f"{type(error).__name__}: {error}"[:600]})
        # Leaving now would reset the connections of ranks that are still finishing.
        while True:
            signal.pause()

    def fileno(self) -> int:
        return self._pipe

    @property
    def running(self) -> bool:
        return self.state["status"] == "running"

    def read(self) -> None:
        data = os.read(self._pipe, 1 << 16)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self.state.update(json.loads(line))
        if not data:
            ended = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
            how = "exited with" if ended and ended.si_code == os.CLD_EXITED else "was killed by signal"
            self.state.update({"status": "error", "error": f"The process {how} {ended and ended.si_status}."})

    def result(self, node: str, with_tail: bool) -> RankResult:
        """The state, and of the log the lines that show the transport or a warning, each shape once."""
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), 16 << 20, max(0, size - (16 << 20))).decode(errors="replace")
        lines = text.splitlines()
        telling = {_VARYING.sub("", line): line for line in lines if _TELLING.search(line)}
        kept = dict.fromkeys([*list(telling.values())[-40:], *(lines[-20:] if with_tail else [])])
        return {**self.state, "node": node, "gpu": self._gpu, "log": [line[:500] for line in kept]}

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def reap(self, deadline: float) -> None:
        """A process that is stuck in a GPU driver cannot be killed, and is not waited for past `deadline`."""
        while not os.waitpid(self._pid, os.WNOHANG)[0] and time.monotonic() < deadline:
            time.sleep(0.002)
        os.close(self._pipe)
        os.close(self._orders)
        self._log.close()


class RunningJob:
    def __init__(self, job: Job, children: list[Child]) -> None:
        self.children = children
        for child, (gpu, rank) in zip(children, job["ranks"]):
            child.start(job, gpu, rank)
        self.reported = False
        self._timeout, self._heard, self._cut_off = job["timeout"], time.monotonic(), float("inf")

    def hear(self, child: Child) -> None:
        child.read()
        self._heard = time.monotonic()
        if child.state["status"] == "error":
            self.hurry()

    def hurry(self) -> None:
        """A rank has failed, so the others will never finish. A second lets them log what they saw."""
        self._cut_off = min(self._cut_off, time.monotonic() + 1)

    @property
    def deadline(self) -> float:
        stages = [child.state["stage"] for child in self.children if child.running]
        allowance = max(self._timeout, _SLOW_SECONDS) if set(stages) & set(_SLOW_STAGES) else self._timeout
        return min(self._heard + allowance, self._cut_off) if stages else 0

    def results(self, node: str) -> list[RankResult]:
        failed = any(child.state["status"] != "done" for child in self.children)
        return [child.result(node, with_tail=failed or "facts" in child.state) for child in self.children]
