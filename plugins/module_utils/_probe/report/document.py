"""The report, as ddp_probe.json holds it. docs/report.md describes each key."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from ..._base.findings import Finding
from ..._base.task import Json
from ..._base.text import listing, natural, plural, printable
from ..launch.base import Roster
from ..plan.causes import symptom
from ..plan.ledger import Ledger
from ..plan.trials import Outcome
from ..plan.whole import peak
from ..settings import Settings
from . import rules
from .baseline import SCHEMA_VERSION


def build(
    settings: Settings,
    roster: Roster,
    ledgers: Mapping[str, Ledger],
    rounds: list[Json],
    failures: Sequence[Outcome],
    started: float,
) -> Json:
    nodes = _nodes(roster, ledgers.values())
    groups = sorted((_group(name, ledger) for name, ledger in ledgers.items()), key=lambda group: -group["ranks"])
    report = {
        "schema_version": SCHEMA_VERSION,
        "verdict": None,
        "summary": None,
        "started": datetime.fromtimestamp(started, timezone.utc).isoformat(timespec="seconds"),
        "seconds": round(time.time() - started, 1),
        "launcher": settings.params["launcher"],
        "backend": settings.policy.backend,
        "findings": _listed([*roster.findings, *(item for ledger in ledgers.values() for item in ledger.findings)]),
        "problems": _listed(_merged(roster.problems)),
        "hints": _listed(item for ledger in ledgers.values() for item in ledger.hints),
        "notes": [*roster.notes, *_notes(settings, nodes)],
        "nodes": nodes,
        "allreduce": groups[0]["collectives"].get("all_reduce", []) if groups else [],
        "groups": groups,
        "rounds": rounds,
        "pairs": [_pair(outcome) for ledger in ledgers.values() for outcome in ledger.pairs],
        "failures": list(map(_failure, failures)),
        "node_facts": {name: facts for ledger in ledgers.values() for name, facts in ledger.facts.items()},
    }
    _conclude(report, roster)
    if any(node["state"] != "untested" for node in nodes.values()):
        report["findings"] += _listed(rules.broken(settings.rules, report))
        _conclude(report, roster)
    return report


def _listed(findings: Iterable[Finding]) -> list[Json]:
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


def _nodes(roster: Roster, ledgers: Iterable[Ledger]) -> dict[str, Json]:
    nodes: dict[str, Json] = {name: {"state": "untested"} for name in roster.targets}
    for name, reason in roster.skipped.items():
        nodes[name]["reason"] = reason
    for state, items in (("untested", roster.problems), ("faulty", roster.findings)):
        nodes.update({name: {"state": state, "reason": item.cause} for item in items for name in item.nodes})
    for ledger in ledgers:
        speeds: dict[str, float] = {}
        for outcome in filter(lambda outcome: outcome.ok, ledger.pairs):
            speeds.update({name: max(speeds.get(name, 0), outcome.busbw) for name in outcome.trial.nodes})
        causes = {name: finding.cause for finding in reversed(ledger.findings) for name in finding.nodes}
        for name, state in ledger.states.items():
            nodes[name] = {
                "state": state,
                **({"reason": causes[name]} if name in causes else {}),
                "pair_busbw": speeds.get(name),
                "network_tested": name in speeds,
                "speed_judged": name in ledger.speed_judged,
            }
    return {name: nodes[name] for name in sorted(nodes, key=natural)}


def _group(name: str, ledger: Ledger) -> Json:
    final = ledger.final
    ranks = (found for facts in ledger.facts.values() for found in facts.get("transports", {}).values())
    return {
        "name": name,
        "nodes": list(final.trial.nodes) if final else [],
        "ranks": len(final.ranks) if final else 0,
        "peak_busbw": peak(final) if final else None,
        "transports": sorted({transport for found in ranks for transport in found}),
        "collectives": final.table() if final else {},
    }


def _pair(outcome: Outcome) -> Json:
    return {
        "nodes": list(outcome.trial.nodes),
        "busbw": outcome.busbw if outcome.ok else None,
        "purpose": outcome.trial.purpose,
    }


def _failure(outcome: Outcome) -> Json:
    # The rank that raised an error knows more than those that waited for it.
    ranks = sorted(outcome.ranks, key=lambda rank: rank["status"] != "error")[:4]
    logs = {f"{rank['node']} GPU {rank['gpu']}": list(map(printable, rank.get("log", ()))) for rank in ranks}
    return {
        "purpose": outcome.trial.purpose,
        "nodes": list(outcome.trial.nodes),
        "symptom": printable(symptom(outcome)),
        "logs": logs,
    }


def _notes(settings: Settings, nodes: Mapping[str, Json]) -> Iterable[str]:
    """What a pass does not cover."""
    if settings.policy.backend == "gloo":
        yield "The backend was gloo, which tests the network alone. No GPU was tested."
    healthy = {name: node for name, node in nodes.items() if node["state"] == "healthy"}
    if alone := [name for name, node in healthy.items() if not node["network_tested"]]:
        yield f"The network of {listing(alone)} was not tested: there was no second node."
    if unjudged := [name for name, node in healthy.items() if not node["speed_judged"]]:
        yield f"The speed of {listing(unjudged)} was not judged: there was nothing to compare it with."


def _conclude(report: Json, roster: Roster) -> None:
    counts = Counter(node["state"] for node in report["nodes"].values())
    if report["findings"] or counts["faulty"] or counts["suspect"]:
        verdict = "fail"
    elif report["problems"] or not counts["healthy"] or counts["untested"] > len(roster.skipped):
        verdict = "inconclusive"
    else:
        verdict = "partial" if counts["untested"] else "pass"
    told = ", ".join(
        f"{counts[state]} {state}" for state in ("faulty", "suspect", "untested", "healthy") if counts[state]
    )
    total = len(report["nodes"])
    reasons = [reason.partition(":")[0] for reason in roster.skipped.values()]
    report.update(
        verdict=verdict,
        summary=f"{plural(total, 'node')}: {told}."
        if total
        else "No node was probed: no GPU node was found, or the probe could not start.",
        all_busy="busy" in reasons and len(reasons) == total and not report["problems"],
    )
