"""Telling the bad NICs of several nodes from one bad switch on their rail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._base.data import grouped
from ..._base.text import listing
from .assessment import Assessment, Blame, State
from .leftovers import WRONG_RESULT
from .symptoms import Explanation

# Speeds this many times apart are different symptoms.
_UNLIKE = 2


class BadNics(NamedTuple):
    node: str
    # Which of the node's NICs: the numbers of their GPUs, or the names of their ports.
    which: tuple[int, ...] | tuple[str, ...]
    # What they reached. It is 0 where they failed.
    speed: float
    state: State
    explanation: Explanation


def rails_in_words(which: Sequence[int] | Sequence[str]) -> str:
    return (
        f"port {listing(map(str, which))}"
        if isinstance(which[0], str)
        else f"the rail of GPU {listing(map(str, which))}"
    )


def switch_in_words(assessment: Assessment, nodes: Sequence[str], others: Sequence[str] = ()) -> str:
    """A sentence that names the lowest switch which the labels show above all of `nodes` and none of `others`."""
    above = assessment.switches(nodes[0])
    for depth in range(len(above), 0, -1):
        below = [assessment.switches(node)[:depth] == above[:depth] for node in (*nodes, *others)]
        if all(below[: len(nodes)]) and not any(below[len(nodes) :]):
            return f" They are behind {above[depth - 1]}."
    return ""


def blames_for(assessment: Assessment, found: Sequence[BadNics]) -> Iterator[Blame]:
    for alike in _by_symptom(found):
        for together in _by_switch(assessment, alike):
            first, nodes = together[0], [item.node for item in together]
            if len(together) == 1:
                yield Blame(first.state, "nic", nodes, first.explanation)
                continue
            evidence = (
                f"{len(nodes)} nodes show the same fault on {rails_in_words(first.which)}."
                f"{switch_in_words(assessment, nodes)} On {first.node}: {first.explanation.evidence}"
            )
            cause = WRONG_RESULT if first.explanation.cause == WRONG_RESULT else "rail-switch"
            yield Blame("suspect", "switch", nodes, Explanation(cause, evidence))


def _by_symptom(found: Sequence[BadNics]) -> Iterator[list[BadNics]]:
    for same_index in grouped(found, lambda item: (item.which, item.explanation.cause == WRONG_RESULT)):
        alike: list[BadNics] = []
        for item in sorted(same_index, key=lambda item: item.speed):
            if alike and item.speed > _UNLIKE * alike[-1].speed:
                yield alike
                alike = []
            alike.append(item)
        yield alike


def _by_switch(assessment: Assessment, alike: list[BadNics]) -> Iterator[list[BadNics]]:
    """The NICs that one switch explains, and each other one alone. Without labels, all nodes are under one leaf."""
    depth = 0
    while len(alike) > 1:
        nodes_below = Counter(assessment.switches(node)[:depth] for node in assessment.facts)
        further_down = []
        for below in grouped(alike, lambda item, depth=depth: assessment.switches(item.node)[:depth]):  # type: ignore[misc]
            is_leaf = all(len(assessment.switches(item.node)) <= depth for item in below)
            half_of_its_nodes = 2 * len(below) >= nodes_below[assessment.switches(below[0].node)[:depth]]
            more_than_two = len(below) > 2
            if (more_than_two or half_of_its_nodes) if is_leaf else (more_than_two and half_of_its_nodes):
                yield below
            elif is_leaf:
                yield from ([item] for item in below)
            else:
                further_down += below
        alike, depth = further_down, depth + 1
    yield from ([item] for item in alike)
