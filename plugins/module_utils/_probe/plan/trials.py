"""A trial is one piece of work for some GPUs. A round is a list of trials that share no GPU, and run at once."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from ..contracts import Load, Work

_NODE = attrgetter("node")


class Purpose(Enum):
    """Why a trial is run. The record stores the name, and people see the value."""

    FACTS = "node facts"
    EACH_GPU = "each GPU"
    INSIDE = "inside each node"
    SURVEY = "pairs"
    HALVES = "across the halves"
    ALONE = "one pair alone"
    ALL_NODES = "sweep and DDP step"
    CARDS_BEFORE = "cards and ports"
    CARDS_AFTER = "cards and ports again"
    # These are run only after something has failed or was slow.
    FEWER = "measuring again, fewer at once"
    NEW_PARTNERS = "new partners"
    CONFIRM = "confirming a fault"
    CONTROL = "control"
    RETRY = "trying again"
    EACH_RAIL = "each rail"
    NARROWING = "narrowing down"


class Part(NamedTuple):
    """A node's share in a trial."""

    node: str
    gpus: tuple[int, ...]


class Trial(NamedTuple):
    kind: Work
    parts: tuple[Part, ...]
    purpose: Purpose
    load: Load | None = None
    # Whether it may use NVLink between nodes.
    nvlink: bool = False
    # Where two nodes meet with only one of their GPUs, that GPU's number.
    rail: int | None = None

    @property
    def alone(self) -> bool:
        """Whether each rank works by itself."""
        return self.kind in ("inspect", "cards", "compute")

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(map(_NODE, self.parts))

    @property
    def places(self) -> list[tuple[str, int]]:
        """The node and GPU of each rank."""
        return [(node, gpu) for node, gpus in self.parts for gpu in gpus]


# Rounds that the record still lacks, the most urgent first.
Rounds = Iterator[list[Trial]]
