"""The least that a measured figure may be: by its peers, its card's floor, and what it reached when cold or earlier."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .checks import Check
from .history import card_id
from .judging import Reading
from .ledger import Ledger

# A healthy card loses about a tenth between its first seconds and its working temperature.
_HOT_SHARE = 0.75


class Doubt(NamedTuple):
    """A figure that fell short once."""

    check: Check
    reading: Reading
    least: float
    cause: str
    # What it is held to, in words.
    against: str

    def evidence(self, again: float | None) -> str | None:
        """None where the second measurement clears it."""
        if again is not None and again >= self.least:
            return None
        second = "nothing" if again is None else f"{again:.4g}"
        return (
            f"{self.reading.gpu or self.check.title} reached {self.reading.value:.4g} {self.check.unit}, "
            f"then {second}; {self.against}."
        )


def doubts(ledger: Ledger, check: Check, alike: Sequence[Reading]) -> Iterator[Doubt]:
    """`alike` are the figures of what should be equally fast."""
    values = [reading.value for reading in alike if reading.value is not None]
    usual = statistics.median_high(values) if len(values) > 2 else 0
    if usual:
        ledger.prove_by_peers(check.name, list({reading.node for reading in alike if reading.value is not None}))
    for reading in alike:
        if reading.value is None:
            continue
        floor, cold, earlier = 0.0, None, 0.0
        if gpu := reading.gpu:
            floor = ledger.floors[gpu.node, gpu.number].get(check.name, 0)
            if ledger.policy.baseline and gpu.card:
                card = card_id(gpu.card["uuid"], gpu.card["serial"], gpu.card["bus"])
                earlier = ledger.policy.baseline.gpus.get((gpu.node, card), {}).get(check.name, 0)
            if check.name == "burn_tflops" and gpu.node in ledger.cold:
                cold = ledger.cold[gpu.node][gpu.number]
        bars = (
            (_HOT_SHARE * (cold or 0), "gpu-fades", "when cold it reached {:.4g}", cold),
            ((1 - check.allowance) * usual, check.cause, "its peers reach {:.4g}", usual),
            (floor, check.cause, "the floor for its kind is {:.4g}", floor),
            ((1 - check.allowance) * earlier, check.cause, "it used to reach {:.4g}", earlier),
        )
        for least, cause, words, figure in bars:
            if reading.value < least:
                yield Doubt(check, reading, least, cause, words.format(figure))
