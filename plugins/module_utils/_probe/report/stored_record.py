"""The record as the report's key `record` holds it. docs/report.md describes the format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from ..._base.findings import Finding
from ..._base.task import Json
from ..contracts import Progress
from ..launch.base import NodeSelection
from ..plan.burn_in import BurnIn
from ..plan.history import Baseline
from ..plan.outcomes import Failure, Outcome
from ..plan.record import Record, Round, Target
from ..plan.trials import Part, Purpose, Trial
from ..settings import RunSettings

VERSION = 1
_BLANK_TARGET = vars(Target(""))


def variables_of(settings: RunSettings) -> Json:
    """The variables that judge a record, as a user would set them. Those that are not set are left out."""
    policy = settings.policy
    variables = {
        "ddp_probe_min_busbw": policy.min_busbw,
        "ddp_probe_min_pair_busbw": policy.min_pair_busbw,
        "ddp_probe_min_bisection_busbw": policy.min_bisection,
        "ddp_probe_waive": sorted(policy.waived),
        "ddp_probe_floors": policy.floors,
        "ddp_probe_rules": {rule.name: rule.text for rule in settings.rules},
    }
    return {name: value for name, value in variables.items() if value}


def dump(
    settings: RunSettings, selection: NodeSelection, records: Mapping[str, Record], burn_ins: Mapping[str, BurnIn]
) -> Json:
    policy = settings.policy
    targets = (
        replace(target, switches=policy.switches[name]) if name in policy.switches else target
        for name, target in selection.targets.items()
    )
    return {
        "version": VERSION,
        "cpu_ranks": policy.cpu_ranks,
        "variables": variables_of(settings),
        "baseline": _dump_baseline(policy.baseline, selection) if policy.baseline else None,
        "nodes": list(map(_dump_target, targets)),
        "skipped": selection.skipped,
        "findings": [finding.as_json() for finding in selection.findings],
        "problems": [problem.as_json() for problem in selection.problems],
        "notes": selection.notes,
        "groups": [
            {
                "name": name,
                **_dump_record(record, record),
                **(_dump_burn_in(burn_ins[name]) if name in burn_ins else {}),
            }
            for name, record in records.items()
        ],
    }


def load_selection(stored: Json, cluster: str) -> NodeSelection:
    return NodeSelection(
        cluster,
        {entry["name"]: _load_target(entry) for entry in stored["nodes"]},
        skipped=dict(stored["skipped"]),
        findings=list(map(Finding.from_json, stored["findings"])),
        problems=list(map(Finding.from_json, stored["problems"])),
        notes=list(stored["notes"]),
    )


def _dump_target(target: Target) -> Json:
    entry = {key: value for key, value in vars(target).items() if value != _BLANK_TARGET[key]}
    return {**entry, "switches": list(target.switches)} if target.switches else entry


def _load_target(entry: Json) -> Target:
    known = {key: value for key, value in entry.items() if key in _BLANK_TARGET}
    return replace(Target(**known), switches=tuple(entry.get("switches", ())))


def _dump_baseline(baseline: Baseline, selection: NodeSelection) -> Json:
    """A patrol's history has every card of the cluster, of which only the probed nodes' matter."""
    nodes = [node for node in baseline.speeds if node in selection.targets or not baseline.own_only]
    return {
        "speeds": {node: baseline.speeds[node] for node in nodes},
        "kinds": {
            node: [baseline.kinds[node][0], list(baseline.kinds[node][1])] for node in nodes if node in baseline.kinds
        },
        "peaks": [[sorted(members), peak] for members, peak in baseline.peaks.items()],
        "gpus": [[node, card, figures] for (node, card), figures in baseline.gpus.items() if node in selection.targets],
        "own_only": baseline.own_only,
    }


def load_baseline(stored: Json) -> Baseline:
    return Baseline(
        speeds=dict(stored["speeds"]),
        peaks={frozenset(members): peak for members, peak in stored["peaks"]},
        kinds={node: (cpu, tuple(gpus)) for node, (cpu, gpus) in stored["kinds"].items()},
        gpus={(node, card): figures for node, card, figures in stored["gpus"]},
        own_only=stored["own_only"],
    )


def _dump_burn_in(burn_in: BurnIn) -> Json:
    cycles = [
        {**_dump_record(cycle.record, burn_in.result.record), "complete": cycle.is_complete} for cycle in burn_in.kept
    ]
    return {"cycles": cycles, "failed_unrecorded": burn_in.failed_unrecorded}


def _dump_record(record: Record, first: Record) -> Json:
    """`first` is the record that has the nodes' facts."""
    readings = _FirstReadings(first)
    rounds = [
        {
            "started": started,
            "seconds": seconds,
            "crowd": crowd,
            "trials": [_dump_outcome(item, readings) for item in outcomes],
        }
        for started, seconds, crowd, outcomes in record.rounds
    ]
    return {"nodes": list(record.targets), "lost": sorted(record.lost), "rounds": rounds}


