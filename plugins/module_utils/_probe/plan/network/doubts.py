"""What is wrong in a graph of pairs, by the fewest faults, and how far each of those is confirmed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from .. import recurrence
from ..record import Sample
from ..recurrence import Control, Standing
from ..trials import Purpose
from .controls import FRESH, Noise, controlled_ends, controls_around
from .graph import Pair, PairGraph

# So many are a few. More members than this that fail, and a majority, are one fault of the fabric.
FEW = 8
# Of many pairs that may only have been crowded, this many are followed up, and those this far under their median.
_SPOT_CHECKS, _OUTLIER = 3, 0.6


class Shape(Enum):
    # One member is bad with every group.
    MEMBER = auto()
    # A group works inside, and is bad with the largest. Several that outweigh the largest are one doubt.
    GROUP = auto()
    # Two members of one group are bad with each other.
    LINK = auto()
    # Most members are in no group.
    MOST = auto()
    # No pair is good.
    ALL = auto()


class Doubt(NamedTuple):
    shape: Shape
    members: Sequence[str]
    # The bad samples that accuse them.
    samples: list[Sample]
    standing: Standing
    # The fresh trials whose controls passed, and the least speed of those controls.
    confirming: Sequence[Sample] = ()
    control_speed: float = 0

    @property
    def is_failure(self) -> bool:
        """Whether it is about trials that failed, and not about slow ones."""
        return _mostly_failed(self.samples)


def _mostly_failed(samples: Sequence[Sample]) -> bool:
    return 2 * sum(not sample.speed for sample in samples) > len(samples)


def doubts_in(graph: PairGraph) -> Iterator[Doubt]:
    if not graph.groups:
        if len(graph.members) > 1:
            yield _nothing_passes(graph)
        return
    noise = Noise(graph)
    against = {
        member: [sample for sample in graph.streak(member) if sample.other(member) in graph.group_of]
        for member in graph.lone
    }
    every = sorted((sample for own in against.values() for sample in own), key=lambda sample: sample.round)
    if 2 * len(against) > len(graph.members) and (len(against) > FEW or not _mostly_failed(every)):
        yield _judged(graph, noise, Shape.MOST, graph.lone, every)
    else:
        yield from (_judged(graph, noise, Shape.MEMBER, [member], own) for member, own in against.items())
    yield from _smaller_groups(graph, noise)
    for pair in links_to_follow(graph):
        if samples := recurrence.streak(graph.of_pair(pair), graph.is_bad):
            yield _judged(graph, noise, Shape.LINK, pair, samples)


def _nothing_passes(graph: PairGraph) -> Doubt:
    last_good = max((sample.round for sample in graph.samples if not graph.is_bad(sample)), default=-1)
    samples = [sample for sample in graph.bad if sample.round >= last_good]
    # Fresh trials from before the last survey or control were run for another doubt.
    fresh = recurrence.streak(samples, lambda sample: sample.purpose not in (Purpose.SURVEY, Purpose.CONTROL))
    return Doubt(Shape.ALL, graph.members, samples, _without_controls(graph, fresh))


def _smaller_groups(graph: PairGraph, noise: Noise) -> Iterator[Doubt]:
    smaller = list(range(1, len(graph.groups)))
    one_fault = sum(len(graph.groups[index]) for index in smaller) >= len(graph.groups[0])
    for indexes in [smaller] if one_fault else [[index] for index in smaller]:
        samples = [sample for index in indexes for sample in graph.between_groups.get(frozenset((0, index)), ())]
        members = [member for index in indexes for member in graph.groups[index]]
        yield _judged(graph, noise, Shape.GROUP, members, sorted(samples, key=lambda sample: sample.round))


def links_to_follow(graph: PairGraph) -> list[Pair]:
    """The pairs inside a group that have been bad. Of those that may only have been crowded, the slowest few.

    A slow control is left out. It was slow in the same moment as another trial, and would call for controls of its own.
    """
    inside = [
        sample
        for sample in graph.bad
        if graph.is_inside_a_group(sample) and not (sample.purpose is Purpose.CONTROL and sample.speed)
    ]
    clear = [sample.pair for sample in inside if not graph.is_unclear(sample)]
    unclear = sorted(filter(graph.is_unclear, inside), key=lambda sample: sample.speed)
    outliers = [sample for sample in unclear[:FEW] if sample.speed < _OUTLIER * unclear[len(unclear) // 2].speed]
    slowest = list(dict.fromkeys(sample.pair for sample in unclear))[: max(_SPOT_CHECKS, len(outliers))]
    return list(dict.fromkeys([*clear, *slowest]))


def _judged(graph: PairGraph, noise: Noise, shape: Shape, members: Sequence[str], samples: list[Sample]) -> Doubt:
    if shape is Shape.LINK and not _has_a_third(graph, members):
        return Doubt(shape, members, samples, _without_controls(graph, samples))
    fresh = [sample for sample in samples if sample.purpose in FRESH]
    controls: list[Control] = []
    confirming: list[Sample] = []
    control_speeds = []
    for sample in fresh:
        control, speed = controls_around(graph, sample, controlled_ends(graph, sample))
        is_used_up = shape is Shape.MEMBER and needs_another_partner(confirming) and sample.pair == confirming[0].pair
        controls.append(Control.UNUSABLE if is_used_up and control is Control.PASSED else control)
        if controls[-1] is Control.PASSED:
            confirming.append(sample)
            control_speeds.append(speed)
    noise_share = noise.beside(set(members), max(sample.speed for sample in fresh)) if fresh else 0
    standing = recurrence.with_controls(controls, noise_share)
    return Doubt(shape, members, samples, standing, confirming, min(control_speeds, default=0))


def needs_another_partner(confirming: Sequence[Sample]) -> bool:
    """One partner cannot confirm a member's fault by itself, since the fault may be that partner's and come and go."""
    return len(confirming) >= recurrence.CONFIRMATIONS - 1 and len({sample.pair for sample in confirming}) == 1


def _has_a_third(graph: PairGraph, pair: Sequence[str]) -> bool:
    return len(graph.groups[graph.group_of[pair[0]]]) > 2


def _without_controls(graph: PairGraph, samples: Sequence[Sample]) -> Standing:
    """Slowness with no control may be that of the moment, so it is confirmed only under a floor."""
    fresh = [sample for sample in samples if sample.purpose is Purpose.CONFIRM and not graph.is_unclear(sample)]
    standing = recurrence.without_controls(len(fresh) + 1)
    proves_it = all(not sample.speed or sample.speed < graph.threshold.floor for sample in fresh)
    return Standing.UNCONFIRMED if standing is Standing.CONFIRMED and not proves_it else standing
