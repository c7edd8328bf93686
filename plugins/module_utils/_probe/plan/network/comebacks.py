"""The members and links that no doubt has been confirmed against, but whose fault has come back again and again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .. import recurrence
from ..record import Sample
from ..recurrence import Control, Standing
from .controls import FRESH, controls_around, is_far_slower_than_controls, share_as_slow
from .doubts import Doubt, Shape
from .graph import PairGraph


def comebacks(graph: PairGraph, doubts: Sequence[Doubt]) -> Iterator[Doubt]:
    # A doubt explains its own trials, or may yet do so, unless it was given up without a finding.
    standing = [doubt for doubt in doubts if doubt.standing is not Standing.UNCONFIRMED or doubt.is_failure]
    accused = {member for doubt in standing if doubt.shape is not Shape.LINK for member in doubt.members}
    current = {id(sample) for doubt in standing if doubt.shape is Shape.LINK for sample in doubt.samples}
    counted: dict[str, list[Sample]] = defaultdict(list)
    for sample in graph.bad:
        if accused.isdisjoint(sample.pair) and id(sample) not in current:
            for member in sample.pair:
                if _is_a_comeback(graph, sample, member):
                    counted[member].append(sample)
    # A member's partners were bad only with it, so the member with the most is taken first.
    named: set[str] = set()
    for member in sorted(counted, key=lambda member: -len(counted[member])):
        own = [sample for sample in counted[member] if named.isdisjoint(sample.pair)]
        if len(own) >= recurrence.COMEBACKS and _is_more_than_noise(graph, member, own, accused | named):
            one_link = len({sample.pair for sample in own}) == 1
            members = own[0].pair if one_link else (member,)
            named.update(members)
            yield Doubt(Shape.LINK if one_link else Shape.MEMBER, members, own, Standing.CONFIRMED)


def _is_a_comeback(graph: PairGraph, sample: Sample, member: str) -> bool:
    """Slowness counts only between controls. A failure also counts where the member had passed just before."""
    if sample.speed and not graph.may_be_crowded(sample) and is_far_slower_than_controls(graph, sample, member):
        return True
    if not graph.is_inside_a_group(sample):
        return False
    if sample.purpose in FRESH and controls_around(graph, sample, [sample.other(member)])[0] is Control.PASSED:
        return True
    earlier = [item for item in graph.history[member] if item.round < sample.round]
    return not sample.speed and not (earlier and graph.is_bad(earlier[-1]))


def _is_more_than_noise(graph: PairGraph, member: str, own: Sequence[Sample], accused: set[str]) -> bool:
    """Where pairs without the member are often as slow, it must have been slow more often."""
    others = [item for item in graph.samples if member not in item.pair and accused.isdisjoint(item.pair)]
    slowest_first = sorted(sample.speed for sample in own)
    return any(
        count >= recurrence.confirmations_needed(share_as_slow(others, speed) if speed else 0)
        for count, speed in enumerate(slowest_first, 1)
    )
