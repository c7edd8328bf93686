"""Choosing partners for one round, in which each member can take part only once."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import islice

from ..record import pair_of
from .graph import PairGraph
from .pairings import outwards

_CANDIDATES = 6


class Partners:
    def __init__(self, graph: PairGraph) -> None:
        self._graph, self._taken = graph, set(graph.lost)

    @cached_property
    def _free(self) -> list[list[int]]:
        """For each group, the places of its members that are still free."""
        place = self._graph.place
        return [[place[member] for member in group if member not in self._graph.lost] for group in self._graph.groups]

    def is_free(self, member: str) -> bool:
        return member not in self._taken

    def take(self, *members: str) -> None:
        for member in members:
            self._taken.add(member)
            if member in self._graph.group_of:
                free = self._free[self._graph.group_of[member]]
                del free[bisect_left(free, self._graph.place[member])]

    def near(self, member: str, group: int, avoid: Collection[str], worse: Callable[[str], object]) -> str | None:
        """The least `worse` of the few free members of a group that are nearest, and so most likely on its switch."""
        free, members = self._free[group], self._graph.members
        around = (members[place] for place in outwards(free, bisect_left(free, self._graph.place[member])))
        others = (other for other in around if other != member and other not in avoid)
        candidates = islice(
            (other for other in others if pair_of(member, other) not in self._graph.explained), _CANDIDATES
        )
        return min(candidates, key=worse, default=None)  # type: ignore[arg-type]
