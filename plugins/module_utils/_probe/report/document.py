"""Putting the report together."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from ..._base.findings import Finding, FindingEntry
from ..._base.masking import masked
from ..._base.text import listing, natural, plural, printable
from ..launch.base import NodeSelection
from ..plan.checks import Source, checks_from
from ..plan.diagnosis import symptom
from ..plan.ledger import Ledger
from ..plan.trials import Outcome
from ..plan.whole import peak
from ..settings import RunSettings
from . import gpus, rules
from .schema import SCHEMA_VERSION, WORST_FIRST, BurnInEntry, Failure, Group, NodeEntry, Pair, Report, Round, Verdict


def build(
    settings: RunSettings,
    selection: NodeSelection,
    ledgers: Mapping[str, Ledger],
    rounds: list[Round],
    failures: Sequence[Outcome],
    started: float,
    burn_in: BurnInEntry | None = None,
) -> Report:
    nodes = _nodes(selection, ledgers.values())
    groups = sorted((_group(name, ledger) for name, ledger in ledgers.items()), key=lambda group: -group["ranks"])
    unused_baseline, baseline_used = _unused_baseline(settings, ledgers.values())
    problems = [*selection.problems, *([] if baseline_used else unused_baseline)]
    hints = [item for ledger in ledgers.values() for item in ledger.hints]
    each_gpu = gpus.entries(ledgers.values())
    report: Report = {
        "schema_version": SCHEMA_VERSION,
        "verdict": "inconclusive",
        "summary": "",
        "cluster": selection.cluster,
        "started": datetime.fromtimestamp(started, timezone.utc).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 1),
        "launcher": settings.launcher,
        "backend": settings.policy.backend,
        "findings": _listed([*selection.findings, *(item for ledger in ledgers.values() for item in ledger.findings)]),
        "problems": _listed(_merged(problems)),
        "hints": _listed([*hints, *(unused_baseline if baseline_used else [])]),
        "notes": [
            *selection.notes,
            *_notes(settings, nodes),
            *(note for ledger in ledgers.values() for note in ledger.notes),
            *gpus.notes(each_gpu, settings.policy.floors),
        ],
        "nodes": nodes,
        "all_busy": False,
        "quarantine": [],
        "allreduce": groups[0]["collectives"].get("all_reduce", []) if groups else [],
        "groups": groups,
        "rounds": rounds,
        "pairs": [_pair(outcome) for ledger in ledgers.values() for outcome in ledger.pairs],
        "failures": list(map(_failure, failures)),
        "gpus": each_gpu,
        "node_facts": {name: _node_facts(ledger, name) for ledger in ledgers.values() for name in ledger.facts},
    }
    if burn_in and settings.duration:
        report["burn_in"] = burn_in
    _conclude(report, selection)
    if any(node["state"] != "untested" for node in nodes.values()):
        report["findings"] += _listed(rules.broken(settings.rules, report))
        _conclude(report, selection)
    return report


def _unused_baseline(settings: RunSettings, ledgers: Iterable[Ledger]) -> tuple[list[Finding], bool]:
    """The healthy nodes that the baseline says nothing about, and whether that leaves the probe any worth."""
    if not settings.policy.baseline or settings.policy.baseline.own_only:
        return [], True
    held, missed, measured = False, [], False
    for ledger in ledgers:
        held = held or bool(ledger.held_to_baseline)
        measured = measured or any(outcome.ok for outcome in ledger.pairs)
        missed += [
            node for node, state in ledger.states.items() if state == "healthy" and node not in ledger.held_to_baseline
        ]
    evidence = f"The baseline holds no speed to compare with that of {listing(missed)}."
    return [Finding("cluster", (), "baseline-unused", evidence)] if missed else [], held or not measured


def _node_facts(ledger: Ledger, node: str) -> dict[str, object]:
    facts: dict[str, object] = {**ledger.facts[node], "settings": masked(ledger.facts[node]["settings"])}
    facts["cards"] = [
        {
            **{key: value for key, value in card.items() if key not in ("state", "remarks")},
            "uncorrected_errors": None,
            "pcie_width": None,
            **card["state"],
        }
        for card in ledger.facts[node]["cards"]
    ]
    for check in checks_from(Source.NODE_FACTS, Source.INSIDE, Source.EACH_GPU):
        values = [value and gpus.rounded(value) for value in ledger.figures.get(node, {}).get(check.name, [])]
        if values:
            facts[check.name] = values if check.source is Source.EACH_GPU else values[0]
    if node in ledger.transports:
        facts["transports"] = {str(gpu): names for gpu, names in ledger.transports[node].items()}
    return facts


def _listed(findings: Iterable[Finding]) -> list[FindingEntry]:
    return [finding.as_json() for finding in findings]


def _merged(problems: Sequence[Finding]) -> list[Finding]:
    """One entry for each cause, with the first node's evidence: a wrong image is one problem, not one for each node."""
    by_cause: dict[str, list[Finding]] = {}
    for problem in problems:
        by_cause.setdefault(problem.cause, []).append(problem)
    return [
        replace(same[0], nodes=tuple(sorted((node for item in same for node in item.nodes), key=natural)))
        for same in by_cause.values()
    ]


