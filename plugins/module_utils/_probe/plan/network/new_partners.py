"""Pairs that could join what is apart: groups with groups, lone members with groups, and lone members with each other.

All run at once, since a good answer counts however crowded its round was.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ..record import pair_of
from ..trials import Purpose
from .graph import Pair, PairGraph
from .partners import Partners

# Two tries with different ends, so that no one bad link explains them.
TRIES = 2
# How many of the largest groups everything is tried with, and how many groups before its own place.
_LARGEST, _NEAR = 8, 3
# How many other lone members each one meets. This tries every pair of six.
_LONE_PARTNERS = 5
_MOST_ROUNDS = 12


def new_partners(graph: PairGraph) -> list[Pair]:
    rounds = {item.round for item in graph.bad if item.purpose is Purpose.NEW_PARTNERS and item.round >= graph.since}
    if len(rounds) >= _MOST_ROUNDS:
        return []
    partners = Partners(graph)
    joins = list(_between_groups(graph, partners))
    return [*joins, *_lone_with_groups(graph, partners, groups_may_join=bool(joins)), *_among_lone(graph, partners)]


def _between_groups(graph: PairGraph, partners: Partners) -> Iterator[Pair]:
    def tried(one: int, other: int) -> set[Pair]:
        return {sample.pair for sample in graph.between_groups.get(frozenset((one, other)), ())}

    def meetings(own: int, others: list[int]) -> Iterator[Pair]:
        """Groups that have nothing against each other go first."""
        for other in sorted(others, key=lambda other: len(tried(own, other))):
            pairs, first = tried(own, other), graph.groups[other][0]
            used = {end for pair in pairs for end in pair}
            member = partners.near(first, own, (), used.__contains__) if len(pairs) < TRIES else None
            partner = member and partners.near(member, other, (), used.__contains__)
            if member and partner and pair_of(member, partner) not in pairs:
                partners.take(member, partner)
                yield partner, member

    in_order = sorted(range(len(graph.groups)), key=lambda index: graph.place[graph.groups[index][0]])
    for position, own in enumerate(in_order):
        near = in_order[max(0, position - _NEAR) : position][::-1]
        others = list(dict.fromkeys([*near, *range(min(own, _LARGEST))]))
        # Half of a group's members stay free, so that the next group can join it.
        yield from islice(meetings(own, others), len(graph.groups[own]) // 2)


def _lone_with_groups(graph: PairGraph, partners: Partners, groups_may_join: bool) -> Iterator[Pair]:
    tried = {member: graph.partners_tried(member) for member in graph.lone if partners.is_free(member)}
    tries = {member: sum(len(met) for group, met in own.items() if group is not None) for member, own in tried.items()}
    # Those with the least against them go first: they are the likeliest to become partners for the rest.
    for member in sorted(tried, key=tries.__getitem__):
        if groups_may_join and tries[member] >= TRIES:
            break
        for group in sorted(range(len(graph.groups[:_LARGEST])), key=lambda group: len(tried[member][group])):
            met = tried[member][group]
            if len(met) < TRIES and (partner := partners.near(member, group, met, lambda __: 0)):
                partners.take(member, partner)
                yield partner, member
                break


def _among_lone(graph: PairGraph, partners: Partners) -> Iterator[Pair]:
    """Each with the nearest that it has not met. Those that have met fewest choose first."""
    lone = {member for member in graph.lone if member not in graph.lost}
    met = {
        member: [sample.other(member) for sample in graph.streak(member) if sample.other(member) in lone]
        for member in graph.lone
        if partners.is_free(member)
    }
    # Two members can only meet each other, and one hiccup must not hide that they work together.
    meetings = TRIES if len(lone) == 2 and graph.groups else 1
    waiting: list[str] = []
    for member in sorted(met, key=lambda member: len(met[member])):
        if len(set(met[member])) >= _LONE_PARTNERS:
            continue
        strangers = (other for other in reversed(waiting) if met[member].count(other) < meetings)
        partner = next((other for other in strangers if pair_of(member, other) not in graph.explained), None)
        if partner is None:
            waiting.append(member)
        else:
            waiting.remove(partner)
            yield partner, member
