"""Like GPUs that multiply the same matrices in the same way get the same bits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._base.data import grouped
from .gpus import Gpu
from .ledger import Ledger
from .trials import Outcome, Trial


class Dissent(NamedTuple):
    gpu: Gpu
    trial: Trial
    usual: int
    majority: int


def dissents(ledger: Ledger, outcomes: Sequence[Outcome]) -> Iterator[Dissent]:
    """The GPUs that stand alone against a majority. Damage does not make two GPUs wrong in the same way."""

    def method(outcome: Outcome) -> object:
        gpu, facts = ledger.gpu_of(outcome.trial), ledger.facts[outcome.trial.nodes[0]]
        software = facts["driver"], facts["torch"], facts["toolkit"], outcome.ranks[0]["digest"]["method"]
        return gpu.model, gpu.device and gpu.device["processors"], software

    for alike in grouped((outcome for outcome in outcomes if "digest" in outcome.ranks[0]), method):
        values = [outcome.ranks[0]["digest"]["value"] for outcome in alike]
        counts = Counter(values)
        ((usual, majority),) = counts.most_common(1)
        unexplained = set()
        for outcome, value in zip(alike, values):
            if 2 * majority > len(values) and value != usual and counts[value] == 1:
                yield Dissent(ledger.gpu_of(outcome.trial), outcome.trial, usual, majority)
            elif 2 * majority <= len(values) or value != usual:
                unexplained.add(outcome.trial.nodes[0])
        if unexplained:
            evidence = "Its GPUs' product differs in its bits from that of like GPUs, and no one GPU stands out."
            ledger.hint("node", unexplained, "odd-one-out", evidence)
