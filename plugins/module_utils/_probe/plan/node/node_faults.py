"""Findings for work inside a node that fails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...._base.text import listing
from ..assessment import Assessment, Blame, State
from ..recurrence import Standing
from .follow_up import FollowUp


def state_of(failures: Sequence[FollowUp]) -> State:
    return "faulty" if any(failure.standing is Standing.CONFIRMED for failure in failures) else "suspect"


def blame(assessment: Assessment, tested: Sequence[str], faults: Mapping[str, Blame]) -> None:
    """A fault that every node of a kind shows is more likely the image's or a setting's than theirs."""
    for peers in assessment.peer_groups(tested) if faults else []:
        found = [faults[node] for node in peers if node in faults]
        shared = len(found) == len(peers) and len({fault.explanation.cause for fault in found}) == 1
        if shared and len(peers) > 1:
            assessment.conclude("suspect", "cluster", peers, *found[0].explanation)
        elif shared and found[0].scope != "gpu":
            assessment.blame([found[0]._replace(state="suspect")])
        else:
            assessment.blame(found)


def name_gpus(assessment: Assessment, node: str, numbers: Sequence[int], cause: str) -> str:
    """Note the cause on these GPUs, and give their names. With gloo a rank has no GPU."""
    if assessment.policy.backend != "nccl":
        return listing(f"Rank {number}" for number in numbers)
    assessment.note_cause(cause, ((node, number) for number in numbers))
    return listing(str(assessment.gpus[node][number]) for number in numbers)
