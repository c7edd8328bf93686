"""When a fault that has shown counts as confirmed. GPUs, nodes, links, switches and the last round share these rules.

Real faults come and go, and so does the noise on a busy cluster. A fault is therefore tried afresh, and each fresh
trial is followed by a control: the same trial without the accused. A control that fails shows that the moment was bad
for everyone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TypeVar

T = TypeVar("T")
# The fresh trials that must show a fault again. Each control that fails calls for one more.
CONFIRMATIONS = 3
# Where other trials go badly too, it takes as many as noise alone gives only this rarely, up to a limit.
_BY_CHANCE, _MOST_CONFIRMATIONS = 0.001, 8
# How many fresh trials may fail to count before the fault is left unconfirmed.
_SPARE_TRIALS = 6
# How often in a row a fault must show where no control exists.
RECURRENCES = 3
# How often a fault that passes in between must come back to be a finding, and no longer a hint.
COMEBACKS = 3


class Control(Enum):
    """What the controls around one fresh trial say."""

    PASSED = auto()
    FAILED = auto()
    NOT_RUN_YET = auto()
    # The trial has no usable control, or may have been slow only because it was crowded.
    UNUSABLE = auto()


class Standing(Enum):
    NEEDS_TRIAL = auto()
    NEEDS_CONTROL = auto()
    CONFIRMED = auto()
    # It has not passed, but it cannot be confirmed either.
    UNCONFIRMED = auto()
    # An agent that is needed has been lost. What failed just before that may be part of the loss.
    CUT_SHORT = auto()

    @property
    def is_open(self) -> bool:
        return self in (Standing.NEEDS_TRIAL, Standing.NEEDS_CONTROL)


def confirmations_needed(noise: float) -> int:
    """`noise` is the share of other trials that went as badly for no known reason."""
    counts = range(CONFIRMATIONS, _MOST_CONFIRMATIONS)
    return next((count for count in counts if noise**count <= _BY_CHANCE), _MOST_CONFIRMATIONS)


def with_controls(fresh: Sequence[Control], noise: float = 0) -> Standing:
    """`fresh` has an entry for each fresh trial, all of which have shown the fault."""
    needed, score = confirmations_needed(noise), 0
    for control in fresh:
        score += {Control.PASSED: 1, Control.FAILED: -1}.get(control, 0)
        if score == needed:
            return Standing.CONFIRMED
    if fresh and fresh[-1] is Control.NOT_RUN_YET:
        return Standing.NEEDS_CONTROL
    return Standing.NEEDS_TRIAL if len(fresh) - score <= _SPARE_TRIALS else Standing.UNCONFIRMED


def without_controls(times_shown: int) -> Standing:
    return Standing.CONFIRMED if times_shown >= RECURRENCES else Standing.NEEDS_TRIAL


def streak(history: Sequence[T], is_bad: Callable[[T], bool]) -> list[T]:
    """The bad trials since the last good one. A single pass ends an accusation."""
    start = len(history)
    while start and is_bad(history[start - 1]):
        start -= 1
    return list(history[start:])
