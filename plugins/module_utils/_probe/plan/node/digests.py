"""Like GPUs that multiply the same matrices in the same way get the same bits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ...._base.data import grouped
from ..assessment import Assessment
from ..leftovers import WRONG_RESULT
from ..outcomes import Outcome
from .follow_up import History
from .judging import GpuFault


def _disagreements(assessment: Assessment, classes: Sequence[Sequence[History]]) -> Iterator[tuple[Outcome, int]]:
    """Each try whose digest is not that of a majority, with the size of the majority where its GPU stands alone."""
    outcomes = [outcome for alike in classes for history in alike for outcome in history if "digest" in outcome.reading]
    if len({outcome.reading["digest"]["value"] for outcome in outcomes}) < 2:
        return

    def method(outcome: Outcome) -> object:
        gpu = assessment.gpu_of(outcome.trial)
        facts = assessment.facts[gpu.node]
        software = facts["driver"], facts["torch"], facts["toolkit"], outcome.reading["digest"]["method"]
        return gpu.model, gpu.device and gpu.device["processors"], software

    for alike in grouped(outcomes, method):
        votes = dict.fromkeys((outcome.trial.parts, outcome.reading["digest"]["value"]) for outcome in alike)
        counts = Counter(value for __, value in votes)
        ((usual, majority),) = counts.most_common(1)
        has_majority = 2 * majority > len({parts for parts, __ in votes}) and majority > 1
        for outcome in alike if len(counts) > 1 else []:
            value = outcome.reading["digest"]["value"]
            if value != usual or not has_majority:
                yield outcome, majority if has_majority and counts[value] == 1 else 0


def dissenters(assessment: Assessment, classes: Sequence[Sequence[History]]) -> Iterator[GpuFault]:
    """The GPUs that stand alone against a majority. Damage does not make two GPUs wrong in the same way."""
    for outcome, majority in _disagreements(assessment, classes):
        if majority:
            gpu = assessment.gpu_of(outcome.trial)
            yield GpuFault(gpu, WRONG_RESULT, f"{gpu} got a product that differs from that of {majority} like GPUs.")


def hint_at_differences(assessment: Assessment, classes: Sequence[Sequence[History]]) -> None:
    if nodes := {outcome.trial.nodes[0] for outcome, majority in _disagreements(assessment, classes) if not majority}:
        evidence = "Its GPUs' product differs in its bits from that of like GPUs, and no one GPU stands out."
        assessment.hint("node", nodes, "odd-one-out", evidence)
