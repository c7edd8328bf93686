"""The work on each GPU: what to run, and what its figures say."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.data import grouped
from ..contracts import Load
from . import bars, cards, digests, expected, judging
from .checks import Rule, Source, checks_from
from .judging import Fault
from .ledger import Ledger
from .trials import Outcome, Part, Plan, Trial, in_turns

# Seconds between one node's start and the next one's, and between the first and the last.
_STAGGER, _LONGEST_STAGGER = 0.02, 10


def sharers(ledger: Ledger, node: str) -> int:
    return max(ledger.targets[node].sharers, 1 + ledger.facts[node]["gpu_processes"])


def trials(ledger: Ledger, nodes: Sequence[str]) -> list[Trial]:
    if ledger.policy.backend != "nccl":
        return [
            Trial("compute", (Part(node, (rank,)),), "each GPU") for node in nodes for rank in ledger.part(node).gpus
        ]
    step, planned = min(_STAGGER, _LONGEST_STAGGER / len(nodes)), []
    for position, node in enumerate(nodes):
        for gpu in ledger.gpus[node]:
            if gpu.device:
                load = Load(
                    delay=round(position * step, 3),
                    seconds=ledger.policy.burn_seconds,
                    shared=sharers(ledger, node) > 1,
                    bus=gpu.device["bus"],
                )
                planned.append(Trial("compute", (Part(node, (gpu.number,)),), "each GPU", load))
    return planned


def hardware_used(ledger: Ledger, trial: Trial) -> object:
    """Equal for two trials that would slow each other, as those of agents that share a card do."""
    ((node, numbers),) = trial.parts
    devices = ledger.facts[node]["devices"]
    return devices[numbers[0]]["identity"] if devices else (node, numbers)


def judge(ledger: Ledger, outcomes: Sequence[Outcome]) -> Plan[None]:
    nodes = set(ledger.open_nodes())
    judged = [outcome for outcome in outcomes if outcome.ok and outcome.trial.nodes[0] in nodes]
    for outcome in outcomes:
        gpu = ledger.gpu_of(outcome.trial)
        ledger.floors[gpu.node, gpu.number] = expected.floors(gpu, sharers(ledger, gpu.node), ledger.policy.floors)
    doubts: list[bars.Doubt] = []
    classes = grouped(judged, lambda outcome: ledger.kind_of(ledger.gpu_of(outcome.trial)))
    for check in checks_from(Source.EACH_GPU):
        judging.record(ledger, check, [judging.reading_of(ledger, check, outcome) for outcome in outcomes])
        if check.rule is Rule.FAST_ENOUGH:
            for alike in classes:
                doubts += bars.doubts(ledger, check, [judging.reading_of(ledger, check, item) for item in alike])
        elif check.rule is Rule.NONE_ALLOWED:
            ledger.prove(check.name, (node for node in nodes if None not in ledger.figures[node][check.name]))
    dissents = list(digests.dissents(ledger, judged))

    again = yield from _measure_again(
        ledger, [*(doubt.reading.trial for doubt in doubts), *(item.trial for item in dissents)]
    )
    _note_cards(ledger, [*outcomes, *again.values()])
    faults = [fault for outcome in (*judged, *again.values()) for fault in _wrong_results(ledger, outcome)]
    for doubt in doubts:
        if doubt.reading.gpu and doubt.reading.trial:
            second = judging.reading_of(ledger, doubt.check, again[doubt.reading.trial.parts]).value
            if evidence := doubt.evidence(second):
                faults.append(Fault(doubt.reading.gpu, doubt.cause, evidence))
    for gpu, trial, usual, majority in dissents:
        digest = again[trial.parts].ranks[0].get("digest")
        recurred = "did not the second time" if digest and digest["value"] == usual else "did again"
        evidence = f"{gpu} got a product that differs from that of {majority} like GPUs, and {recurred}."
        faults.append(Fault(gpu, "data-corruption", evidence))
    judging.blame_gpus(ledger, faults, [ledger.gpu_of(outcome.trial) for outcome in judged])


def _measure_again(ledger: Ledger, doubted: Sequence[Trial | None]) -> Plan[dict[tuple[Part, ...], Outcome]]:
    """Each GPU once, whatever was doubted, and alone on its node: its neighbours may have been in its way."""
    unique = {trial.parts: trial._replace(purpose="measuring again") for trial in doubted if trial}
    # Agents on one machine have the same first GPU.
    outcomes = yield from in_turns(
        list(unique.values()), lambda trial: ledger.facts[trial.nodes[0]]["devices"][0]["identity"]
    )
    return dict(zip(unique, outcomes))


def _note_cards(ledger: Ledger, outcomes: Sequence[Outcome]) -> None:
    for own in grouped(outcomes, lambda outcome: outcome.trial.nodes):
        for turn in grouped(own, lambda outcome: outcome.trial.purpose):
            loaded = [card for outcome in turn for card in outcome.ranks[0].get("cards", [])]
            cards.note(ledger, own[0].trial.nodes[0], loaded, loaded=True)


def _wrong_results(ledger: Ledger, outcome: Outcome) -> list[Fault]:
    """One is enough: a wrong result that does not come back is what ruins a run."""
    gpu, figures = ledger.gpu_of(outcome.trial), outcome.ranks[0].get("figures", {})
    faults = [
        Fault(gpu, check.cause, f"{gpu} had {check.unit}: {figures[check.name]:g}.")
        for check in checks_from(Source.EACH_GPU)
        if check.rule is Rule.NONE_ALLOWED and figures.get(check.name)
    ]
    if outcome.failure == "wrong":
        faults.append(Fault(gpu, "data-corruption", f"{gpu} got a wrong product."))
    return faults
