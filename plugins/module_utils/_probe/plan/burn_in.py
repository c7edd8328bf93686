"""A burn-in: the rounds under load again and again, on the nodes that have passed all so far.

Each cycle has a record of its own. Only those that showed something are kept, so memory does not grow with time.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ..._base.cause import BURN_IN
from . import recurrence, rounds
from .assessment import Assessment, scope_for
from .node import cards
from .record import Record
from .rounds import Judge

_STAGES = (cards.judge_before_load, *rounds.UNDER_LOAD)
# Long enough to reach the working temperature, and well inside the time after which an agent ends a rank.
_LONGEST_BURN = 60
_MOST_HINTS = 200
# The trials of all kept cycles together. That is about three cycles of 4,096 nodes, or a thousand of 16.
_MOST_KEPT_TRIALS = 250_000


class Cycle(NamedTuple):
    record: Record
    is_complete: bool


class BurnIn:
    """For one group of nodes. `result` is the assessment of the probe before it, to which each cycle adds."""

    def __init__(self, result: Assessment, duration: float) -> None:
        self.result = result
        seconds = max(min(_LONGEST_BURN, duration / 4), result.policy.burn_seconds)
        self._policy = replace(result.policy, burn_seconds=seconds, all_pairs=False)
        self._cold = {node: own["burn_tflops"] for node, own in result.figures.items() if "burn_tflops" in own}
        self._cycles_with_a_failure: Counter[str] = Counter()
        self.kept: list[Cycle] = []
        # The nodes that failed in a cycle for which there was no more room.
        self.failed_unrecorded: list[str] = []
        self._kept_trials = 0

    def nodes(self) -> list[str]:
        return [node for node in self.result.targets if self.result.states.get(node) == "healthy"]

    def new_record(self) -> Record:
        return Record(self.result.targets[node] for node in self.nodes())

    def judge_of(self, record: Record) -> Judge:
        cycle, result = Assessment(record, self._policy), self.result
        # Under other variables, a node that once took part may have failed before this cycle.
        cycle.targets = {node: result.targets[node] for node in self.nodes() if node in record.targets}
        cycle.facts = {node: result.facts[node] for node in cycle.targets}
        cycle.gpus = {node: result.gpus[node] for node in cycle.targets}
        cycle.speed_class, cycle.inspected, cycle.cold = result.speed_class, list(cycle.targets), self._cold
        return Judge(cycle, _STAGES)

    def add(self, judge: Judge, is_complete: bool = True) -> Assessment:
        """Take in a cycle. What it has found stands, even if it was cut short."""
        result, record, cycle = self.result, judge.record, judge.explain()
        result.findings += cycle.findings
        result.problems += cycle.problems
        result.busy.update(cycle.busy)
        result.gpu_causes.update(cycle.gpu_causes)
        result.readings.update(cycle.readings)
        for node, figures in cycle.figures.items():
            result.figures[node].update({name: values for name, values in figures.items() if set(values) != {None}})
        if is_complete:
            result.undecided.update(cycle.undecided)
        # A node whose agent is gone has not lasted the burn-in.
        for node in cycle.targets.keys() & {*record.lost, *cycle.busy, *result.undecided}:
            del result.states[node]
        result.states.update(cycle.states)
        is_news = self._add_hints(cycle)
        if is_complete:
            result.prove(BURN_IN, self.nodes())
        if cycle.findings or is_news or record.lost:
            self._keep(Cycle(record, is_complete), cycle)
        return cycle

    def _add_hints(self, cycle: Assessment) -> bool:
        """A failure that keeps coming back, cycle after cycle, becomes a finding. Return whether anything was added."""
        result = self.result
        failures = [hint for hint in cycle.hints if hint.cause == "transient-failure"]
        self._cycles_with_a_failure.update({node for hint in failures for node in hint.nodes})
        if again := [node for node in self.nodes() if self._cycles_with_a_failure[node] >= recurrence.COMEBACKS]:
            evidence = (
                f"Trials failed in {recurrence.COMEBACKS} cycles of the burn-in. In the last: {failures[0].evidence}"
            )
            result.conclude("suspect", scope_for(again), again, "intermittent-failure", evidence)
        known = {(hint.cause, hint.nodes) for hint in result.hints}
        new = [hint for hint in cycle.hints if (hint.cause, hint.nodes) not in known]
        new = new[: max(0, _MOST_HINTS - len(result.hints))]
        result.hints += new
        return bool(new or failures)

    def _keep(self, kept: Cycle, cycle: Assessment) -> None:
        trials = sum(len(round_.outcomes) for round_ in kept.record.rounds)
        # Hints may use only half of the room, so that they leave some for findings.
        if self._kept_trials + trials <= (_MOST_KEPT_TRIALS if cycle.findings else _MOST_KEPT_TRIALS // 2):
            self.kept.append(kept)
            self._kept_trials += trials
        else:
            passing = set(self.nodes())
            self.failed_unrecorded += [node for node in cycle.targets if node not in passing]
