"""Judging a stored report's record again, under today's rules and variables. It touches no cluster."""

from __future__ import annotations

import json
from dataclasses import replace

from ..._base.task import Error, Json
from ..._base.text import listing, plural
from ..launch.base import NodeSelection
from ..plan import rounds
from ..plan.assessment import Assessment
from ..plan.burn_in import BurnIn
from ..plan.trials import Purpose
from ..settings import RunSettings
from . import document, stored_record
from .schema import SCHEMA_VERSION, Report, Verdict

# What reading a report can raise where someone has cut or edited it.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, StopIteration)


def replay(text: str, path: str, settings: RunSettings, keep_baseline: bool) -> Report:
    """The run's own baseline holds if `keep_baseline`. It is a measurement, and may exist nowhere else."""
    try:
        return _judged_again(_opened(text, path), path, settings, keep_baseline)
    except _DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"{path} is not a ddp_probe.json report, or is damaged: {reason}.") from None


def _opened(text: str, path: str) -> Json:
    report: Json = json.loads(text)
    if "verdict" not in report or "nodes" not in report:
        raise ValueError("it has no verdict on nodes")
    if report["schema_version"] > SCHEMA_VERSION or report.get("record", {}).get("version", 0) > stored_record.VERSION:
        raise Error(f"{path} was written by a newer release. Upgrade the collection to read it.")
    if "record" not in report:
        raise Error(
            f"{path} has no record of its trials, so it cannot be judged again. Reports of releases before 0.3.0 have "
            "none, and neither has the AWX artifact. Run the probe again, and use its ddp_probe.json."
        )
    return report


def _judged_again(earlier: Json, path: str, settings: RunSettings, keep_baseline: bool) -> Report:
    stored, policy = earlier["record"], settings.policy
    if policy.baseline and policy.baseline.backend != earlier["backend"]:
        raise Error(f"ddp_probe_baseline_file was measured with {policy.baseline.backend}, and {path} was not.")
    if keep_baseline and stored["baseline"]:
        policy = replace(policy, baseline=stored_record.load_baseline(stored["baseline"]))
    policy = replace(policy, backend=earlier["backend"], cpu_ranks=stored["cpu_ranks"])
    settings = replace(settings, policy=policy, launcher=earlier["launcher"])
    selection = stored_record.load_selection(stored, earlier["cluster"])
    assessments = {group["name"]: _explained(group, selection, settings) for group in stored["groups"]}
    selection.notes[:0] = _notes(earlier, path, settings)
    run = document.Run(earlier["started"], earlier["seconds"], stored, earlier.get("burn_in"))
    report = document.build(settings, selection, assessments, run)
    report["replayed"] = {"file": path, "verdict": _verdict_of_the_run(earlier)}
    return report


def _verdict_of_the_run(report: Json) -> Verdict:
    """The report may itself be that of a replay."""
    return report.get("replayed", report)["verdict"]


def _explained(group: Json, selection: NodeSelection, settings: RunSettings) -> Assessment:
    record = stored_record.load_record(group, selection.targets)
    assessment = rounds.judge_of(record, settings.policy).explain()
    burn_in = BurnIn(assessment, 0)
    for cycle in group.get("cycles", []):
        burn_in.add(burn_in.judge_of(stored_record.load_record(cycle, selection.targets, record)), cycle["complete"])
    for node in set(group.get("failed_unrecorded", [])).intersection(burn_in.nodes()):
        del assessment.states[node]
        assessment.lacks(Purpose.EACH_GPU, [node])
    return assessment


def _notes(earlier: Json, path: str, settings: RunSettings) -> list[str]:
    notes = [
        f"This judges the run of {earlier['started']} again, from {path}. "
        f"Its own verdict was {_verdict_of_the_run(earlier)}. Nothing was run, labelled or quarantined."
    ]
    then, now = earlier["record"]["variables"], stored_record.variables_of(settings)
    changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    if changed:
        values = (f"{name}: {json.dumps(then[name])}" if name in then else f"{name} unset" for name in changed)
        notes.append(f"That run had {listing(values)}.")
    if "burn_in" in earlier:
        kept = max((len(group.get("cycles", [])) for group in earlier["record"]["groups"]), default=0)
        notes.append(
            f"Of its burn-in, the record holds {plural(kept, 'cycle')} that showed something. "
            "Cycles that showed nothing were not kept, and are not judged again."
        )
    return notes
