"""Putting the report together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from ..._base.data import grouped
from ..._base.findings import Finding, FindingEntry
from ..._base.task import Json
from ..._base.text import listing, natural, plural, printable
from ..contracts import Card
from ..launch.base import NodeSelection
from ..plan.assessment import Assessment
from ..plan.checks import Source, checks_from
from ..plan.network.full_allreduce import peak
from ..plan.outcomes import Outcome, rounded
from ..plan.record import Round as RecordedRound
from ..plan.record import Sample
from ..plan.symptoms import symptom
from ..plan.trials import Purpose
from ..settings import RunSettings
from . import gpus, rules
from .schema import SCHEMA_VERSION, WORST_FIRST, BurnInEntry, Failure, Group, NodeEntry, Pair, Report, Round, Verdict

_MOST_FAILURES = 50


class Run(NamedTuple):
    started: str
    seconds: float
    # As `stored_record.dump` gives it.
    record: Json
    burn_in: BurnInEntry | None = None


def build(settings: RunSettings, selection: NodeSelection, assessments: Mapping[str, Assessment], run: Run) -> Report:
    busy = {node: reason for assessment in assessments.values() for node, reason in assessment.busy.items()}
    selection = replace(selection, skipped={**selection.skipped, **busy})
    records = [assessment.record for assessment in assessments.values()]
    own_problems = [item for own in assessments.values() for item in own.problems] + _undecided(assessments.values())
    nodes = _nodes(selection, own_problems, assessments.values())
    groups = sorted(
        (_group(name, assessment) for name, assessment in assessments.items()), key=lambda group: -group["ranks"]
    )
    unused_baseline, baseline_used = _unused_baseline(settings, assessments.values())
    problems = [*selection.problems, *own_problems, *([] if baseline_used else unused_baseline)]
    hints = [item for assessment in assessments.values() for item in assessment.hints]
    each_gpu = gpus.entries(assessments.values())
    report: Report = {
        "schema_version": SCHEMA_VERSION,
        "verdict": "inconclusive",
        "summary": "",
        "cluster": selection.cluster,
        "started": run.started,
        "seconds": run.seconds,
        "launcher": settings.launcher,
        "backend": settings.policy.backend,
        "findings": _listed(
            [*selection.findings, *(item for assessment in assessments.values() for item in assessment.findings)]
        ),
        "problems": _listed(_merged(problems)),
        "hints": _listed([*hints, *(unused_baseline if baseline_used else [])]),
        "notes": [
            *selection.notes,
            *_notes(settings, nodes),
            *(note for assessment in assessments.values() for note in assessment.notes),
            *gpus.notes(each_gpu, settings.policy.floors),
        ],
        "nodes": nodes,
        "all_busy": False,
        "quarantine": [],
        "allreduce": groups[0]["collectives"].get("all_reduce", []) if groups else [],
        "groups": groups,
        "rounds": [round_entry(round_) for record in records for round_ in record.rounds],
        "pairs": [_pair(sample.outcome) for own in assessments.values() for sample in _pairs(own)],
        "failures": [_failure(item) for item in islice(chain(*(own.failures for own in records)), _MOST_FAILURES)],
        "gpus": each_gpu,
        "node_facts": {
            name: _node_facts(assessment, name) for assessment in assessments.values() for name in assessment.facts
        },
    }
    if run.burn_in:
        report["burn_in"] = run.burn_in
    _conclude(report, selection)
    if any(node["state"] != "untested" for node in nodes.values()):
        report["findings"] += _listed(rules.broken(settings.rules, report))
        _conclude(report, selection)
    report["record"] = run.record
    return report


def _undecided(assessments: Iterable[Assessment]) -> list[Finding]:
    lacking = {
        node: lack
        for own in assessments
        for node, lack in own.undecided.items()
        if node not in own.states and node not in own.record.lost
    }
    sentences = ["The record has too little to decide."]
    for nodes in grouped(sorted(lacking, key=natural), lambda node: lacking[node].purpose):
        purpose, seen = max((lacking[node] for node in nodes), key=lambda lack: bool(lack.seen))
        sentences += [f"For {listing(nodes)}, it would take more rounds of '{purpose.value}'.", seen]
    evidence = " ".join(filter(None, sentences))
    return [Finding("cluster", tuple(lacking), "record-incomplete", evidence)] if lacking else []


def round_entry(round_: RecordedRound) -> Round:
    trials = [outcome.trial for outcome in round_.outcomes]
    return {
        "purpose": listing(purpose.value for purpose in dict.fromkeys(trial.purpose for trial in trials)),
        "nodes": len({part.node for trial in trials for part in trial.parts}),
        "trials": len(trials),
        "failed": sum(not outcome.ok for outcome in round_.outcomes),
        "seconds": round_.seconds,
    }


def _pairs(assessment: Assessment) -> list[Sample]:
    """Narrowing down sends only small messages, so its speeds say nothing."""
    return [item for item in assessment.record.samples() if item.purpose is not Purpose.NARROWING or not item.speed]


def _unused_baseline(settings: RunSettings, assessments: Iterable[Assessment]) -> tuple[list[Finding], bool]:
    """The healthy nodes that the baseline says nothing about, and whether that leaves the probe any worth."""
    if not settings.policy.baseline or settings.policy.baseline.own_only:
        return [], True
    compared, missed, measured = False, [], False
    for assessment in assessments:
        compared = compared or bool(assessment.compared_with_baseline)
        measured = measured or any(sample.speed for sample in _pairs(assessment))
        missed += [
            node
            for node, state in assessment.states.items()
            if state == "healthy" and node not in assessment.compared_with_baseline
        ]
    evidence = f"The baseline holds no speed to compare with that of {listing(missed)}."
    return [Finding("cluster", (), "baseline-unused", evidence)] if missed else [], compared or not measured


def _node_facts(assessment: Assessment, node: str) -> dict[str, object]:
    facts: dict[str, object] = dict(assessment.facts[node])
    facts["cards"] = list(map(_card, assessment.facts[node]["cards"]))
    for check in checks_from(Source.NODE_FACTS, Source.INSIDE, Source.EACH_GPU):
        if values := assessment.figures.get(node, {}).get(check.name):
            facts[check.name] = values if check.source is Source.EACH_GPU else values[0]
    if node in assessment.transports:
        facts["transports"] = {str(gpu): names for gpu, names in assessment.transports[node].items()}
    return facts


def _card(card: Card) -> dict[str, object]:
    entry: dict[str, object] = {**card, "uncorrected_errors": None, "pcie_width": None, **card["state"]}
    del entry["state"], entry["remarks"]
    return entry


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


def _nodes(
    selection: NodeSelection, problems: Sequence[Finding], assessments: Iterable[Assessment]
) -> dict[str, NodeEntry]:
    nodes: dict[str, NodeEntry] = {name: {"state": "untested"} for name in selection.targets}
    for name, reason in selection.skipped.items():
        nodes[name]["reason"] = reason
    reasons = {name: problem.cause for problem in (*selection.problems, *problems) for name in problem.nodes}
    nodes.update({name: {"state": "untested", "reason": reason} for name, reason in reasons.items()})
    for finding in selection.findings:
        nodes.update({name: {"state": "faulty", "reason": finding.cause} for name in finding.nodes})
    first_class = 0
    for assessment in assessments:
        speeds: dict[str, float] = {}
        for sample in (sample for sample in _pairs(assessment) if sample.speed):
            for name in sample.pair:
                speeds[name] = max(speeds.get(name, 0), sample.speed)
        causes = {name: finding.cause for finding in reversed(assessment.findings) for name in finding.nodes}
        for name, state in assessment.states.items():
            if state == "untested" and name in reasons:
                continue
            nodes[name] = {
                "state": state,
                "pair_busbw": speeds.get(name),
                "network_tested": name in speeds,
                "speed_judged": name in assessment.speed_judged,
            }
            if assessment.targets[name].some_gpus_only:
                nodes[name]["some_gpus_only"] = True
            if assessment.switches(name):
                nodes[name]["switches"] = list(assessment.switches(name))
            if assessment.domain(name):
                nodes[name]["domain"] = assessment.domain(name)
            if name in causes:
                nodes[name]["reason"] = causes[name]
        for name, number in assessment.speed_class.items():
            nodes[name]["speed_class"] = first_class + number
        first_class += len(set(assessment.speed_class.values()))
    return {name: nodes[name] for name in sorted(nodes, key=natural)}


def _group(name: str, assessment: Assessment) -> Group:
    final = assessment.final
    ranks = (found for by_gpu in assessment.transports.values() for found in by_gpu.values())
    return {
        "name": name,
        "nodes": list(final.trial.nodes) if final else [],
        "ranks": len(final.trial.places) if final else 0,
        "peak_busbw": (peak(final) or None) if final else None,
        "bisection_busbw": rounded(assessment.bisection.busbw) if assessment.bisection else None,
        "oversubscription": round(assessment.bisection.oversubscription, 1) if assessment.bisection else None,
        "transports": sorted({transport for found in ranks for transport in found}),
        "collectives": final.sweeps if final else {},
    }


def _pair(outcome: Outcome) -> Pair:
    return {
        "nodes": list(outcome.trial.nodes),
        "busbw": outcome.speed or None,
        "purpose": outcome.trial.purpose.value,
    }


def _failure(outcome: Outcome) -> Failure:
    return {
        "purpose": outcome.trial.purpose.value,
        "nodes": list(outcome.trial.nodes),
        "symptom": printable(symptom(outcome.failure)) if outcome.failure else "",
        "logs": {rank: list(map(printable, lines)) for rank, lines in outcome.logs.items()},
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
        yield f"The speed of {listing(unjudged)} was not judged: there was nothing steady to compare it with."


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
