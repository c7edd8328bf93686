"""Judging what the cards say of themselves. It needs no work on them, so it holds with any backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ..contracts import Card
from . import judging, ports
from .checks import Check, Rule, Source, checks_from
from .expected import power_share
from .gpus import Gpu
from .ledger import Ledger
from .trials import Part, Plan, Trial

_CHECKS = checks_from(Source.CARD)
_SICKNESS = [check for check in _CHECKS if check.rule in (Rule.NONE_ALLOWED, Rule.NONE_NEW)]
_UNDER_LOAD = {check.name for check in _CHECKS if check.rule is Rule.RECORDED}


def _power_limited(gpu: Gpu, said: Mapping[str, float]) -> str | None:
    if power_share(gpu) > 0.98:
        return None
    return f"may draw {gpu.at_first('power_limit'):g} W of its usual {gpu.at_first('default_power_limit'):g}"


def _hot(gpu: Gpu, said: Mapping[str, float]) -> str | None:
    return "lowered its clocks to keep cool" if said.get("software_slowdown") else None


def _slow_link(gpu: Gpu, said: Mapping[str, float]) -> str | None:
    own, best = said.get("pcie_generation"), said.get("best_pcie_generation")
    return f"was at PCIe generation {own:g} of {best:g}" if own and best and own < best else None


HINTS: dict[str, Callable[[Gpu, Mapping[str, float]], str | None]] = {
    "power-limited": _power_limited,
    "gpu-hot": _hot,
    "pcie-generation": _slow_link,
}


def _each_card(ledger: Ledger, node: str) -> Iterator[tuple[Gpu, Card]]:
    """A card that is cut into partitions goes by its first."""
    seen = set()
    for gpu in ledger.gpus[node]:
        if gpu.card and gpu.card["bus"] not in seen:
            seen.add(gpu.card["bus"])
            yield gpu, gpu.card


def note(ledger: Ledger, node: str, cards: Sequence[Card], loaded: bool = False) -> None:
    """Take in one reading of some of a node's cards, and blame those that call themselves sick."""
    by_bus = {card["bus"]: card for card in cards}
    own = list(_each_card(ledger, node))
    for gpu, first in own:
        said = ledger.readings.setdefault((node, gpu.number), {})
        if card := by_bus.get(first["bus"]):
            _keep(said, card, loaded)
            for check in _SICKNESS:
                if card["state"].get(check.name) and (complaint := _complaint(check, gpu, card)):
                    ledger.blame_gpu("faulty", gpu, check.cause, f"{gpu} {complaint}.")
    by_gpu = [ledger.readings.get((node, gpu.number), {}) for gpu in ledger.gpus[node]]
    figures = ledger.figures.setdefault(node, {})
    for check in _CHECKS:
        figures[check.name] = [said.get(check.name) for said in by_gpu]
    of_cards = [ledger.readings[node, gpu.number] for gpu, __ in own]
    for check in _SICKNESS:
        if own and all(check.name in said for said in of_cards):
            ledger.prove(check.name, [node])


def _keep(said: dict[str, float], card: Card, loaded: bool) -> None:
    """The highest of each reading, since a link that rests may narrow. Of the sensors, the reading under load."""
    for name, value in card["state"].items():
        if value is None:
            continue
        if name not in _UNDER_LOAD:
            said[name] = max(value, said.get(name, value))
        elif loaded or name not in said:
            said[name] = value


def _complaint(check: Check, gpu: Gpu, card: Card) -> str | None:
    value, before = card["state"].get(check.name), gpu.at_first(check.name)
    remark = card["remarks"].get(check.name, "").rstrip(".")
    words = f"reports {check.unit}: {remark or format(value or 0, 'g')}"
    if check.rule is Rule.NONE_ALLOWED and value:
        return words
    if check.rule is Rule.NONE_NEW and value is not None and before is not None and value - before > check.allowance:
        return words if remark else f"{words}, up from {before:g} when the probe began"
    return None


def _readings(ledger: Ledger, check: Check, nodes: Sequence[str]) -> list[judging.Reading]:
    return [
        judging.Reading(node, gpu, ledger.readings.get((node, gpu.number), {}).get(check.name))
        for node in nodes
        for gpu in ledger.gpus[node]
    ]


def read_again(ledger: Ledger) -> Plan[None]:
    nodes = [
        node
        for node, facts in ledger.facts.items()
        if (facts["cards"] or facts["rdma_ports"]) and ledger.states.get(node) != "faulty"
    ]
    if not nodes:
        return
    silent = []
    for node, outcome in zip(
        nodes, (yield [Trial("cards", (Part(node, (0,)),), "cards and ports again") for node in nodes])
    ):
        cards = outcome.ranks[0].get("cards", [])
        note(ledger, node, cards)
        if ledger.policy.backend == "nccl":
            ports.note(ledger, node, outcome.ranks[0].get("ports", []))
        if any(card["bus"] not in {now["bus"] for now in cards} for __, card in _each_card(ledger, node)):
            silent.append(node)
    if silent:
        ledger.hint("node", silent, "cards-unread", "A card that answered when the probe began did not answer later.")


def compare(ledger: Ledger) -> None:
    for check in _CHECKS:
        if check.rule is Rule.AS_MUCH_AS_PEERS:
            judging.as_much_as_peers(ledger, check, _readings(ledger, check, ledger.inspected))


def give_hints(ledger: Ledger) -> None:
    """One for each cause, since a site that limits power does so on every card."""
    for cause, describe in HINTS.items():
        found = [
            (gpu, words)
            for node in ledger.facts
            for gpu, __ in _each_card(ledger, node)
            if (words := describe(gpu, ledger.readings.get((node, gpu.number), {})))
        ]
        if found:
            gpu, words = found[0]
            others = f" The same goes for {len(found) - 1} more." if len(found) > 1 else ""
            ledger.hint("gpu", {gpu.node for gpu, __ in found}, cause, f"On {gpu.node}, {gpu} {words}.{others}")
