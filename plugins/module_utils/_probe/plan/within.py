"""The rounds inside each node: its facts, each GPU's arithmetic, and an all-reduce among its GPUs."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._base.text import listing, plural
from ..._logs.explain import explain_text
from ..method import METHODS
from .causes import FIXES, Diagnosis, diagnose
from .comparison import compare
from .isolation import Isolation
from .ledger import Ledger
from .trials import Outcome, Part, Plan, Trial, attempt, neighbours, together


class Fault(NamedTuple):
    scope: str
    diagnosis: Diagnosis


def _blame(ledger: Ledger, tested: Sequence[str], faults: dict[str, Fault]) -> None:
    """A fault that every node of a kind shows is more likely the image's or a setting's than theirs."""
    for like in ledger.like_hardware(tested):
        found = [faults[node] for node in like if node in faults]
        shared = len(found) == len(like) and len({fault.diagnosis.cause for fault in found}) == 1
        if shared and len(like) > 1:
            ledger.conclude("suspect", "cluster", like, *found[0].diagnosis)
            continue
        for node in filter(faults.__contains__, like):
            certain = not shared or faults[node].scope == "gpu"
            ledger.conclude("faulty" if certain else "suspect", faults[node].scope, [node], *faults[node].diagnosis)


def inspect(ledger: Ledger) -> Plan[None]:
    nodes = ledger.open_nodes()
    faults = {}
    for node, outcome in zip(nodes, (yield [Trial("inspect", (Part(node, (0,)),), "node facts") for node in nodes])):
        if not outcome.ok:
            faults[node] = Fault("node", diagnose([outcome], "", "gpu-error"))
            continue
        facts = outcome.ranks[0]["facts"]
        if ledger.targets[node].unscheduled and facts["gpu_processes"]:
            ledger.busy[node] = f"busy: {facts['gpu_processes']} processes use its GPUs"
            continue
        ledger.facts[node] = facts
        if ledger.policy.backend == "nccl" and facts["nccl"] and (diagnosis := _gpus_lacking(ledger, node, outcome)):
            faults[node] = Fault("node", diagnosis)
    cpu_only = [node for node, facts in ledger.facts.items() if not facts["nccl"]]
    if cpu_only and ledger.policy.backend == "nccl":
        evidence = f"torch {ledger.facts[cpu_only[0]]['torch']} was built without NCCL or RCCL, so it can use no GPU."
        ledger.conclude("untested", "cluster", cpu_only, "cpu-only-torch", evidence)
    _blame(ledger, ledger.open_nodes(), faults)
    compare(ledger)


def _gpus_lacking(ledger: Ledger, node: str, outcome: Outcome) -> Diagnosis | None:
    seen, expected = len(ledger.facts[node]["gpus"]), ledger.targets[node].gpus
    if seen >= (expected or 1):
        return None
    evidence = f"torch sees {plural(seen, 'GPU')}" + (f" of the {expected} that it was given." if expected else ".")
    if logged := explain_text(outcome.log())["findings"]:
        return Diagnosis(logged[0]["cause"], f"{evidence} The log says: {logged[0]['evidence']}", logged[0]["fix"])
    cause = "gpus-missing" if seen else "no-gpu-visible"
    return Diagnosis(cause, evidence, FIXES[cause])


def _twice(trials: list[Trial], ledger: Ledger) -> Plan[list[list[Outcome]]]:
    """Each trial's outcomes.

    One that fails is run again, and then counts as failed only if it was wrong or fails again.
    """
    histories = [[outcome] for outcome in (yield trials)]
    if failed := [history for history in histories if history[0].failure in ("error", "hang")]:
        for history, outcome in zip(failed, (yield [history[0].trial for history in failed])):
            if outcome.ok:
                ledger.hint("node", outcome.trial.nodes, "transient-failure", diagnose(history, "").evidence)
            history.append(outcome)
    return histories


def compute(ledger: Ledger) -> Plan[None]:
    nodes = ledger.open_nodes()
    trials = [Trial("compute", (Part(node, (gpu,)),), "each GPU") for node in nodes for gpu in ledger.part(node).gpus]
    outcomes = [history[-1] for history in (yield from _twice(trials, ledger))]
    broken: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if not outcome.ok:
            broken.setdefault(outcome.trial.nodes[0], []).append(outcome)
    faults = {}
    for node, failures in broken.items():
        cause, evidence, fix = diagnose(failures, "", "gpu-error")
        some = len(failures) < len(ledger.part(node).gpus) or cause == "data-corruption"
        which = listing(str(outcome.trial.parts[0].gpus[0]) for outcome in failures)
        faults[node] = Fault("gpu" if some else "node", Diagnosis(cause, f"GPU {which}: {evidence}", fix))
    _blame(ledger, nodes, faults)
    if ledger.policy.backend == "nccl":
        for outcome in filter(lambda outcome: outcome.ok, outcomes):
            ledger.facts[outcome.trial.nodes[0]].setdefault("tflops", []).append(round(outcome.ranks[0]["tflops"], 1))
        yield from _laggards(ledger, outcomes, lambda outcome: outcome.ranks[0]["tflops"], "slow-gpu")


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
        cause, evidence, fix = diagnose(history, "")
        if bad := isolation.bad():
            evidence += f" GPU {listing(map(str, bad))} fails beside GPUs that pass with each other."
        faults[node] = Fault("gpu" if bad else "node", Diagnosis(cause, evidence, fix))

    yield from together(localise(node, history) for node, history in zip(nodes, histories) if not history[-1].ok)
    _blame(ledger, nodes, faults)
    outcomes = [history[-1] for history in histories if history[-1].ok]
    for outcome in outcomes:
        ledger.facts[outcome.trial.nodes[0]]["inside_busbw"] = outcome.busbw
    if ledger.policy.backend == "nccl":
        yield from _laggards(ledger, outcomes, lambda outcome: outcome.busbw, "slow-interconnect")


def _laggards(ledger: Ledger, outcomes: list[Outcome], speed: Callable[[Outcome], float], cause: str) -> Plan[None]:
    """Blame what is well under the median of three or more like measurements, and is so again."""
    by_node: dict[str, list[Outcome]] = {}
    for outcome in filter(lambda outcome: outcome.ok, outcomes):
        by_node.setdefault(outcome.trial.nodes[0], []).append(outcome)
    share, checks = 1 - METHODS["nccl"].margin, []

    def recheck(first: Outcome, usual: float) -> Plan[None]:
        again = yield from attempt(first.trial._replace(purpose="measuring again"))
        if not again.ok or speed(again) < share * usual:
            (part,) = first.trial.parts
            scope, what, unit = (
                ("gpu", f"GPU {part.gpus[0]}", "TFLOPS")
                if cause == "slow-gpu"
                else ("node", "All-reduce inside it", "GB/s")
            )
            second = f"{speed(again):.4g}" if again.ok else "nothing"
            evidence = f"{what} reached {speed(first):.4g} {unit}, then {second}; its like reach {usual:.4g}."
            ledger.conclude("faulty", scope, [part.node], cause, evidence)

    for like in ledger.like_hardware(filter(by_node.__contains__, ledger.open_nodes()), same_speed=True):
        measured = [outcome for node in like for outcome in by_node[node]]
        if len(measured) > 2:
            usual = statistics.median_high(map(speed, measured))
            checks += [recheck(outcome, usual) for outcome in measured if speed(outcome) < share * usual]
    yield from together(checks)
