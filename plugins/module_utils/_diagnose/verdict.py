"""Whom the evidence points to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .job import Event, Rank


class Verdict(NamedTuple):
    event: Event
    # One of these is the culprit. With none, the job as a whole is.
    suspects: Sequence[Rank] = ()
    # False where the suspects are only the best places to look.
    proven: bool = True

    @property
    def rank(self) -> Rank | None:
        return self.suspects[0] if self.proven and len(self.suspects) == 1 else None

    @property
    def node(self) -> str | None:
        hosts = {rank.host for rank in self.suspects}
        return (hosts.pop() or None) if self.proven and len(hosts) == 1 else None


def ranges(ranks: Sequence[Rank], most: int = 12) -> str:
    """As in 0-2, 5."""
    runs: list[list[int]] = []
    for number in sorted(rank.number for rank in ranks if rank.number is not None):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def named(ranks: Sequence[Rank]) -> str:
    numbers = ranges(ranks)
    return f"rank{'' if numbers.isdigit() else 's'} {numbers}" if numbers else "other ranks"
