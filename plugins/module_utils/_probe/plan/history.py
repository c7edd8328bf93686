"""The speeds of an earlier probe, to keep up with."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..contracts import Facts

# A node's CPU and GPUs. It is all that a report tells of a node's kind.
Kind = tuple[str, tuple[str, ...]]


def kind_of(facts: Facts) -> Kind:
    return facts["cpu"], tuple(sorted(facts["gpus"]))


def card_id(uuid: str, serial: str, bus: str) -> str:
    """What tells a card from the one that replaces it."""
    return uuid or serial or bus


@dataclass(frozen=True)
class Baseline:
    # Each healthy node's speed in a pair.
    speeds: dict[str, float]
    # The peak of each set of nodes that ran together.
    peaks: dict[frozenset[str], float]
    kinds: dict[str, Kind] = field(default_factory=dict)
    # By a node and one of its cards, the figures that the card used to reach.
    gpus: dict[tuple[str, str], dict[str, float]] = field(default_factory=dict)
    # A patrol's history speaks only for the nodes that it has met, and is not expected to hold the others.
    own_only: bool = False
    backend: str = ""

    def pair_speed(self, nodes: Sequence[str], facts: Mapping[str, Facts]) -> float | None:
        """What these equally fast nodes reached, or else what others of their kind did."""
        kind = kind_of(facts[nodes[0]])
        own = [self.speeds[node] for node in nodes if node in self.speeds and self.kinds.get(node, kind) == kind]
        if self.own_only:
            return statistics.median_low(own) if own else None
        speeds = own or [speed for node, speed in self.speeds.items() if self.kinds.get(node) == kind]
        return statistics.median(speeds) if speeds else None
