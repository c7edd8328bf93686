"""How a failed trial is put into words, and which cause it points to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.text import listing
from ..._logs.explain import explain_text
from ..contracts import Stage
from .trials import Outcome

_DOING: dict[Stage, str] = {
    "start": "opening the GPU",
    "compute": "multiplying matrices",
    "store": "connecting to rank 0",
    "init": "connecting the ranks",
    "small": "in the first small all-reduce",
    "large": "in a large collective, after a small one had passed",
    "timing": "in repeated collectives, after one had passed",
    "import": "before the DDP step",
    "ddp": "in the DDP step",
}


class Diagnosis(NamedTuple):
    cause: str
    evidence: str
    # Where there is more to say than the cause's own fix.
    fix: str = ""


def symptom(outcome: Outcome) -> str:
    if outcome.failure == "wrong":
        return f"got {max(rank.get('wrong', 0) for rank in outcome.ranks)} wrong elements"
    if outcome.failure == "hang":
        return f"hung {_DOING[outcome.stage]}"
    first = next(rank for rank in outcome.ranks if rank["status"] == "error")
    return f"failed on {first['node']} {_DOING[first['stage']]}: {' '.join(first['error'].split()).rstrip('.')}"


def from_log(outcomes: Sequence[Outcome], evidence: str) -> Diagnosis | None:
    findings = explain_text("\n".join(outcome.log() for outcome in outcomes), job_failed=True)["findings"]
    if not findings:
        return None
    finding = findings[0]
    return Diagnosis(finding["cause"], f"{evidence} The log says: {finding['evidence']}", finding["fix"])


def diagnose(
    outcomes: Sequence[Outcome], unreachable: str = "node-unreachable", otherwise: str = "collective-failed"
) -> Diagnosis:
    """Name what failed trials have in common. `unreachable` is the cause for those that never connected."""
    symptoms = dict.fromkeys(f"{listing(outcome.trial.nodes, 2)} {symptom(outcome)}." for outcome in outcomes)
    evidence = " ".join(list(symptoms)[:3])
    failures, stages = {outcome.failure for outcome in outcomes}, {outcome.stage for outcome in outcomes}
    if "wrong" in failures:
        return Diagnosis("data-corruption", evidence)
    if logged := from_log(outcomes[:3], evidence):
        return logged
    crossed_network = len(outcomes[0].trial.nodes) > 1
    if crossed_network and failures == {"hang"} and stages == {"large"}:
        cause = "mtu-black-hole"
    else:
        cause = unreachable if crossed_network and stages <= {"store", "init", "small"} else otherwise
    return Diagnosis(cause, evidence)