def _nodes(selection: NodeSelection, ledgers: Iterable[Ledger]) -> dict[str, NodeEntry]:
    nodes: dict[str, NodeEntry] = {name: {"state": "untested"} for name in selection.targets}
    for name, reason in selection.skipped.items():
        nodes[name]["reason"] = reason
    for problem in selection.problems:
        nodes.update({name: {"state": "untested", "reason": problem.cause} for name in problem.nodes})
    for finding in selection.findings:
        nodes.update({name: {"state": "faulty", "reason": finding.cause} for name in finding.nodes})
    class_numbers = itertools.count()
    for ledger in ledgers:
        speeds: dict[str, float] = {}
        for outcome in filter(lambda outcome: outcome.ok, ledger.pairs):
            speeds.update({name: max(speeds.get(name, 0), outcome.busbw) for name in outcome.trial.nodes})
        causes = {name: finding.cause for finding in reversed(ledger.findings) for name in finding.nodes}
        for name, state in ledger.states.items():
            nodes[name] = {
                "state": state,
                "pair_busbw": speeds.get(name),
                "network_tested": name in speeds,
                "speed_judged": name in ledger.speed_judged,
            }
            if ledger.targets[name].some_gpus_only:
                nodes[name]["some_gpus_only"] = True
            if ledger.switches(name):
                nodes[name]["switches"] = list(ledger.switches(name))
            if ledger.domain(name):
                nodes[name]["domain"] = ledger.domain(name)
            if name in causes:
                nodes[name]["reason"] = causes[name]
        for peers, number in zip(ledger.speed_classes(ledger.facts), class_numbers):
            for name in peers:
                nodes[name]["speed_class"] = number
    return {name: nodes[name] for name in sorted(nodes, key=natural)}


def _group(name: str, ledger: Ledger) -> Group:
    final = ledger.final
    ranks = (found for by_gpu in ledger.transports.values() for found in by_gpu.values())
    return {
        "name": name,
        "nodes": list(final.trial.nodes) if final else [],
        "ranks": len(final.ranks) if final else 0,
        "peak_busbw": (peak(final) or None) if final else None,
        "bisection_busbw": gpus.rounded(ledger.bisection.busbw) if ledger.bisection else None,
        "oversubscription": round(ledger.bisection.oversubscription, 1) if ledger.bisection else None,
        "transports": sorted({transport for found in ranks for transport in found}),
        "collectives": final.table() if final else {},
    }


def _pair(outcome: Outcome) -> Pair:
    return {
        "nodes": list(outcome.trial.nodes),
        "busbw": outcome.busbw if outcome.ok else None,
        "purpose": outcome.trial.purpose,
    }


def _failure(outcome: Outcome) -> Failure:
    # The rank that raised an error knows more than those that waited for it.
    ranks = sorted(outcome.ranks, key=lambda rank: rank["status"] != "error")[:4]
    logs = {f"{rank['node']} GPU {rank['gpu']}": list(map(printable, rank.get("log", ()))) for rank in ranks}
    return {
        "purpose": outcome.trial.purpose,
        "nodes": list(outcome.trial.nodes),
        "symptom": printable(symptom(outcome)),
        "logs": logs,
    }


def _notes(settings: RunSettings, nodes: Mapping[str, NodeEntry]) -> Iterable[str]:
    """What a pass does not cover."""
    if settings.policy.backend == "gloo":
        yield "The backend was gloo, which tests the network alone. No GPU was tested."
    healthy = {name: node for name, node in nodes.items() if node["state"] == "healthy"}
    if alone := [name for name, node in healthy.items() if not node["network_tested"]]:
        yield f"The network of {listing(alone)} was not tested: there was no second node."
    if partly := [name for name, node in healthy.items() if node.get("some_gpus_only")]:
        yield f"Only the GPUs that the probe was given were tested on {listing(partly)}, which may have more."
    if unjudged := [name for name, node in healthy.items() if not node["speed_judged"]]:
        yield f"The speed of {listing(unjudged)} was not judged: there was nothing to compare it with."


def _conclude(report: Report, selection: NodeSelection) -> None:
    counts = Counter(node["state"] for node in report["nodes"].values())
    verdict: Verdict
    if report["findings"] or counts["faulty"] or counts["suspect"]:
        verdict = "fail"
    elif report["problems"] or not counts["healthy"] or counts["untested"] > len(selection.skipped):
        verdict = "inconclusive"
    else:
        verdict = "partial" if counts["untested"] else "pass"
    report["verdict"], total = verdict, len(report["nodes"])
    if total:
        states = ", ".join(f"{counts[state]} {state}" for state in WORST_FIRST if counts[state])
        report["summary"] = f"{plural(total, 'node')}: {states}."
    else:
        report["summary"] = "No node was probed: no GPU node was found, or the probe could not start."
    reasons = [reason.partition(":")[0] for reason in selection.skipped.values()]
    report["all_busy"] = "busy" in reasons and len(reasons) == total and not report["problems"]
