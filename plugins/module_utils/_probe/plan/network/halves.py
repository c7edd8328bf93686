"""One round between two halves of the nodes, all at once. It loads the spine, and times each GPU with its NIC.

NCCL's all-reduce of two whole nodes is bound by NVLink, and hides a NIC at half speed. So in this round each GPU meets
only the same GPU of the other node.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from ...._base.cause import RAILS
from ...._base.data import grouped
from ...method import METHODS
from .. import recurrence
from ..assessment import Assessment, Bisection
from ..record import Sample, among
from ..trials import Purpose, Rounds, Trial
from . import pairings, thresholds
from .graph import Pair, PairGraph
from .layer import Layer, pair_trial
from .search import Search

# With fewer nodes, the earlier rounds have already tried every pair.
_FEWEST_FOR_GLOO = 4


class Halves:
    """`peers` are like nodes, and `passed` those of them that have passed all so far."""

    def __init__(self, assessment: Assessment, peers: list[str], passed: list[str]) -> None:
        self._assessment, self._peers, self.passed = assessment, peers, passed
        self._rails: Sequence[int | None] = assessment.rails(peers[0]) or [None]
        self._by_rail = [among(assessment.record.samples(rail=rail), [peers])[0] for rail in self._rails]
        self._on_gpus = assessment.policy.backend == "nccl"

    def _samples(self, purpose: Purpose) -> list[Sample]:
        return [sample for own in self._by_rail for sample in own if sample.purpose is purpose]

    @cached_property
    def totals(self) -> list[dict[Pair, float]]:
        """For each time that the round was run, each pair's speed on all rails together."""
        found = []
        for one_round in grouped(self._samples(Purpose.HALVES), lambda sample: sample.round):
            by_pair: dict[Pair, list[float]] = defaultdict(list)
            for sample in one_round:
                by_pair[sample.pair].append(sample.speed)
            found.append({pair: sum(speeds) for pair, speeds in by_pair.items() if all(speeds)})
        return found

    def _trials(self, pairs: Sequence[Pair], purpose: Purpose) -> list[Trial]:
        return [pair_trial(self._assessment, pair, purpose, rail) for pair in pairs for rail in self._rails]

    def rounds(self) -> Rounds:
        nodes, policy = self._assessment.with_agents(self.passed), self._assessment.policy
        if len(nodes) < 2 or not (self._on_gpus or len(nodes) >= _FEWEST_FOR_GLOO or policy.min_bisection):
            return
        if not self.totals:
            yield self._trials(pairings.halves(nodes), Purpose.HALVES)
            return
        usable = set(nodes)
        totals = {pair: total for pair, total in self.totals[0].items() if usable.issuperset(pair)}
        if not (self._on_gpus and totals):
            return
        best = max(totals, key=totals.__getitem__)
        if len(nodes) > 2 and not self._samples(Purpose.ALONE):
            # This shows what a pair reaches when nothing crowds it. A node left over takes the place of one end.
            measured = {node for sample in self._samples(Purpose.HALVES) for node in sample.pair}
            one, other, *__ = [*(node for node in nodes if node not in measured), *best]
            yield self._trials([(one, other)], Purpose.ALONE)
        elif self._whole_pairs_look_slow():
            yield [pair_trial(self._assessment, best, Purpose.ALONE, None)]

    def _whole_pairs_look_slow(self) -> bool:
        """The earlier pairs may all have crossed one slow uplink, and so looked alike. The rails then show more."""
        (whole,) = among(self._assessment.record.samples(), [self._peers])
        if len(self._peers) < 3 or any(sample.purpose is Purpose.ALONE for sample in whole):
            return False
        return thresholds.best_speed(whole) < (1 - METHODS["nccl"].margin) * self._speed_alone()

    def _speed_alone(self) -> float:
        if self._on_gpus:
            return sum(map(thresholds.best_speed, self._by_rail))
        # gloo is faster alone only because it has the CPUs to itself, so it is compared with the earlier full rounds.
        return statistics.median([sample.speed for sample in self._samples(Purpose.SURVEY)] or [0])

    @cached_property
    def _port_floor(self) -> float:
        return thresholds.port_floor(self._assessment, self._peers, self._by_rail[0])

    def rail_layers(self, nodes: list[str]) -> list[Layer]:
        """A search on each rail. The round leaves no chain of pairs, so the nodes that it passed count as one group."""
        assessment, layers = self._assessment, []
        if not assessment.rails(self._peers[0]) or len(nodes) < 2:
            return []
        floor = thresholds.enforced(assessment, self._port_floor)
        for rail, threshold in enumerate(thresholds.for_rails(assessment, nodes[0], self._by_rail, floor)):
            (samples,) = among(self._by_rail[rail], [nodes])
            first = (sample for sample in samples if sample.purpose in (Purpose.HALVES, Purpose.ALONE, Purpose.FEWER))
            passed = [node for sample in first if sample.speed >= threshold.least for node in sample.pair]
            graph = PairGraph(nodes, samples, threshold, assessment.record.lost, joined=passed)
            layers.append(Layer(Search(graph), rail, port_floor=self._port_floor))
        return layers

    def _short_of_floor(self) -> list[float]:
        floor = self._assessment.policy.min_bisection or 0
        return recurrence.streak([sum(totals.values()) for totals in self.totals], lambda total: total < floor)

    def rounds_for_the_floor(self, nodes: list[str]) -> Rounds:
        short, nodes = self._short_of_floor(), self._assessment.with_agents(nodes)
        if short and len(nodes) > 1 and recurrence.without_controls(len(short)).is_open:
            yield self._trials(pairings.halves(nodes), Purpose.HALVES)

    def judge_bisection(self, nodes: list[str]) -> None:
        """Only for the largest class of nodes."""
        assessment, totals = self._assessment, max(self.totals, key=lambda own: sum(own.values()), default={})
        if totals:
            oversubscription = max(1, self._speed_alone() / statistics.fmean(totals.values()))
            assessment.bisection = Bisection(sum(totals.values()), oversubscription)
        short = self._short_of_floor()
        if any(self.rounds_for_the_floor(nodes)):
            seen = (
                f"{max(short):.4g} GB/s crossed between the halves. The floor is {assessment.policy.min_bisection:g}."
            )
            assessment.lacks(Purpose.HALVES, nodes, seen)
        elif not recurrence.without_controls(len(short)).is_open:
            evidence = (
                f"At most {max(short):.4g} GB/s crossed between the halves, in {len(short)} tries. "
                f"The floor is {assessment.policy.min_bisection:.4g}."
            )
            assessment.conclude("suspect", "cluster", nodes, "below-floor", evidence)

    def note_rails(self, unsteady: Collection[str]) -> None:
        """A node's figure is its best, since a pair is as slow as its slower end."""
        assessment = self._assessment
        if self.totals and (len(self.passed) >= 4 or (self._on_gpus and self._port_floor)):
            assessment.prove_by_peers(RAILS, [node for node in self.passed if node not in unsteady])
        if not self._on_gpus:
            return
        figures: dict[str, list[float | None]] = defaultdict(lambda: [None] * len(self._rails))
        for rail, samples in enumerate(self._by_rail):
            for sample in samples:
                for node in sample.pair:
                    figures[node][rail] = max(figures[node][rail] or 0, sample.speed)
        for node, speeds in figures.items():
            assessment.figures.setdefault(node, {})[RAILS] = speeds
            for gpu in range(len(speeds)) if self._port_floor else []:
                assessment.floors[node, gpu] = {**assessment.floors.get((node, gpu), {}), RAILS: self._port_floor}
