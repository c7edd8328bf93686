"""The rounds inside each node: its facts, each GPU's arithmetic, and an all-reduce among its GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.data import grouped
from ..._base.findings import Scope
from ..._base.text import listing, plural
from . import cards, examination, judging, paths, ports
from .checks import Source, checks_from
from .comparison import compare
from .diagnosis import Diagnosis, diagnose, from_log
from .gpus import gpus_of
from .isolation import Isolation
from .judging import Reading
from .ledger import Ledger
from .trials import Outcome, Part, Plan, Trial, in_turns, neighbours, together


class Fault(NamedTuple):
    scope: Scope
    diagnosis: Diagnosis


def _blame(ledger: Ledger, tested: Sequence[str], faults: dict[str, Fault]) -> None:
    """A fault that every node of a kind shows is more likely the image's or a setting's than theirs."""
    for peers in ledger.peer_groups(tested):
        found = [faults[node] for node in peers if node in faults]
        shared = len(found) == len(peers) and len({fault.diagnosis.cause for fault in found}) == 1
        if shared and len(peers) > 1:
            ledger.conclude("suspect", "cluster", peers, *found[0].diagnosis)
            continue
        for node in filter(faults.__contains__, peers):
            certain = not shared or faults[node].scope == "gpu"
            ledger.conclude("faulty" if certain else "suspect", faults[node].scope, [node], *faults[node].diagnosis)


def inspect(ledger: Ledger) -> Plan[None]:
    nodes = ledger.open_nodes()
    faults = {}
    for node, outcome in zip(nodes, (yield [Trial("inspect", (Part(node, (0,)),), "node facts") for node in nodes])):
        if not outcome.ok:
            faults[node] = Fault("node", diagnose([outcome], otherwise="gpu-error"))
            continue
        facts = outcome.ranks[0]["facts"]
        if ledger.targets[node].unscheduled and facts["gpu_processes"]:
            ledger.busy[node] = f"busy: {facts['gpu_processes']} processes use its GPUs"
            continue
        ledger.facts[node], ledger.gpus[node] = facts, gpus_of(node, facts)
        cards.note(ledger, node, facts["cards"])
        if ledger.policy.backend == "nccl" and facts["nccl"] and (diagnosis := _gpus_lacking(ledger, node, outcome)):
            faults[node] = Fault("node", diagnosis)
    cpu_only = [node for node, facts in ledger.facts.items() if not facts["nccl"]]
    if cpu_only and ledger.policy.backend == "nccl":
        evidence = f"torch {ledger.facts[cpu_only[0]]['torch']} was built without NCCL or RCCL, so it can use no GPU."
        ledger.conclude("untested", "cluster", cpu_only, "cpu-only-torch", evidence)
    _blame(ledger, ledger.open_nodes(), faults)
    ledger.arrange()
    ledger.inspected = ledger.open_nodes()
    compare(ledger)
    for check in checks_from(Source.NODE_FACTS):
        readings = [Reading(node, None, check.read(facts)) for node, facts in ledger.facts.items() if check.read]
        judging.record(ledger, check, readings)
        if ledger.policy.backend == "nccl":
            judging.as_much_as_peers(ledger, check, readings)
    if ledger.policy.backend == "nccl":
        ports.compare(ledger)


def _gpus_lacking(ledger: Ledger, node: str, outcome: Outcome) -> Diagnosis | None:
    seen, expected = len(ledger.facts[node]["gpus"]), ledger.targets[node].gpus
    if seen >= (expected or 1):
        return None
    evidence = f"torch sees {plural(seen, 'GPU')}" + (f" of the {expected} that it was given." if expected else ".")
    return from_log([outcome], evidence) or Diagnosis("gpus-missing" if seen else "no-gpu-visible", evidence)


def _twice(trials: list[Trial], ledger: Ledger) -> Plan[list[list[Outcome]]]:
    """Each trial's outcomes.

    One that fails is run again, and then counts as failed only if it was wrong or fails again.
    """

    def run(some: list[Trial]) -> Plan[list[Outcome]]:
        return in_turns(some, lambda trial: examination.hardware_used(ledger, trial))

    histories = [[outcome] for outcome in (yield from run(trials))]
    if failed := [history for history in histories if history[0].failure in ("error", "hang")]:
        for history, outcome in zip(failed, (yield from run([history[0].trial for history in failed]))):
            if outcome.ok:
                ledger.hint("node", outcome.trial.nodes, "transient-failure", diagnose(history).evidence)
            history.append(outcome)
    return histories


def compute(ledger: Ledger) -> Plan[None]:
    nodes = ledger.open_nodes()
    outcomes = [history[-1] for history in (yield from _twice(examination.trials(ledger, nodes), ledger))]
    faults = {}
    for failures in grouped((outcome for outcome in outcomes if not outcome.ok), lambda outcome: outcome.trial.nodes):
        (node,) = failures[0].trial.nodes
        cause, evidence, fix = diagnose(failures, otherwise="gpu-error")
        if cause == "gpu-out-of-memory" and examination.sharers(ledger, node) > 1:
            ledger.busy[node] = "busy: other jobs have filled its GPUs' memory"
            continue
        some = len(failures) < len(ledger.part(node).gpus) or cause == "data-corruption"
        which = _named(ledger, node, [outcome.trial.parts[0].gpus[0] for outcome in failures], cause)
        faults[node] = Fault("gpu" if some else "node", Diagnosis(cause, f"{which}: {evidence}", fix))
    _blame(ledger, ledger.open_nodes(), faults)
    if ledger.policy.backend == "nccl":
        yield from examination.judge(ledger, outcomes)
    cards.compare(ledger)


def _named(ledger: Ledger, node: str, numbers: Sequence[int], cause: str) -> str:
    """Note the cause on these GPUs, and give their names. With gloo a rank has no GPU."""
    if ledger.policy.backend != "nccl":
        return listing(f"Rank {number}" for number in numbers)
    ledger.note_cause(cause, ((node, number) for number in numbers))
    return listing(str(ledger.gpus[node][number]) for number in numbers)


def interconnect(ledger: Ledger) -> Plan[None]:
    nodes = [node for node in ledger.open_nodes() if len(ledger.part(node).gpus) > 1]
    if not nodes:
        return
    histories = yield from _twice([ledger.trial("speed", [node], "inside each node") for node in nodes], ledger)
    faults: dict[str, Fault] = {}

    def localise(node: str, history: list[Outcome]) -> Plan[None]:
        def measure(pairs: list[tuple[int, int]], _purpose: str) -> Plan[list[Outcome]]:
            return (yield [Trial("speed", (Part(node, pair),), "pairs of GPUs") for pair in pairs])

        gpus = ledger.part(node).gpus
        isolation = Isolation(gpus, measure)
        yield from isolation.run([neighbours(gpus)] if len(gpus) > 2 else [])
        cause, evidence, fix = diagnose(history)
        if bad := isolation.bad():
            evidence += f" {_named(ledger, node, bad, cause)} fails beside GPUs that pass with each other."
        faults[node] = Fault("gpu" if bad else "node", Diagnosis(cause, evidence, fix))

    yield from together(localise(node, history) for node, history in zip(nodes, histories) if not history[-1].ok)
    _blame(ledger, nodes, faults)
    yield from paths.judge(ledger, [history[-1] for history in histories if history[-1].ok])