def load_record(stored: Json, targets: Mapping[str, Target], first: Record | None = None) -> Record:
    record = Record(targets[name] for name in stored["nodes"])
    record.lost.update(stored["lost"])
    readings = _FirstReadings(first or record)
    for number, entry in enumerate(stored["rounds"]):
        outcomes = [_load_outcome(trial, number, readings) for trial in entry["trials"]]
        record.add(Round(entry["started"], entry["seconds"], entry["crowd"], outcomes))
    return record


class _FirstReadings:
    """A later reading of a card or a port is stored as what differs from the node's facts. That halves the record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._by_node: dict[str, dict[str, Any]] = {}

    def _of(self, node: str) -> dict[str, Any]:
        """By a card's bus or a port's name."""
        if node not in self._by_node:
            facts = next(item.reading["facts"] for item in self._record.on_node["inspect"][node] if item.ok)
            cards = {card["bus"]: card for card in facts["cards"]}
            self._by_node[node] = {**cards, **{port["name"]: port for port in facts["rdma_ports"]}}
        return self._by_node[node]

    def convert(self, node: str, reading: Mapping[str, Any], how: Callable[[Json, Json], Json]) -> Json:
        converted = dict(reading)
        for kind, key in (("cards", "bus"), ("ports", "name")):
            if kind in reading:
                first = self._of(node)
                converted[kind] = [{key: item[key], **how(item, first.get(item[key], {}))} for item in reading[kind]]
        return converted


def _changes(now: Json, first: Json) -> Json:
    changed = (
        {} if now == first else {key: value for key, value in now.items() if key not in first or first[key] != value}
    )
    if "state" in changed and "state" in first:
        # What a card no longer reports counts as unread.
        state, before = {**dict.fromkeys(first["state"]), **now["state"]}, first["state"]
        changed["state"] = {name: value for name, value in state.items() if name not in before or before[name] != value}
    return changed


def _restored(changes: Json, first: Json) -> Json:
    whole = {**first, **changes}
    return {**whole, "state": {**first["state"], **whole["state"]}} if "state" in first else whole


def _dump_outcome(outcome: Outcome, readings: _FirstReadings) -> Json:
    """What is empty, false or does not apply is left out."""
    trial = outcome.trial
    entry: Json = {
        "purpose": trial.purpose.name.lower(),
        "work": trial.kind,
        # Lists keep the order of the ranks even if someone sorts the file's keys.
        "nodes": list(trial.nodes),
        "gpus": [list(gpus) for __, gpus in trial.parts],
    }
    if trial.load:
        entry["load"] = trial.load
    if trial.nvlink:
        entry["nvlink"] = True
    if trial.rail is not None:
        entry["rail"] = trial.rail
    if outcome.failure:
        entry["failure"] = {key: value for key, value in outcome.failure._asdict().items() if value}
    if outcome.speed:
        entry["busbw"], entry["jitter"] = outcome.speed, outcome.jitter
    if any(outcome.transports):
        different = list(dict.fromkeys(outcome.transports))
        entry["transports"] = list(map(list, different))
        if len(different) > 1:
            entry["rank_transports"] = list(map(different.index, outcome.transports))
    if outcome.sweeps:
        entry["sweeps"] = outcome.sweeps
    if outcome.reading:
        entry["reading"] = readings.convert(trial.parts[0].node, outcome.reading, _changes)
    if any(outcome.logs.values()) or (outcome.failure and outcome.logs):
        entry["logs"] = outcome.logs
    return entry


def _load_outcome(entry: Json, round_number: int, readings: _FirstReadings) -> Outcome:
    parts = tuple(Part(node, tuple(gpus)) for node, gpus in zip(entry["nodes"], entry["gpus"]))
    purpose = Purpose[entry["purpose"].upper()]
    trial = Trial(entry["work"], parts, purpose, entry.get("load"), entry.get("nvlink", False), entry.get("rail"))
    different = list(map(tuple, entry.get("transports", [()])))
    choices = entry.get("rank_transports") or ([] if trial.alone else [0] * len(trial.places))
    failure: Any = entry.get("failure")
    return Outcome(
        trial,
        round_number,
        Failure(**{key: failure[key] for key in Failure._fields if key in failure}) if failure else None,
        float(entry.get("busbw", 0)),
        float(entry.get("jitter", 0)),
        [different[choice] for choice in choices],
        entry.get("sweeps", {}),
        cast(Progress, readings.convert(parts[0].node, entry.get("reading", {}), _restored)),
        entry.get("logs", {}),
    )
