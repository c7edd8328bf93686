"""Groups of nodes that are fast among themselves, and slow with the rest even on a quiet fabric."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence

from . import crowding, switches
from .diagnosis import Diagnosis
from .islands import Islands, Pair
from .ledger import Ledger
from .trials import Outcome, Plan

# Among many slow pairs of nodes that are otherwise fast, only one this far under the others may be a bad link.
_OUTLIER = 0.6
_UNSTEADY = "speed-unsteady"


def set_apart(
    ledger: Ledger, peers: Sequence[str], outcomes: Sequence[Outcome], threshold: float
) -> Plan[tuple[list[str], list[Outcome]]]:
    """Blame such sides. Return the other nodes, and their measurements that are still to be judged."""
    measured = list(outcomes)

    def is_fast(outcome: Outcome) -> bool:
        return outcome.speed >= threshold

    def measure(pairs: list[Pair]) -> Plan[list[Outcome]]:
        first = yield from ledger.measure(pairs, "across groups")
        settled = yield from crowding.settle(ledger, first, is_fast)
        ledger.pairs += [again for again, before in zip(settled, first) if again is not before]
        measured.extend(outcome for outcome in settled if outcome.ok)
        return settled

    islands = Islands(peers, is_fast, measure, try_lone=False)
    islands.take(measured)
    if not islands.groups():
        return list(peers), measured
    yield from _uncrowd(ledger, islands, measured, is_fast)
    slow_sides: dict[str, Diagnosis] = {}
    tried_again: set[frozenset[str]] = set()
    while True:
        yield from islands.run()
        if (yield from _second_chance(ledger, islands, measured, is_fast, tried_again)):
            continue
        main, *sides = switches.by_size(islands.groups())
        for side in sides:
            if side[0] not in slow_sides:
                if not (diagnosis := (yield from _confirm(ledger, islands, main, side, measured, threshold))):
                    break
                slow_sides[side[0]] = diagnosis
        else:
            break
    blamed = []
    for side in sides:
        diagnosis = slow_sides[side[0]]
        if diagnosis.cause == _UNSTEADY:
            ledger.hint("switch", side, diagnosis.cause, diagnosis.evidence)
        else:
            blamed.append((side, diagnosis))
    switches.blame_sides(ledger, main, blamed)
    apart = {node for side, __ in blamed for node in side}
    left = [outcome for outcome in measured if apart.isdisjoint(outcome.trial.nodes)]
    return [node for node in peers if node not in apart], _without_crowded(left, islands, is_fast)


def _uncrowd(
    ledger: Ledger, islands: Islands, measured: list[Outcome], is_fast: Callable[[Outcome], bool]
) -> Plan[None]:
    """Measure again, in smaller batches, the slow pairs that lie between islands."""
    for __ in range(2):
        taken: set[str] = set()
        chosen = []
        for index, outcome in enumerate(measured):
            nodes = outcome.trial.nodes
            if not is_fast(outcome) and not islands.together(*nodes) and taken.isdisjoint(nodes):
                taken.update(nodes)
                chosen.append(index)
        settled = yield from crowding.settle(ledger, [measured[index] for index in chosen], is_fast)
        ledger.pairs += [again for index, again in zip(chosen, settled) if again is not measured[index]]
        recovered = [(index, again) for index, again in zip(chosen, settled) if is_fast(again)]
        if not recovered:
            return
        for index, again in recovered:
            measured[index] = again
        islands.take(again for __, again in recovered)


def _second_chance(
    ledger: Ledger,
    islands: Islands,
    measured: list[Outcome],
    is_fast: Callable[[Outcome], bool],
    tried: set[frozenset[str]],
) -> Plan[bool]:
    """One slow moment must not keep a node out of its side, where it would be taken for a slow node.

    So a pair that did far better than its ends did with others is measured alone. Return whether one was fast.
    """
    main = switches.by_size(islands.groups())[0][0]
    slowest: dict[str, float] = {}
    for outcome in measured:
        slowest.update({node: min(outcome.busbw, slowest.get(node, outcome.busbw)) for node in outcome.trial.nodes})
    for outcome in sorted(measured, key=lambda item: -item.busbw):
        one, other = outcome.trial.nodes
        joined = islands.together(one, other) or islands.together(one, main) or islands.together(other, main)
        promising = _OUTLIER * outcome.busbw > min(slowest[one], slowest[other])
        if promising and not joined and frozenset((one, other)) not in tried and len(tried) < crowding.FEW:
            tried.add(frozenset((one, other)))
            if is_fast(again := (yield from ledger.measure_pair(one, other, "measuring again, alone"))):
                measured.append(again)
                islands.take([again])
                return True
    return False


def _confirm(
    ledger: Ledger, islands: Islands, main: list[str], side: list[str], measured: list[Outcome], threshold: float
) -> Plan[Diagnosis | None]:
    """None where the side joined the others after all."""
    across = []
    for pair in ((main[-1], side[0]), (main[0], side[-1])):
        outcome = yield from ledger.measure_pair(*pair, "measuring again, alone")
        if outcome.speed >= threshold:
            measured.append(outcome)
            islands.take([outcome])
            return None
        across.append(outcome.speed)
    inside = next(item for item in measured if item.speed >= threshold and islands.together(main[0], *item.trial.nodes))
    one, other = inside.trial.nodes
    reference = yield from ledger.measure_pair(one, other, "measuring again, alone")
    if reference.speed < threshold:
        return Diagnosis(
            _UNSTEADY, "These nodes were slow with the others, but then a pair of the others was slow too."
        )
    return Diagnosis(
        "uplink-slow",
        f"Two pairs across reached {across[0]:.3g} and {across[1]:.3g} GB/s, each alone. A pair inside reached "
        f"{reference.busbw:.3g}.",
    )


def _without_crowded(outcomes: list[Outcome], islands: Islands, is_fast: Callable[[Outcome], bool]) -> list[Outcome]:
    """Looking into each of many equally slow pairs of fast nodes would take a round for each."""
    inside = sorted(
        (item for item in outcomes if not is_fast(item) and islands.together(*item.trial.nodes)),
        key=lambda item: item.busbw,
    )
    if len(inside) <= crowding.FEW:
        return outcomes
    usual = statistics.median(item.busbw for item in inside)
    crowded = {id(item) for place, item in enumerate(inside) if place >= crowding.FEW or item.busbw > _OUTLIER * usual}
    return [item for item in outcomes if id(item) not in crowded]
