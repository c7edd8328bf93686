"""Judging what the cards say of themselves. It needs no work on them, so it holds with any backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...contracts import Card
from ..assessment import Assessment
from ..checks import Check, Rule, Source, checks_from
from ..expected import power_share
from ..gpus import Gpu
from ..outcomes import rounded
from ..trials import Part, Purpose, Rounds, Trial
from . import judging, ports

_CHECKS = checks_from(Source.CARD)
_SICKNESS = {check.name: check for check in _CHECKS if check.rule in (Rule.NONE_ALLOWED, Rule.NONE_NEW)}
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


def _each_card(assessment: Assessment, node: str) -> Iterator[tuple[Gpu, Card]]:
    """A card that is cut into partitions goes by its first."""
    seen = set()
    for gpu in assessment.gpus[node]:
        if gpu.card and gpu.card["bus"] not in seen:
            seen.add(gpu.card["bus"])
            yield gpu, gpu.card


def note(assessment: Assessment, node: str, cards: Sequence[Card], loaded: bool = False) -> None:
    """Take in readings of some of a node's cards, and blame those that call themselves sick."""
    by_bus = {card["bus"]: gpu for gpu, card in _each_card(assessment, node)}
    for card in cards:
        if gpu := by_bus.get(card["bus"]):
            said = assessment.readings.setdefault((node, gpu.number), {})
            # Most of what a card says is what it has said before.
            news = [
                (name, value) for name, value in card["state"].items() if said.get(name) != value and value is not None
            ]
            for name, value in news:
                # The highest of each reading counts, since a link that rests may narrow. Of a sensor, that under load.
                if name not in said or (loaded if name in _UNDER_LOAD else value > said[name]):
                    said[name] = value if isinstance(value, int) else rounded(value)
                if value and name in _SICKNESS and (complaint := _complaint(_SICKNESS[name], gpu, card)):
                    assessment.blame_gpu("faulty", gpu, _SICKNESS[name].cause, f"{gpu} {complaint}.")


def _prove_what_was_read(assessment: Assessment) -> None:
    for node in assessment.facts:
        readings = [assessment.readings.get((node, gpu.number), {}) for gpu, __ in _each_card(assessment, node)]
        for name in set(_SICKNESS).intersection(*readings) if readings else ():
            assessment.prove(name, [node])


def _complaint(check: Check, gpu: Gpu, card: Card) -> str | None:
    value, before = card["state"].get(check.name), gpu.at_first(check.name)
    remark = card["remarks"].get(check.name, "").rstrip(".")
    words = f"reports {check.unit}: {remark or format(value or 0, 'g')}"
    if check.rule is Rule.NONE_ALLOWED and value:
        return words
    if check.rule is Rule.NONE_NEW and value is not None and before is not None and value - before > check.allowance:
        return words if remark else f"{words}, up from {before:g} when the probe began"
    return None


def _readings(assessment: Assessment, check: Check, nodes: Sequence[str]) -> list[judging.Reading]:
    return [
        judging.Reading(node, gpu, assessment.readings.get((node, gpu.number), {}).get(check.name))
        for node in nodes
        for gpu in assessment.gpus[node]
    ]


def judge_before_load(assessment: Assessment) -> Rounds:
    """A cycle of a burn-in begins with this, so that a card that has fallen sick gets no more load."""
    yield from _read_again(assessment, Purpose.CARDS_BEFORE)


def judge_after_load(assessment: Assessment) -> Rounds:
    yield from _read_again(assessment, Purpose.CARDS_AFTER)
    _prove_what_was_read(assessment)
    _give_hints(assessment)


def _read_again(assessment: Assessment, purpose: Purpose) -> Rounds:
    recorded = assessment.record.on_node["cards"]
    read = {node: item for node in assessment.facts for item in recorded.get(node, ()) if item.trial.purpose is purpose}
    missing = [
        node
        for node in assessment.with_agents(assessment.facts)
        if (assessment.facts[node]["cards"] or assessment.facts[node]["rdma_ports"])
        and assessment.states.get(node) != "faulty"
        and node not in read
    ]
    if missing:
        yield [Trial("cards", (Part(node, (0,)),), purpose) for node in missing]
    assessment.lacks(purpose, missing)
    silent, bad_ports = [], []
    for node, outcome in read.items():
        cards = outcome.reading.get("cards", [])
        note(assessment, node, cards)
        if assessment.policy.backend == "nccl" and (
            bad := ports.note(assessment, node, outcome.reading.get("ports", []))
        ):
            bad_ports.append(bad)
        if {card["bus"] for __, card in _each_card(assessment, node)} - {card["bus"] for card in cards}:
            silent.append(node)
    ports.conclude(assessment, bad_ports)
    if silent:
        assessment.hint(
            "node", silent, "cards-unread", "A card that answered when the probe began did not answer later."
        )


def compare(assessment: Assessment) -> None:
    for check in _CHECKS:
        if check.rule is Rule.AS_MUCH_AS_PEERS:
            judging.as_much_as_peers(assessment, check, _readings(assessment, check, assessment.inspected))


def _give_hints(assessment: Assessment) -> None:
    """One for each cause, since a site that limits power does so on every card."""
    for cause, describe in HINTS.items():
        found = [
            (gpu, words)
            for node in assessment.facts
            for gpu, __ in _each_card(assessment, node)
            if (words := describe(gpu, assessment.readings.get((node, gpu.number), {})))
        ]
        if found:
            gpu, words = found[0]
            others = f" The same goes for {len(found) - 1} more." if len(found) > 1 else ""
            assessment.hint("gpu", {gpu.node for gpu, __ in found}, cause, f"On {gpu.node}, {gpu} {words}.{others}")
