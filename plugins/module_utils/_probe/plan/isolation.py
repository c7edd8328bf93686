"""Finding which members fail, by trying them in pairs. The members are nodes, or the GPUs of one node."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from .trials import Outcome, Plan, outwards, strangers

M = TypeVar("M")
# With no pair passing in this many rounds of new partners, the fault is one that all share.
_HOPELESS = 3


class Isolation(Generic[M]):
    """A member that passed once is good.

    One that failed beside two good members is bad, since two links cannot explain it.
    """

    def __init__(self, members: Sequence[M], measure: Callable[[list[tuple[M, M]], str], Plan[list[Outcome]]]) -> None:
        self._members, self._measure = members, measure
        self._place = {member: index for index, member in enumerate(members)}
        self.good: set[M] = set()
        self.failures: dict[M, dict[M, Outcome]] = defaultdict(dict)

    def run(self, first_rounds: Iterable[list[tuple[M, M]]]) -> Plan[None]:
        rounds = 0
        for pairs in filter(None, first_rounds):
            yield from self._try(pairs, "pairs")
            rounds += 1
        while (self.good or rounds < _HOPELESS) and (pairs := self._retries()):
            yield from self._try(pairs, "new partners")
            rounds += 1

    def against(self, member: M) -> list[Outcome]:
        """Its failures beside good partners."""
        return [outcome for partner, outcome in self.failures[member].items() if partner in self.good]

    def bad(self) -> list[M]:
        return [member for member in self._members if member not in self.good and len(self.against(member)) > 1]

    def undecided(self) -> list[M]:
        return [member for member in self._members if member not in self.good and len(self.against(member)) < 2]

    def _try(self, pairs: list[tuple[M, M]], purpose: str) -> Plan[None]:
        for (one, other), outcome in zip(pairs, (yield from self._measure(pairs, purpose))):
            if outcome.ok:
                self.good.update((one, other))
            else:
                self.failures[one][other] = self.failures[other][one] = outcome

    def _retries(self) -> list[tuple[M, M]]:
        # The nearest good partner probably shares a switch, so a broken uplink is not taken for a broken node.
        free = sorted(self._place[member] for member in self.good)
        pairs, alone = [], []
        # Those with nothing against them go first: they are the likeliest to become partners for the rest.
        for member in sorted(self.undecided(), key=lambda member: len(self.against(member))):
            around = outwards(free, bisect(free, self._place[member]))
            fresh = (place for place in around if self._members[place] not in self.failures[member])
            choices = [place for place, __ in zip(fresh, range(2))]
            if choices:
                place = min(choices, key=lambda place: abs(place - self._place[member]))
                del free[bisect(free, place) - 1]
                pairs.append((self._members[place], member))
            else:
                alone.append(member)
        return pairs + self._among(alone)

    def _among(self, members: list[M]) -> list[tuple[M, M]]:
        order = sorted(members, key=lambda member: len(self.failures[member]))
        return strangers(order, lambda one, other: other in self.failures[one], latest_first=False)
