"""What a plan asks for and gets back.

A plan is a generator. It yields a round, which is a list of trials that share no GPU, and is sent their outcomes. It
does no I/O, so it depends on nothing but the outcomes so far, and runs as well on simulated nodes as on real ones.
"""

from __future__ import annotations

import statistics
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from ..._logs.transports import Transports
from ..contracts import STAGES, Load, RankResult, Stage, Work
from ..method import Bandwidths, bandwidths

T = TypeVar("T")


class Part(NamedTuple):
    """A node's share in a trial."""

    node: str
    gpus: tuple[int, ...]


class Trial(NamedTuple):
    kind: Work
    parts: tuple[Part, ...]
    purpose: str
    load: Load | None = None
    # Whether it may use NVLink between nodes.
    nvlink: bool = False

    @property
    def alone(self) -> bool:
        """Whether each rank works by itself."""
        return self.kind in ("inspect", "cards", "compute")

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.node for part in self.parts))


@dataclass
class Outcome:
    trial: Trial
    ranks: list[RankResult] = field(default_factory=list)

    @cached_property
    def failure(self) -> Literal["wrong", "error", "hang"] | None:
        if any(rank.get("wrong") for rank in self.ranks):
            return "wrong"
        statuses = {rank["status"] for rank in self.ranks}
        if "error" in statuses:
            return "error"
        return "hang" if "running" in statuses else None

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def stage(self) -> Stage:
        """The earliest stage that some rank did not get past."""
        return min(
            (rank["stage"] for rank in self.ranks if rank["status"] != "done"), key=STAGES.index, default=STAGES[-1]
        )

    @cached_property
    def _blocks(self) -> list[float]:
        """The slowest rank's time in each block of the last size."""
        return [max(times) for times in zip(*(rank["rows"][-1]["seconds"] for rank in self.ranks))]

    @cached_property
    def busbw(self) -> float:
        """By the median block, so that one stall decides nothing."""
        size = self.ranks[0]["rows"][-1]["bytes"]
        return bandwidths("all_reduce", size, statistics.median(self._blocks), len(self.ranks))["busbw"]

    @property
    def speed(self) -> float:
        """Zero if it failed."""
        return self.busbw if self.ok else 0

    @property
    def jitter(self) -> float:
        return spread(self._blocks)

    def table(self) -> dict[str, list[Bandwidths]]:
        """Each collective's sweep as nccl-tests gives it, with times averaged over iterations and ranks."""
        table: dict[str, list[Bandwidths]] = {}
        for rows in zip(*(rank["rows"] for rank in self.ranks)):
            name, seconds = rows[0]["collective"], statistics.fmean(t for row in rows for t in row["seconds"])
            table.setdefault(name, []).append(bandwidths(name, rows[0]["bytes"], seconds, len(rows)))
        return table

    def transports(self) -> Transports:
        return Transports.of(self.log().splitlines())

    def log(self, node: str | None = None) -> str:
        ranks = (rank for rank in self.ranks if node in (None, rank["node"]))
        return "\n".join(line for rank in ranks for line in (*rank.get("log", ()), rank.get("error", "")) if line)


Plan = Generator[list[Trial], list[Outcome], T]


def spread(values: Sequence[float]) -> float:
    """The median distance from the median, as a share of it."""
    middle = statistics.median(values)
    return statistics.median(abs(value - middle) for value in values) / middle


def attempt(trial: Trial) -> Plan[Outcome]:
    return (yield [trial])[0]


def together(plans: Iterable[Plan[Any]], width: int | None = None) -> Plan[None]:
    """Run plans side by side, `width` at most. One that needs a node that is taken waits for the next round."""
    waiting, active = iter(plans), deque[tuple[Plan[Any], list[Trial]]]()

    def advance(plan: Plan[Any], outcomes: Any) -> None:
        try:
            active.append((plan, plan.send(outcomes)))
        except StopIteration:
            return

    while True:
        while (width is None or len(active) < width) and (plan := next(waiting, None)):
            advance(plan, None)
        if not active:
            return
        taken: set[str] = set()
        chosen: list[tuple[Plan[Any], list[Trial]]] = []
        for __ in range(len(active)):
            plan, trials = active.popleft()
            nodes = {node for trial in trials for node in trial.nodes}
            if taken.isdisjoint(nodes):
                chosen.append((plan, trials))
                taken |= nodes
            else:
                active.append((plan, trials))
        outcomes = iter((yield [trial for __, trials in chosen for trial in trials]))
        for plan, trials in chosen:
            advance(plan, [next(outcomes) for __ in trials])


def in_turns(trials: Sequence[Trial], needs: Callable[[Trial], object]) -> Plan[list[Outcome]]:
    """Run the trials, no two at once that need the same thing. The outcomes are in the trials' order."""
    turns: dict[int, list[int]] = {}
    taken: Counter[object] = Counter()
    for position, trial in enumerate(trials):
        turns.setdefault(taken[needs(trial)], []).append(position)
        taken[needs(trial)] += 1
    outcomes: dict[int, Outcome] = {}
    for positions in turns.values():
        outcomes.update(zip(positions, (yield [trials[position] for position in positions])))
    return [outcomes[position] for position in range(len(trials))]


def round_robin(members: Sequence[T]) -> Iterator[list[tuple[T, T]]]:
    """Every pair once, in n - 1 rounds, or n where n is odd."""
    seats = len(members) + len(members) % 2
    for turn in range(seats - 1):
        places = [
            (turn, seats - 1),
            *(((turn + k) % (seats - 1), (turn - k) % (seats - 1)) for k in range(1, seats // 2)),
        ]
        yield [(members[min(pair)], members[max(pair)]) for pair in places if max(pair) < len(members)]


def neighbours(members: Sequence[T]) -> list[tuple[T, T]]:
    return list(zip(members[::2], members[1::2]))


def strangers(members: Iterable[T], have_met: Callable[[T, T], bool], latest_first: bool) -> list[tuple[T, T]]:
    """Pair each member with an earlier one that it has not met: the latest, or else the one that has waited longest."""
    waiting: list[T] = []
    pairs = []
    for member in members:
        choices = reversed(waiting) if latest_first else waiting
        partner = next((other for other in choices if not have_met(member, other)), None)
        if partner is None:
            waiting.append(member)
        else:
            waiting.remove(partner)
            pairs.append((partner, member))
    return pairs


def outwards(items: Sequence[T], position: int) -> Iterator[T]:
    """The items around `position`, nearest first."""
    for step in range(max(position, len(items) - position)):
        yield from (items[index] for index in (position + step, position - step - 1) if 0 <= index < len(items))
