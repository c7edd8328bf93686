"""The paths between a node's GPUs. The search among nodes finds a bad GPU or path too, with GPUs as its members."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from ...._base.text import listing
from ..assessment import Assessment, Blame
from ..expected import is_linked
from ..network import pairings
from ..network.doubts import Doubt, Shape
from ..network.graph import WORKS, PairGraph, Threshold
from ..network.search import Search, next_round
from ..outcomes import Outcome
from ..record import by_themselves, sample_of
from ..recurrence import Standing
from ..symptoms import Explanation, explain_failures
from ..trials import Part, Purpose, Trial
from . import node_faults

# The paths of one board are equal by design, but other pairs run beside each.
_PATH_SHARE = 0.7


def has_equal_paths(assessment: Assessment, node: str) -> bool:
    gpus = assessment.gpus[node]
    return assessment.policy.backend == "nccl" and len(gpus) > 3 and all(gpu.device and is_linked(gpu) for gpu in gpus)


class GpuPaths:
    """`outcomes` are of the node's pairs of GPUs. With `timed`, every path must be about as fast as the others."""

    def __init__(self, assessment: Assessment, node: str, outcomes: Sequence[Outcome], timed: bool) -> None:
        self._assessment, self._node = assessment, node
        members = [str(number) for number in range(assessment.rank_count(node))]
        ends = [map(str, outcome.trial.parts[0].gpus) for outcome in outcomes]
        samples = by_themselves([sample_of(one, other, item, 1) for (one, other), item in zip(ends, outcomes)])
        usual = statistics.median_high([item.speed for item in samples if item.purpose is Purpose.SURVEY] or [0])
        threshold = Threshold(_PATH_SHARE * usual, _PATH_SHARE) if timed and usual else WORKS
        lost = members if node in assessment.record.lost else []
        survey = [] if lost else pairings.round_robin(members) if timed else pairings.chain(members)
        self._search = Search(PairGraph(members, samples, threshold, lost), pairings.first_missing(survey, samples))

    def trials(self) -> list[Trial]:
        return [
            Trial("speed", (Part(self._node, tuple(sorted(map(int, question.pair)))),), question.purpose)
            for __, question in next_round([self._search])
        ]

    def confirmed(self) -> list[Doubt]:
        """The GPUs and the paths that are at fault."""
        return [
            doubt
            for doubt in self._search.doubts
            if doubt.standing is Standing.CONFIRMED and doubt.shape in (Shape.MEMBER, Shape.GROUP, Shape.LINK)
        ]

    def failure(self) -> Blame | None:
        failed = [doubt for doubt in self.confirmed() if doubt.is_failure]
        if not failed:
            return None
        outcomes = [sample.outcome for doubt in failed for sample in doubt.samples if not sample.speed]
        cause, evidence, fix = explain_failures(outcomes)
        numbers = sorted({int(member) for doubt in failed for member in doubt.members})
        gpus = node_faults.name_gpus(self._assessment, self._node, numbers, cause)
        evidence += f" That follows {gpus}, while other GPUs pass with each other."
        return Blame("faulty", "gpu", [self._node], Explanation(cause, evidence, fix))

    def blame_slow_paths(self) -> None:
        assessment, gpus = self._assessment, self._assessment.gpus[self._node]
        for doubt in (doubt for doubt in self.confirmed() if not doubt.is_failure):
            numbers = sorted(map(int, doubt.members))
            between = "The paths of" if doubt.shape is not Shape.LINK else "The path between"
            evidence = (
                f"{between} {listing(str(gpus[number]) for number in numbers)} reached at most "
                f"{max(sample.speed for sample in doubt.confirming):.4g} GB/s; others reach {doubt.control_speed:.4g}."
            )
            assessment.conclude("faulty", "gpu", [self._node], "slow-path", evidence)
            assessment.note_cause("slow-path", ((self._node, number) for number in numbers))

    def note_the_rest(self) -> None:
        assessment, slow = self._assessment, [sample for sample in self._search.graph.bad if sample.speed]
        if self._node in assessment.states:
            return
        if trials := self.trials():
            assessment.lacks(trials[0].purpose, [self._node])
        elif slow:
            one, other = slow[0].pair
            evidence = f"GPUs {one} and {other} reached {slow[0].speed:.4g} GB/s. Later trials did not confirm a fault."
            assessment.hint("gpu", [self._node], "speed-unsteady", evidence)
