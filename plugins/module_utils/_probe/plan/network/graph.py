"""Which members work with each other, by the samples between them.

The members are nodes, one rail of each node, or the GPUs of one node. Members that a chain of good samples joins form
a group, and a healthy fabric is one group. None of this needs to know the topology.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ...._base.text import natural
from ..record import Sample
from ..recurrence import streak
from ..trials import Purpose

Pair = tuple[str, str]
# A round counts as quiet while one slow pair for each this many members is at work.
_MEMBERS_FOR_A_QUIET_PAIR = 64


class Threshold(NamedTuple):
    # A sample is good if it reaches this speed.
    least: float
    # A slow trial must also be under this share of its controls' speed, unless it is under the floor.
    share: float = 1
    floor: float = 0


# Any trial that passes is good.
WORKS = Threshold(1e-9)


class PairGraph:
    """`samples` are in the order of their rounds, and all between `members`.

    Good samples before the round `since` join nothing, because something has broken after them. `joined` are taken to
    be one group without a chain between them, and `lost` can take part in no more trials. The `explained` links
    already have a finding, and are neither counted nor tried.
    """

    def __init__(
        self,
        members: Sequence[str],
        samples: Sequence[Sample],
        threshold: Threshold,
        lost: Collection[str] = (),
        since: int = 0,
        joined: Iterable[str] = (),
        explained: Collection[Pair] = (),
    ) -> None:
        samples = [sample for sample in samples if sample.pair not in explained] if explained else samples
        self.members, self.samples, self.threshold = members, samples, threshold
        self.lost, self.explained = lost, explained
        self.bad = [sample for sample in samples if sample.speed < threshold.least]
        self.quiet_pairs = max(1, len(members) // _MEMBERS_FOR_A_QUIET_PAIR)
        # A control is a pair that should work. Where two do not, the fabric has changed since the groups were found.
        controls = (sample for sample in self.bad if sample.purpose is Purpose.CONTROL and sample.round >= since)
        surprises = [sample.round for sample in controls if not self.is_unclear(sample)]
        self.has_changed = len(surprises) > 1
        self.since, self._joined = (surprises[1], []) if self.has_changed else (since, list(joined))

    def is_bad(self, sample: Sample) -> bool:
        return sample.speed < self.threshold.least

    @cached_property
    def _good_in_round(self) -> Counter[int]:
        return Counter([sample.round for sample in self.samples]) - Counter([sample.round for sample in self.bad])

    def rivals(self, sample: Sample) -> int:
        """How many pairs may have shared a bottleneck in its round. Those that were fast did not."""
        return sample.crowd - self._good_in_round[sample.round]

    def may_be_crowded(self, sample: Sample) -> bool:
        """Whether a bad sample would have been good with a whole bottleneck to itself."""
        return sample.speed * self.rivals(sample) >= self.threshold.least

    def is_unclear(self, sample: Sample) -> bool:
        """Whether it is bad, but in so full a round that this says nothing about its ends."""
        return self.is_bad(sample) and self.rivals(sample) > self.quiet_pairs and self.may_be_crowded(sample)

    @cached_property
    def place(self) -> dict[str, int]:
        return {member: index for index, member in enumerate(self.members)}

    @cached_property
    def history(self) -> dict[str, list[Sample]]:
        found: dict[str, list[Sample]] = {member: [] for member in self.members}
        for sample in self.samples:
            one, other = sample.pair
            found[one].append(sample)
            found[other].append(sample)
        return found

    def of_pair(self, pair: Pair) -> list[Sample]:
        return [sample for sample in self.history[pair[0]] if sample.pair == pair]

    def streak(self, member: str) -> list[Sample]:
        return streak(self.history[member], self.is_bad)

    @cached_property
    def groups(self) -> list[list[str]]:
        """Those of two or more, the largest first. Of two that are equal, the one with the first name."""
        home = self._components()
        relapsed = {member for member in {end for bad in self.bad for end in bad.pair} if self._relapsed(member, home)}
        members = defaultdict(list)
        for member in self.members:
            if member not in relapsed:
                members[home[member][0]].append(member)
        groups = [group for group in members.values() if len(group) > 1]
        sizes = Counter(map(len, groups))
        return sorted(
            groups, key=lambda group: (-len(group), min(map(natural, group)) if sizes[len(group)] > 1 else [])
        )

    def _components(self) -> dict[str, list[str]]:
        """For each member, all that good samples join it to. Those that are joined share one list."""
        home = {member: [member] for member in self.members}
        together = list(dict.fromkeys(self._joined))
        home.update((member, together) for member in together)
        least, since = self.threshold.least, self.since
        for one, other in [sample.pair for sample in self.samples if sample.speed >= least and sample.round >= since]:
            larger, smaller = home[one], home[other]
            if larger is not smaller:
                if len(larger) < len(smaller):
                    larger, smaller = smaller, larger
                larger += smaller
                for member in smaller:
                    home[member] = larger
        return home

    def _relapsed(self, member: str, home: dict[str, list[str]]) -> bool:
        """Whether it has been bad with two members of its own group since it last passed. It then leaves the group."""
        partners = {sample.other(member) for sample in self.streak(member) if not self.is_unclear(sample)}
        return sum(home[partner] is home[member] for partner in partners) > 1

    @cached_property
    def group_of(self) -> dict[str, int]:
        """Each member's index in `groups`. A lone member has none."""
        return {member: index for index, group in enumerate(self.groups) for member in group}

    @cached_property
    def lone(self) -> list[str]:
        return [member for member in self.members if member not in self.group_of]

    def is_inside_a_group(self, sample: Sample) -> bool:
        one, other = sample.pair
        return one in self.group_of and self.group_of[one] == self.group_of.get(other)

    def partners_tried(self, lone: str) -> dict[int | None, set[str]]:
        """Those with which a lone member has been bad since it last passed, by their group. None is other lone ones."""
        tried = defaultdict(set)
        for sample in self.streak(lone):
            partner = sample.other(lone)
            tried[self.group_of.get(partner)].add(partner)
        return tried

    @cached_property
    def between_groups(self) -> dict[frozenset[int], list[Sample]]:
        """The bad samples between each two groups."""
        found = defaultdict(list)
        for sample in self.bad:
            ends = frozenset([self.group_of[end] for end in sample.pair if end in self.group_of])
            if len(ends) == 2:
                found[ends].append(sample)
        return found
