"""Ways to pair members."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ..record import Sample, pair_of

T = TypeVar("T")


def neighbours(members: Sequence[T]) -> list[tuple[T, T]]:
    return list(zip(members[::2], members[1::2]))


def chain(members: Sequence[T]) -> list[list[tuple[T, T]]]:
    """Two rounds that join each member to the next, and so cross every uplink. An even number forms a ring."""
    return [neighbours(members), neighbours([*members[1:], members[0]]) if len(members) > 2 else []]


def halves(members: Sequence[T]) -> list[tuple[T, T]]:
    """The first half with the second. The chain joins even places to odd ones, so this joins even to even."""
    half = len(members) // 2
    far, turn = members[half : 2 * half], half % 2
    return list(zip(members, [*far[turn:], *far[:turn]]))


def round_robin(members: Sequence[T], first_turn: int = 0) -> Iterator[list[tuple[T, T]]]:
    """Every pair once, in n - 1 rounds, or n where n is odd."""
    last = len(members) + len(members) % 2 - 1
    for step in range(last):
        turn = (first_turn + step) % last
        places = [(turn, last), *(((turn + k) % last, (turn - k) % last) for k in range(1, (last + 1) // 2))]
        yield [(members[min(pair)], members[max(pair)]) for pair in places if max(pair) < len(members)]


def first_missing(rounds: Iterable[list[tuple[str, str]]], samples: Sequence[Sample]) -> list[tuple[str, str]]:
    """Of the first round that has not been measured in full, the pairs that are missing."""
    measured = {sample.pair for sample in samples}
    missing = ([pair for pair in pairs if pair_of(*pair) not in measured] for pairs in rounds)
    return next(filter(None, missing), [])


def disjoint(pairs: Iterable[tuple[T, T]]) -> list[tuple[T, T]]:
    """Each pair that has no member in common with an earlier one that was kept."""
    kept, taken = [], set[T]()
    for pair in pairs:
        if taken.isdisjoint(pair):
            kept.append(pair)
            taken.update(pair)
    return kept


def outwards(items: Sequence[T], position: int) -> Iterator[T]:
    """The items around `position`, nearest first."""
    for step in range(max(position, len(items) - position)):
        yield from (items[index] for index in (position + step, position - step - 1) if 0 <= index < len(items))
