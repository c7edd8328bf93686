"""How a failed trial is put into words, and which cause it points to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.text import listing
from ..._logs.explain import explain_text
from ..contracts import Stage
from .outcomes import Failure, Outcome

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


class Explanation(NamedTuple):
    cause: str
    evidence: str
    # Where there is more to say than the cause's own fix.
    fix: str = ""


def symptom(failure: Failure) -> str:
    if failure.kind == "wrong":
        return f"got {failure.wrong_elements} wrong elements"
    if failure.kind == "hang":
        return f"hung {_DOING[failure.stage]}"
    return f"failed on {failure.node} {_DOING[failure.stage]}: {' '.join(failure.error.split()).rstrip('.')}"


def in_words(outcomes: Sequence[Outcome]) -> str:
    """A sentence for each of the first few different failures."""
    sentences = dict.fromkeys(
        f"{listing(outcome.trial.nodes, 2)} {symptom(outcome.failure)}." for outcome in outcomes if outcome.failure
    )
    return " ".join(list(sentences)[:3])


def from_log(outcomes: Sequence[Outcome], evidence: str) -> Explanation | None:
    lines = [line for outcome in outcomes for log in outcome.logs.values() for line in log]
    lines += [outcome.failure.error for outcome in outcomes if outcome.failure]
    findings = explain_text("\n".join(filter(None, lines)), job_failed=True)["findings"]
    if not findings:
        return None
    finding = findings[0]
    return Explanation(finding["cause"], f"{evidence} The log says: {finding['evidence']}", finding["fix"])


def explain_failures(
    outcomes: Sequence[Outcome], unreachable: str = "node-unreachable", otherwise: str = "collective-failed"
) -> Explanation:
    """Name what failed trials have in common. `unreachable` is the cause for those that never connected."""
    if wrong := [outcome for outcome in outcomes if outcome.is_wrong]:
        return Explanation("data-corruption", in_words(wrong))
    evidence = in_words(outcomes)
    if logged := from_log(sorted(outcomes, key=lambda outcome: not outcome.logs)[:3], evidence):
        return logged
    # The commonest failure decides, so that one hiccup of another kind does not change the cause.
    failures = Counter((item.failure.kind, item.failure.stage) for item in outcomes if item.failure)
    (((kind, stage), __),) = failures.most_common(1)
    if len(outcomes[0].trial.parts) == 1:
        return Explanation(otherwise, evidence)
    if (kind, stage) == ("hang", "large"):
        return Explanation("mtu-black-hole", evidence)
    return Explanation(unreachable if stage in ("store", "init", "small") else otherwise, evidence)
