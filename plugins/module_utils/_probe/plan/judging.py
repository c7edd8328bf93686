"""Recording a check's figures, and judging them by its rule."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..method import METHODS
from .checks import Check, Rule, Source
from .comparison import odd_ones
from .ledger import Ledger
from .trials import Outcome, Plan, Trial, attempt, together


class Reading(NamedTuple):
    node: str
    # What in the node it is about, in words.
    part: str
    value: float | None
    # What measures it again, where something can.
    trial: Trial | None = None


def from_facts(ledger: Ledger, check: Check) -> list[Reading]:
    readings = []
    for node, facts in ledger.facts.items():
        values = check.read(facts) if check.read else []
        parts = [f"GPU {card['bus']}" for card in facts["cards"]] if check.source is Source.CARD_FACTS else ["It"]
        readings += [Reading(node, part, value) for part, value in zip(parts, values)]
    return readings


def from_outcomes(check: Check, outcomes: Sequence[Outcome]) -> list[Reading]:
    readings = []
    for outcome in outcomes:
        (part,) = outcome.trial.parts
        name = f"GPU {part.gpus[0]}" if check.source is Source.EACH_GPU else check.title
        readings.append(Reading(part.node, name, _value(check, outcome), outcome.trial))
    return readings


def _value(check: Check, outcome: Outcome) -> float | None:
    if not outcome.ok:
        return None
    return outcome.busbw if check.source is Source.INSIDE else outcome.ranks[0].get("figures", {}).get(check.name)


def judge(ledger: Ledger, check: Check, readings: Sequence[Reading]) -> Plan[None]:
    by_node: dict[str, list[Reading]] = {}
    for reading in readings:
        ledger.figures.setdefault(reading.node, {}).setdefault(check.name, []).append(reading.value)
        if reading.value is not None:
            by_node.setdefault(reading.node, []).append(reading)
    if ledger.policy.backend != "nccl":
        return
    if check.rule is Rule.NONE_ALLOWED:
        _none_allowed(ledger, check, by_node)
    elif check.rule is Rule.AS_MUCH_AS_PEERS:
        _as_much_as_peers(ledger, check, by_node)
    else:
        yield from _as_fast_as_peers(ledger, check, by_node)


def _none_allowed(ledger: Ledger, check: Check, by_node: dict[str, list[Reading]]) -> None:
    for node, readings in by_node.items():
        if None not in ledger.figures[node][check.name]:
            ledger.prove(check.name, [node])
        for reading in readings:
            if reading.value:
                ledger.conclude_unless_waived(
                    "faulty", check.scope, [node], check.cause, f"{reading.part} has {reading.value:g} {check.unit}."
                )


def _as_much_as_peers(ledger: Ledger, check: Check, by_node: dict[str, list[Reading]]) -> None:
    for peers in ledger.peer_groups(node for node in ledger.inspected if node in by_node):
        if len(peers) > 2:
            ledger.prove_by_peers(check.name, peers)
        least = {node: min(reading.value or 0 for reading in by_node[node]) for node in peers}
        for nodes, own, usual in odd_ones(least):
            if usual is not None and own < usual:
                evidence = f"It has {own:g} {check.unit}; most like nodes have {usual:g}."
                ledger.conclude_unless_waived("suspect", check.scope, nodes, check.cause, evidence)
            else:
                ledger.hint("node", nodes, "odd-one-out", f"It has {own:g} {check.unit}; like nodes differ.")


def _as_fast_as_peers(ledger: Ledger, check: Check, by_node: dict[str, list[Reading]]) -> Plan[None]:
    share, rechecks = 1 - METHODS["nccl"].margin, []

    def recheck(first: Reading, trial: Trial, usual: float) -> Plan[None]:
        again = _value(check, (yield from attempt(trial._replace(purpose="measuring again"))))
        if again is None or again < share * usual:
            second = "nothing" if again is None else f"{again:.4g}"
            evidence = (
                f"{first.part} reached {first.value:.4g} {check.unit}, then {second}; its peers reach {usual:.4g}."
            )
            ledger.conclude_unless_waived("faulty", check.scope, [first.node], check.cause, evidence)

    for peers in ledger.gpu_classes(
        (node for node in ledger.open_nodes() if node in by_node), same_count=check.source is Source.INSIDE
    ):
        readings = [reading for node in peers for reading in by_node[node]]
        if len(readings) > 2:
            ledger.prove_by_peers(check.name, peers)
            usual = statistics.median_high(reading.value or 0 for reading in readings)
            rechecks += [
                recheck(item, item.trial, usual)
                for item in readings
                if item.trial and (item.value or 0) < share * usual
            ]
    yield from together(rechecks)
