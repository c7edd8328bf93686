"""The record of a probe: every trial of one group of nodes, in the order in which they ran. Nothing leaves it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..contracts import RankResult, Work
from .outcomes import Outcome, outcome_of
from .trials import Purpose, Trial

# A dead fabric fails thousands of trials in the same way. Only each node's first few keep their logs.
_LOGS_FOR_A_NODE, _NODES_WITH_LOGS = 4, 500


@dataclass(frozen=True)
class Target:
    """A node, as its launcher knows it before anything runs there."""

    name: str
    # Nodes of different groups never meet in a trial.
    group: str = "all"
    hardware: str = ""
    gpus: int | None = None
    offers_rdma: bool = False
    # No scheduler knows whether its GPUs are in use, so the node itself is asked.
    unscheduled: bool = False
    # An earlier probe labelled or quarantined it.
    marked: bool = False
    # How many jobs its scheduler lets share one GPU.
    sharers: int = 1
    # By its labels: the switches above it, from the spine down, and its NVLink domain.
    switches: tuple[str, ...] = ()
    domain: str = ""
    # It changes with the kernel, the driver or a reboot.
    build: str = ""
    # The agent gets only some of its GPUs, or one MIG device.
    some_gpus_only: bool = False
    # The name of a fabric that our own pod may be unable to drive, and what to do if it does not.
    fabric: str = ""
    fabric_advice: str = ""

    @property
    def kind(self) -> tuple[str, str]:
        """Nodes of one kind can partner each other, and should be equally fast."""
        return self.group, self.hardware


class Round(NamedTuple):
    # When it began, in seconds since the probe did, and how long it took.
    started: float
    seconds: float
    # How many sets of nodes used the network at once.
    crowd: int
    outcomes: list[Outcome]


class Sample(NamedTuple):
    """The outcome of a trial between two members, which are nodes or the GPUs of one node."""

    # The two names, sorted.
    pair: tuple[str, str]
    speed: float
    round: int
    crowd: int
    purpose: Purpose
    outcome: Outcome

    def other(self, member: str) -> str:
        return self.pair[1] if self.pair[0] == member else self.pair[0]


def pair_of(one: str, other: str) -> tuple[str, str]:
    return (one, other) if one < other else (other, one)


def sample_of(one: str, other: str, outcome: Outcome, crowd: int) -> Sample:
    return Sample(pair_of(one, other), outcome.speed, outcome.round, crowd, outcome.trial.purpose, outcome)


def among(samples: Iterable[Sample], sets: Sequence[Sequence[str]]) -> list[list[Sample]]:
    """For each set of members, the samples that have both ends in it."""
    home = {member: index for index, members in enumerate(sets) for member in members}
    found: list[list[Sample]] = [[] for __ in sets]
    for sample in samples:
        one, other = sample.pair
        if one in home and home[one] == home.get(other):
            found[home[one]].append(sample)
    return found


def by_themselves(samples: Sequence[Sample]) -> list[Sample]:
    """For samples on a fabric of their own, such as an NVLink domain, which only they can have crowded."""
    crowds = Counter(sample.round for sample in samples)
    return [sample._replace(crowd=crowds[sample.round]) for sample in samples]


class Record:
    def __init__(self, targets: Iterable[Target]) -> None:
        self.targets = {target.name: target for target in targets}
        self.rounds: list[Round] = []
        # The nodes whose agent is gone. Their trials so far still count.
        self.lost: set[str] = set()
        # The rest are indexes of `rounds`. Trials on one node, by their kind and that node:
        self.on_node: dict[Work, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        # Trials of two nodes, by whether they met over NVLink, and by their rail. None is with all their GPUs.
        self._samples: dict[tuple[bool, int | None], list[Sample]] = defaultdict(list)
        # The tries of the last round, and the trials that narrow down why it fails.
        self.all_nodes: list[Outcome] = []
        self.narrowing: list[Outcome] = []
        self.failures: list[Outcome] = []
        self._logged: Counter[str] = Counter()

    def samples(self, nvlink: bool = False, rail: int | None = None) -> list[Sample]:
        return self._samples[nvlink, rail]

    def add_results(
        self, results: Sequence[tuple[Trial, Sequence[RankResult]]], started: float = 0, seconds: float = 0
    ) -> None:
        """Append a round that has just run."""
        outcomes = [outcome_of(trial, len(self.rounds), ranks) for trial, ranks in results]
        outcomes = [self._within_log_limit(outcome) if outcome.failure else outcome for outcome in outcomes]
        crowd = len({trial.nodes for trial, __ in results if len(trial.parts) > 1})
        self.add(Round(round(started, 2), round(seconds, 2), crowd, outcomes))

    def _within_log_limit(self, outcome: Outcome) -> Outcome:
        nodes = outcome.trial.nodes
        if len(self._logged) >= _NODES_WITH_LOGS or min(self._logged[node] for node in nodes[:2]) >= _LOGS_FOR_A_NODE:
            return outcome._replace(logs={})
        self._logged.update(nodes[:2])
        return outcome

    def add(self, round_: Round) -> None:
        self.rounds.append(round_)
        for outcome in round_.outcomes:
            trial = outcome.trial
            if outcome.failure:
                self.failures.append(outcome)
            if trial.kind == "full":
                self.all_nodes.append(outcome)
            elif len(trial.parts) == 1:
                self.on_node[trial.kind][trial.parts[0].node].append(outcome)
            elif len(trial.parts) == 2:
                one, other = trial.nodes
                self._samples[trial.nvlink, trial.rail].append(sample_of(one, other, outcome, round_.crowd))
            if trial.purpose is Purpose.NARROWING:
                self.narrowing.append(outcome)
