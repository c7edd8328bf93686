"""Talking to the agents: greeting them, running a round, and noticing when one is gone."""

from __future__ import annotations

import contextlib
import selectors
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from . import wire
from .channel import Agent, Channel
from .contracts import Message, RankResult
from .jobs import Jobs
from .plan.trials import Trial

_GOODBYE_SECONDS = 5


class Session:
    def __init__(self, agents: Mapping[str, Agent], jobs: Jobs) -> None:
        self._agents, self._jobs = dict(agents), jobs
        self.lost: dict[str, str] = {}
        self._selector = selectors.DefaultSelector()
        self._names: dict[Channel, set[str]] = {}
        for name, agent in agents.items():
            self._names.setdefault(agent.channel, set()).add(name)
        for channel in self._names:
            self._selector.register(channel, selectors.EVENT_READ, (channel, wire.Decoder()))
        # The channels that have more to send, with the descriptor that is watched for each.
        self._blocked: dict[Channel, int] = {}
        self._pinged = float("-inf")
        self._numbers = iter(range(1, 1 << 62))

    def greet(self, patience: float) -> None:
        """Wait until each agent has imported torch and answers."""
        deadline = time.monotonic() + patience
        silent = set(self._agents)
        while silent and time.monotonic() < deadline:
            self._pump(lambda name, __: silent.discard(name))
            silent.difference_update(self.lost)
        self._lose(silent, f"The agent did not answer within {patience:g} s.")

    def run(self, trials: Sequence[Trial]) -> list[tuple[Trial, list[RankResult]]]:
        """The ranks' results. A trial that lost an agent proves nothing and is left out, unless a result was wrong."""
        self._open_stores(trials)
        running = {next(self._numbers): trial for trial in trials if self.lost.keys().isdisjoint(trial.nodes)}
        results: dict[int, list[RankResult]] = {number: [] for number in running}
        awaited = {number: set(trial.nodes) for number, trial in running.items()}
        hurried, cut_short = set(), set()

        def take(name: str, message: Message) -> None:
            if message["op"] == "result" and name in awaited.get(number := message["number"], ()):
                results[number] += message["ranks"]
                awaited[number].remove(name)
                if not awaited[number]:
                    del awaited[number]
                if number not in hurried and any(rank["status"] == "error" for rank in message["ranks"]):
                    hurried.add(number)
                    self._tell(running[number].nodes, {"op": "hurry", "number": number})

        try:
            for number, trial in running.items():
                for node, job in self._jobs.of(trial, self._agents):
                    self._tell([node], {"op": "run", "number": number, "job": job})
            while awaited:
                lost_before = len(self.lost)
                self._pump(take)
                if len(self.lost) > lost_before:
                    for number in [number for number, nodes in awaited.items() if not nodes.isdisjoint(self.lost)]:
                        cut_short.add(number)
                        del awaited[number]
        finally:
            self._tell({node for trial in trials for node in trial.nodes}, {"op": "clear"})
        for ranks in results.values():
            self._jobs.learn(ranks)
        return [
            (running[number], ranks)
            for number, ranks in results.items()
            if number not in cut_short or any(rank.get("wrong") for rank in ranks)
        ]

    def _open_stores(self, trials: Sequence[Trial]) -> None:
        """Have a socket listening for each GPU of each node that is about to meet others."""
        counts = {
            part.node: self._jobs.ranks_on(part.node)
            for trial in trials
            for part in trial.parts
            if not trial.alone and not self._agents[part.node].ports
        }
        for node, count in counts.items():
            self._tell([node], {"op": "listen", "count": count})

        def take(name: str, message: Message) -> None:
            if message["op"] == "ports":
                self._agents[name].ports = message["ports"]
                counts.pop(name, None)

        while counts.keys() - self.lost.keys():
            self._pump(take)

    def _pump(self, take: Callable[[str, Message], None]) -> None:
        ready = self._selector.select(0 if time.monotonic() - self._pinged > wire.HEARTBEAT_SECONDS else 0.5)
        for key, events in ready:
            channel, decoder = key.data
            if events & selectors.EVENT_WRITE:
                self._send(channel, b"")
                continue
            try:
                data = channel.receive()
            except OSError:
                data = None
            for name, message in decoder.feed(b"\n" if data is None else data):
                if name in self._names[channel]:
                    self._agents[name].heard = time.monotonic()
                    take(name, message)
            if data is None:
                self._selector.unregister(channel)
                self._lose(self._names.pop(channel), " ".join(["The agent ended.", *decoder.noise]))
        now = time.monotonic()
        if now - self._pinged > wire.HEARTBEAT_SECONDS:
            self._pinged = now
            silent = [name for name, agent in self._agents.items() if now - (agent.heard or now) > wire.SILENCE_SECONDS]
            self._lose(silent, f"The agent has not answered for {wire.SILENCE_SECONDS} s.")
            self._broadcast({"op": "ping"})

    def _lose(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            self.lost.setdefault(name, reason)

    def _tell(self, names: Iterable[str], message: Message) -> None:
        for name in names:
            if name not in self.lost:
                self._send(self._agents[name].channel, wire.encode(name, message))

    def _broadcast(self, message: Message) -> None:
        data = wire.encode(wire.EVERYONE, message)
        for channel, names in self._names.items():
            if any(name not in self.lost for name in names):
                self._send(channel, data)

    def _send(self, channel: Channel, data: bytes) -> None:
        # Reading shows that the channel has ended, along with the agent's last words.
        with contextlib.suppress(OSError):
            channel.send(data)
        if channel in self._blocked:
            self._selector.unregister(self._blocked.pop(channel))
        if (descriptor := channel.blocked_on()) is not None:
            self._blocked[channel] = descriptor
            self._selector.register(descriptor, selectors.EVENT_WRITE, (channel, None))

    def close(self) -> bool:
        """Send the agents home. Return whether all were seen to end."""
        self._broadcast({"op": "quit"})
        self._pinged = float("inf")
        deadline = time.monotonic() + _GOODBYE_SECONDS
        while self._names and time.monotonic() < deadline:
            self._pump(lambda *__: None)
        self._selector.close()
        return not self._names
