"""Telling what is slow from what is only slow because everything runs at once."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence

from ..._base.data import grouped
from .ledger import Ledger
from .trials import Outcome, Plan, Trial

# A few slow trials are simply measured alone, one by one.
FEW = 8
_SAMPLES, _MOST_BATCHES = 3, 16
# A fabric that has shown no crowding counts as quiet while one pair for each this many nodes is at work.
_NODES_PER_QUIET_PAIR = 64


def quiet_width(ledger: Ledger, count: int) -> int:
    """How many of `count` doubtful pairs to look into at once. Even two can share an uplink, and slow each other."""
    return 1 if ledger.crowded or count <= 2 * FEW else max(1, len(ledger.targets) // _NODES_PER_QUIET_PAIR)


def settle(ledger: Ledger, outcomes: Sequence[Outcome], is_fast: Callable[[Outcome], bool]) -> Plan[list[Outcome]]:
    """A round's outcomes, with the slow ones measured again in smaller batches where that helps."""
    latest = list(outcomes)
    for __ in range(3):
        slow = [index for index, outcome in enumerate(latest) if outcome.ok and not is_fast(outcome)]
        # Trials on the same nodes stay together, since their GPUs may share a NIC.
        bundles = grouped(slow, lambda index: latest[index].trial.nodes)
        if len(bundles) <= FEW:
            break
        samples = [bundles[len(bundles) * (2 * step + 1) // (2 * _SAMPLES)] for step in range(_SAMPLES)]
        before = statistics.median(latest[index].busbw for index in slow)
        yield from _again(latest, samples)
        recovered = [latest[index].busbw for bundle in samples for index in bundle if is_fast(latest[index])]
        if not recovered:
            break
        ledger.crowded = True
        rest = [bundle for bundle in bundles if bundle not in samples]
        count = min(math.ceil(1.25 * max(recovered) / before), _MOST_BATCHES, len(rest))
        for batch in range(count):
            yield from _again(latest, rest[batch::count])
    return latest


def _again(latest: list[Outcome], bundles: Sequence[list[int]]) -> Plan[None]:
    indexes = [index for bundle in bundles for index in bundle]
    trials: list[Trial] = [latest[index].trial._replace(purpose="measuring again, fewer at once") for index in indexes]
    for index, outcome in zip(indexes, (yield trials)):
        latest[index] = outcome
