"""Talking to the agents: greeting them, running a round, and noticing when one is gone."""

from __future__ import annotations

import contextlib
import selectors
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .._base.task import Json
from . import wire
from .jobs import Jobs
from .plan.trials import Outcome, Trial

_GOODBYE_SECONDS = 5


class Channel(Protocol):
    """The input and output of one agent, or of all that one `srun` started. Failures are OSErrors."""

    def fileno(self) -> int: ...

    def receive(self) -> bytes | None:
        """What has arrived, or None at the end."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


@dataclass
class Link:
    channel: Channel
    # Where other agents reach this one.
    address: str
    heard: float | None = None
    ports: list[int] = field(default_factory=list)


class AgentsLost(Exception):
    pass


class Session:
    def __init__(self, links: Mapping[str, Link], jobs: Jobs) -> None:
        self._links, self._jobs = dict(links), jobs
        self.lost: dict[str, str] = {}
        self._selector = selectors.DefaultSelector()
        self._agents: dict[Channel, list[str]] = {}
        for name, link in links.items():
            self._agents.setdefault(link.channel, []).append(name)
        for channel in self._agents:
            self._selector.register(channel, selectors.EVENT_READ, (channel, wire.Decoder()))
        self._pinged = float("-inf")
        self._numbers = iter(range(1, 1 << 62))

    def greet(self, patience: float) -> None:
        """Wait until each agent has imported torch and answers."""
        deadline = time.monotonic() + patience
        silent = set(self._links)
        while silent and time.monotonic() < deadline:
            self._pump(lambda name, __: silent.discard(name))
            silent.difference_update(self.lost)
        self._lose(silent, f"The agent did not answer within {patience:g} s.")

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        nodes = {node for trial in trials for node in trial.nodes}
        outcomes = {next(self._numbers): Outcome(trial) for trial in trials}
        awaited = {(number, node) for number, outcome in outcomes.items() for node in outcome.trial.nodes}
        hurried = set()

        def take(name: str, message: Json) -> None:
            if message["op"] == "result" and (message["job"], name) in awaited:
                number = message["job"]
                awaited.remove((number, name))
                outcomes[number].ranks += [{**rank, "node": name} for rank in message["ranks"]]
                if number not in hurried and any(rank["status"] == "error" for rank in message["ranks"]):
                    hurried.add(number)
                    self._tell(outcomes[number].trial.nodes, {"op": "hurry", "job": number})

        try:
            self._open_stores(trials)
            for number, outcome in outcomes.items():
                for node, job in self._jobs.of(outcome.trial, self._links):
                    self._tell([node], {"op": "run", "job": number, **job})
            self._await(lambda: not awaited, nodes, take)
        finally:
            self._tell(nodes, {"op": "clear"})
        for outcome in outcomes.values():
            self._jobs.learn(outcome)
        return list(outcomes.values())

    def _open_stores(self, trials: Sequence[Trial]) -> None:
        """Have a socket listening for each GPU of each node that is about to meet others."""
        counts = {
            part.node: self._jobs.ranks_on(part.node)
            for trial in trials
            for part in trial.parts
            if trial.kind not in ("inspect", "compute") and not self._links[part.node].ports
        }
        for node, count in counts.items():
            self._tell([node], {"op": "listen", "count": count})

        def take(name: str, message: Json) -> None:
            if message["op"] == "ports":
                self._links[name].ports = message["ports"]
                counts.pop(name, None)

        self._await(lambda: not counts, set(counts), take)

    def _await(self, done: Callable[[], bool], nodes: set[str], take: Callable[[str, Json], None]) -> None:
        while not done():
            if not nodes.isdisjoint(self.lost):
                raise AgentsLost
            self._pump(take)

    def _pump(self, take: Callable[[str, Json], None]) -> None:
        ready = self._selector.select(0 if time.monotonic() - self._pinged > wire.HEARTBEAT_SECONDS else 0.5)
        for key, __ in ready:
            channel, decoder = key.data
            try:
                data = channel.receive()
            except OSError:
                data = None
            for name, message in decoder.feed(b"\n" if data is None else data):
                if name in self._agents[channel]:
                    self._links[name].heard = time.monotonic()
                    take(name, message)
            if data is None:
                self._selector.unregister(channel)
                self._lose(self._agents.pop(channel), " ".join(["The agent ended.", *decoder.noise]))
        now = time.monotonic()
        if now - self._pinged > wire.HEARTBEAT_SECONDS:
            self._pinged = now
            silent = [name for name, link in self._links.items() if now - (link.heard or now) > wire.SILENCE_SECONDS]
            self._lose(silent, f"The agent has not answered for {wire.SILENCE_SECONDS} s.")
            self._broadcast({"op": "ping"})

    def _lose(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            self.lost.setdefault(name, reason)

    def _tell(self, names: Iterable[str], message: Json) -> None:
        for name in names:
            if name not in self.lost:
                self._send(self._links[name].channel, wire.encode(name, message))

    def _broadcast(self, message: Json) -> None:
        data = wire.encode(wire.EVERYONE, message)
        for channel, names in self._agents.items():
            if any(name not in self.lost for name in names):
                self._send(channel, data)

    def _send(self, channel: Channel, data: bytes) -> None:
        # Reading shows that the channel has ended, along with the agent's last words.
        with contextlib.suppress(OSError):
            channel.send(data)

    def close(self) -> bool:
        """Send the agents home. Return whether all were seen to end."""
        self._broadcast({"op": "quit"})
        self._pinged = float("inf")
        deadline = time.monotonic() + _GOODBYE_SECONDS
        while self._agents and time.monotonic() < deadline:
            self._pump(lambda *__: None)
        self._selector.close()
        return not self._agents
