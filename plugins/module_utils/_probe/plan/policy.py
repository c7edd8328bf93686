"""The user's variables that decide what is tried and how it is judged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..contracts import Backend
from .expected import Overrides
from .history import Baseline


@dataclass(frozen=True)
class Policy:
    backend: Backend = "nccl"
    cpu_ranks: int = 1
    all_pairs: bool = False
    min_busbw: float | None = None
    min_pair_busbw: float | None = None
    min_bisection: float | None = None
    waived: frozenset[str] = frozenset()
    baseline: Baseline | None = None
    floors: Overrides = field(default_factory=dict)
    burn_seconds: float = 2
    # The user's own word on each node's switches.
    switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
