"""The agent that stays on a node for a whole probe. It measures as it is told; the controller judges.

It imports torch once and never computes, so that each round's children start in milliseconds with a clean GPU state.
It ends at the end of its input and when the controller falls silent, so that the GPUs always come back.
"""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

import wire
from children import Child, RankWork, RunningJob
from contracts import Job, Message

_REAP_SECONDS = 10


class Agent:
    def __init__(self, name: str, work: RankWork, prepare: Callable[[], None], patience: float) -> None:
        self._name, self._work, self._prepare = name, work, prepare
        # Children that make DDP's slow import while the GPUs burn. The agent cannot make it for them: with some builds
        # of torch it opens the driver, and a child that is forked after that cannot use a GPU.
        self._spares: list[Child] = []
        self._deadline = time.monotonic() + patience
        self._decoder = wire.Decoder()
        self._jobs: dict[int, RunningJob] = {}
        self._listeners: list[socket.socket] = []

    def serve(self) -> None:
        while time.monotonic() < self._deadline:
            open_jobs = [job for job in self._jobs.values() if not job.reported]
            children = {child.fileno(): (job, child) for job in open_jobs for child in job.children if child.running}
            wait = min([self._deadline, *(job.deadline for job in open_jobs)]) - time.monotonic()
            readable = select.select([*children, 0], [], [], max(wait, 0))[0]
            for job, child in (children[pipe] for pipe in readable if pipe in children):
                job.hear(child)
            if 0 in readable and not self._listen():
                return
            for number, job in self._jobs.items():
                if not job.reported and time.monotonic() >= job.deadline:
                    job.reported = True
                    self._say({"op": "result", "number": number, "ranks": job.results(self._name)})

    def _listen(self) -> bool:
        data = os.read(0, 1 << 16)
        for address, message in self._decoder.feed(data):
            self._deadline = time.monotonic() + wire.SILENCE_SECONDS
            if address in (self._name, wire.EVERYONE):
                if message["op"] == "quit":
                    return False
                self._obey(message)
        return bool(data)

    def _obey(self, message: Message) -> None:
        if message["op"] == "ping":
            self._say({"op": "pong"})
        elif message["op"] == "listen":
            # A rank that reaches a store before it listens backs off for half a second, so the sockets come first.
            self._open_listeners(message["count"])
            self._say({"op": "ports", "ports": [listener.getsockname()[1] for listener in self._listeners]})
        elif message["op"] == "run":
            self._jobs[message["number"]] = self._start(message["job"])
        elif message["op"] == "hurry" and message["number"] in self._jobs:
            self._jobs[message["number"]].hurry()
        elif message["op"] == "clear":
            self.clear()

    def _open_listeners(self, count: int) -> None:
        self._listeners += [_listener() for __ in range(count - len(self._listeners))]

    def _start(self, job: Job) -> RunningJob:
        ddp = job["meeting"] and job["meeting"]["exercise"]["ddp"]
        children = [
            self._spares.pop() if ddp and self._spares else Child(self._work, self._listeners) for __ in job["ranks"]
        ]
        running = RunningJob(job, children)
        self._open_listeners(job["spares"])
        while len(self._spares) < job["spares"]:
            self._spares.append(Child(self._work, self._listeners, self._prepare))
        return running

    def clear(self, spares_too: bool = False) -> None:
        children = [child for job in self._jobs.values() for child in job.children]
        if spares_too:
            children += self._spares
        self._jobs.clear()
        for child in children:
            child.kill()
        deadline = time.monotonic() + _REAP_SECONDS
        for child in children:
            child.reap(deadline)

    def _say(self, message: Message) -> None:
        # One write for each line, so that srun never splits one.
        for line in wire.encode(self._name, message).splitlines(keepends=True):
            os.write(1, line)


def _listener() -> socket.socket:
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", 0), family=socket.AF_INET6, backlog=65535, dualstack_ipv6=True)
    return socket.create_server(("", 0), backlog=65535)


def main(name: str, patience: str) -> None:
    # As process 1 of a container it would otherwise ignore this signal.
    signal.signal(signal.SIGTERM, lambda *__: os._exit(0))
    # These two save a quarter of the start-up, and nothing here lives long enough to need either.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.disable()
    # Rank 0 takes a descriptor for each rank, and the usual soft limit is 1,024.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    import rank
    import training

    agent = Agent(name, rank.work, training.prepare, float(patience))
    try:
        agent.serve()
    finally:
        agent.clear(spares_too=True)
    os._exit(0)  # Unloading torch takes a second.


if __name__ == "__main__":
    main(*sys.argv[1:])
