"""The controls of a bad trial between two members: what its ends did with others just before and after."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..record import Sample
from ..recurrence import Control, streak
from ..trials import Purpose
from .graph import PairGraph

# A control that is itself slow still passes, if it is this many times as fast as the trial.
_FAR_FASTER = 4
# The trials that were run to see a fault again. One that does show it is followed by controls.
FRESH = (Purpose.CONFIRM, Purpose.RETRY)


def controlled_ends(graph: PairGraph, sample: Sample) -> list[str]:
    """The ends that work with others, and must go on doing so around this trial."""
    return [end for end in sample.pair if end in graph.group_of]


def trials_after(graph: PairGraph, end: str, sample: Sample) -> list[Sample]:
    return [later for later in graph.history[end] if later.round > sample.round]


def controls_around(graph: PairGraph, sample: Sample, ends: Sequence[str]) -> tuple[Control, float]:
    """The worst of these ends' controls, and their least speed."""
    if graph.is_unclear(sample):
        return Control.UNUSABLE, 0
    found = [control_of(graph, sample, end) for end in ends]
    results = {control for control, __ in found}
    worst_first = (Control.NOT_RUN_YET, Control.FAILED, Control.UNUSABLE, Control.PASSED)
    return next(control for control in worst_first if control in results), min(speed for __, speed in found)


def control_of(graph: PairGraph, sample: Sample, end: str) -> tuple[Control, float]:
    usable = [other for other in graph.history[end] if _passes(graph, other, sample) or not graph.is_unclear(other)]
    after = next((later for later in usable if later.round > sample.round), None)
    if after is None:
        return Control.UNUSABLE if end in graph.lost else Control.NOT_RUN_YET, 0
    if after.pair == sample.pair or not graph.is_inside_a_group(after):
        return Control.FAILED if after.purpose is Purpose.CONTROL else Control.UNUSABLE, 0
    if not _passes(graph, after, sample):
        return Control.FAILED, 0
    before = [
        item
        for item in usable
        if item.round < sample.round and item.pair != sample.pair and graph.is_inside_a_group(item)
    ]
    if before and not _passes(graph, before[-1], sample):
        return Control.UNUSABLE, 0
    return Control.PASSED, after.speed


def _passes(graph: PairGraph, control: Sample, trial: Sample) -> bool:
    """A control must be clearly faster than the trial, or both may lie within noise of the threshold."""
    threshold = graph.threshold
    if graph.is_bad(control):
        return control.speed > _FAR_FASTER * trial.speed
    return trial.speed < max(threshold.share * control.speed, threshold.floor)


def is_far_slower_than_controls(graph: PairGraph, sample: Sample, member: str) -> bool:
    """Whether the member's partner was many times as fast without it, both just before and just after.

    This needs no threshold and no groups, so it holds where the noise is too great for those to mean anything.
    """
    without = [item for item in graph.history[sample.other(member)] if member not in item.pair]
    before = [item for item in without if item.round < sample.round]
    after = without[len(before) :]
    return bool(after) and all(item.speed > _FAR_FASTER * sample.speed for item in (*before[-1:], after[0]))


def share_as_slow(samples: Sequence[Sample], speed: float) -> float:
    """The share of these samples that were not far faster than this speed."""
    return sum(sample.speed <= _FAR_FASTER * speed for sample in samples) / max(len(samples), 1)


class Noise:
    """How often pairs were bad for no reason: those inside a group that were good afterwards, and controls."""

    def __init__(self, graph: PairGraph) -> None:
        inside = [
            sample for sample in graph.bad if graph.is_inside_a_group(sample) and not graph.may_be_crowded(sample)
        ]
        pairs = {sample.pair for sample in inside if sample.purpose is not Purpose.CONTROL}
        lasting = {id(sample) for pair in pairs for sample in streak(graph.of_pair(pair), graph.is_bad)}
        self._bad = [sample for sample in inside if id(sample) not in lasting]
        self._good = len(graph.samples) - len(graph.bad)
        # Much noise breaks the groups up, and then only the controls show it.
        controls = [sample for sample in graph.samples if sample.purpose is Purpose.CONTROL]
        self._controls = len(controls)
        self._slow_controls = [
            sample
            for sample in controls
            if sample.speed and graph.is_bad(sample) and all(_has_passed(graph, end) for end in sample.pair)
        ]

    def beside(self, accused: Collection[str], speed: float) -> float:
        """The share of other members' trials that were about as bad as this speed."""
        bad = sum(
            sample.speed <= _FAR_FASTER * speed and sample.pair[0] not in accused and sample.pair[1] not in accused
            for sample in self._bad
        )
        slow = sum(sample.speed <= _FAR_FASTER * speed for sample in self._slow_controls)
        return max(bad / (bad + self._good) if bad else 0, slow / self._controls if slow else 0)


def _has_passed(graph: PairGraph, member: str) -> bool:
    return not all(map(graph.is_bad, graph.history[member]))
