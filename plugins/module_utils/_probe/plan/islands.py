"""Explaining which pairs work by the fewest faults.

Nodes that a chain of good pairs joins form an island. A healthy fabric is one island, and any edge that is dead or slow
lies on that chain. A node that is an island by itself has a fault of its own. A larger island that cannot be joined to
the rest is behind one bad switch or uplink. None of this needs to know the topology.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from .trials import Outcome, Plan, strangers

Pair = tuple[str, str]
# How many of the largest islands every other is tried with, and how many of those before it.
_LARGEST, _NEAR = 8, 3
# Rounds in which lone nodes try each other without any success. This many try every pair of six.
_FRUITLESS = 5
_MOST_ROUNDS = 18


class Islands:
    """`try_lone` is whether a lone node must be tried with the only large island, which the caller may do itself."""

    def __init__(
        self,
        nodes: Sequence[str],
        is_good: Callable[[Outcome], bool],
        measure: Callable[[list[Pair]], Plan[list[Outcome]]],
        try_lone: bool,
    ) -> None:
        self._place = {node: index for index, node in enumerate(nodes)}
        self._is_good, self._measure, self._try_lone = is_good, measure, try_lone
        # Each node's island, which goes by one of its members.
        self._home = {node: node for node in nodes}
        self._members = {node: [node] for node in nodes}
        self._bad: list[Outcome] = []
        self._between: dict[frozenset[str], set[frozenset[str]]] = {}

    def take(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if not all(node in self._home for node in outcome.trial.nodes):
                continue
            if self._is_good(outcome):
                self._join(*outcome.trial.nodes)
            else:
                self._bad.append(outcome)
        self._between = defaultdict(set)
        for outcome in self._bad:
            self._between[frozenset(map(self._home.__getitem__, outcome.trial.nodes))].add(
                frozenset(outcome.trial.nodes)
            )

    def _join(self, *ends: str) -> None:
        smaller, larger = sorted(map(self._home.__getitem__, ends), key=lambda home: len(self._members[home]))
        if smaller != larger:
            self._home.update(dict.fromkeys(self._members[smaller], larger))
            self._members[larger] += self._members.pop(smaller)

    def run(self) -> Plan[None]:
        fruitless = 0
        for __ in range(_MOST_ROUNDS):
            pairs = self._across()
            taken = {node for pair in pairs for node in pair}
            lone = self._among([node for node in self.lone() if node not in taken]) if fruitless < _FRUITLESS else []
            if not pairs and not lone:
                return
            outcomes = yield from self._measure(pairs + lone)
            self.take(outcomes)
            if lone:
                fruitless = 0 if any(map(self._is_good, outcomes[len(pairs) :])) else fruitless + 1

    def groups(self) -> list[list[str]]:
        """The islands of two or more, in the nodes' order."""
        groups = [
            sorted(members, key=self._place.__getitem__) for members in self._members.values() if len(members) > 1
        ]
        return sorted(groups, key=lambda members: self._place[members[0]])

    def lone(self) -> list[str]:
        return [node for node in self._place if len(self._members[self._home[node]]) == 1]

    def together(self, *nodes: str) -> bool:
        return len({self._home[node] for node in nodes}) == 1

    def bad_across(self) -> dict[str, list[Outcome]]:
        """For each node, its bad pairs with other islands."""
        found: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in self._bad:
            if not self.together(*outcome.trial.nodes):
                for node in outcome.trial.nodes:
                    found[node].append(outcome)
        return found

    def _tries(self, one: str, other: str) -> set[frozenset[str]]:
        return self._between.get(frozenset((self._home[one], self._home[other])), set())

    def apart(self, one: str, other: str) -> bool:
        """Whether two nodes' islands have failed in two ways, so that no one bad link explains it."""
        return len(self._tries(one, other)) > 1

    def _across(self) -> list[Pair]:
        """Pairs that could join an island to one of two or more nodes."""
        groups = self.groups()
        largest = sorted(groups, key=len, reverse=True)[:_LARGEST]
        free = {self._home[members[0]]: list(members) for members in groups}
        pairs = []

        def meet(own: list[str], home: str, others: Iterable[list[str]]) -> Iterator[Pair]:
            """Islands that have nothing against each other go first."""
            for other in sorted(others, key=lambda members: len(self._tries(home, members[0]))):
                theirs = free[self._home[other[0]]]
                if own and theirs and not self.together(home, other[0]) and not self.apart(home, other[0]):
                    used = {node for pair in self._tries(home, other[0]) for node in pair}
                    mine = min(own, key=used.__contains__)
                    partner = min(theirs, key=lambda node: (node in used, abs(self._place[node] - self._place[mine])))
                    if frozenset((mine, partner)) not in self._tries(home, other[0]):
                        own.remove(mine)
                        theirs.remove(partner)
                        yield partner, mine

        for index, members in enumerate(groups):
            near = groups[max(0, index - _NEAR) : index][::-1]
            others = {other[0]: other for other in (*(o for o in largest if len(o) > len(members)), *near, *largest)}
            found = meet(free[self._home[members[0]]], members[0], others.values())
            # Two tries for a small island would leave it no node by which the next one can join it.
            pairs += list(islice(found, max(1, len(members) // 2)))
        if self._try_lone or len(groups) > 1:
            for node in self.lone():
                pairs += list(meet([node], node, largest))
        return pairs

    def _among(self, lone: Sequence[str]) -> list[Pair]:
        """Lone nodes with the nearest that they have not met. Those that have met fewest choose first."""
        members = set(lone)
        met = Counter(node for pair in self._between if pair <= members for node in pair)
        order = sorted(lone, key=met.__getitem__)
        return strangers(order, lambda one, other: bool(self._tries(one, other)), latest_first=True)
