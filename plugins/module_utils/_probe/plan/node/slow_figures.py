"""The least that a figure may be, and the follow-up of one that falls short.

A figure is compared with its peers, its card's floor, and what it reached when cold or in an earlier probe.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import recurrence
from ..assessment import Assessment
from ..checks import Check
from ..gpus import Gpu
from ..history import card_id
from ..outcomes import Outcome
from ..recurrence import Standing
from .follow_up import FollowUp, History, Peers

# A healthy card loses about a tenth between its first seconds and its working temperature.
_HOT_SHARE = 0.75


class Threshold(NamedTuple):
    least: float
    cause: str
    # What the figure is compared with, in words that take that value.
    words: str
    value: float


class Shortfall(NamedTuple):
    check: Check
    node: str
    # None for a figure of the whole node.
    gpu: Gpu | None
    threshold: Threshold
    # Its values that fell short.
    values: list[float]
    # None where it has reached the threshold since.
    follow_up: FollowUp | None

    @property
    def is_confirmed(self) -> bool:
        return self.follow_up is not None and self.follow_up.standing is Standing.CONFIRMED

    @property
    def evidence(self) -> str:
        first, *later = self.values
        again = f", then {max(later):.4g}" if later else ""
        compared = self.threshold.words.format(self.threshold.value)
        return f"{self.gpu or self.check.title} reached {first:.4g} {self.check.unit}{again}; {compared}."


class Measured(NamedTuple):
    node: str
    gpu: Gpu | None
    # The tries that passed.
    history: History
    floors: Mapping[str, float]


def shortfalls(
    assessment: Assessment, check: Check, alike: Sequence[Measured], value_of: Callable[[Outcome], float | None]
) -> Iterator[Shortfall]:
    """`alike` should be equally fast."""
    firsts = [value_of(item.history[0]) for item in alike]
    known = [value for value in firsts if value is not None]
    usual = statistics.median_high(known) if len(known) > 2 else 0
    by_peers = (1 - check.allowance) * usual
    has_a_past = bool(assessment.policy.baseline or assessment.cold)
    found = []
    for item, first in zip(alike, firsts):
        # Nearly every figure is plainly good, and needs no closer look.
        if first is None or (
            not has_a_past and len(item.history) == 1 and first >= max(by_peers, item.floors.get(check.name, 0))
        ):
            continue
        for threshold in _thresholds(assessment, check, item, usual):

            def is_short(outcome: Outcome, least: float = threshold.least) -> bool:
                value = value_of(outcome)
                return value is not None and value < least

            if short := list(filter(is_short, item.history)):
                found.append((item, threshold, short, recurrence.streak(item.history, is_short)))
    if not found:
        return
    doubted = {id(item) for item, _threshold, short, _streak in found if short[0] is item.history[0]}
    short_outcomes = {id(outcome) for _item, _threshold, short, _streak in found for outcome in short}
    peers = Peers(
        assessment,
        (item.history for item in alike if id(item) not in doubted),
        lambda outcome: id(outcome) not in short_outcomes,
    )
    for item, threshold, short, streak in found:
        values = [value_of(outcome) or 0 for outcome in streak or short]
        yield Shortfall(check, item.node, item.gpu, threshold, values, peers.follow_up(streak) if streak else None)


def _thresholds(assessment: Assessment, check: Check, item: Measured, usual: float) -> list[Threshold]:
    cold, earlier, gpu, baseline = 0.0, 0.0, item.gpu, assessment.policy.baseline
    if gpu and baseline and gpu.card:
        card = card_id(gpu.card["uuid"], gpu.card["serial"], gpu.card["bus"])
        earlier = baseline.gpus.get((gpu.node, card), {}).get(check.name, 0)
    if gpu and check.name == "burn_tflops" and gpu.node in assessment.cold:
        cold = assessment.cold[gpu.node][gpu.number] or 0
    floor = item.floors.get(check.name, 0)
    thresholds = (
        Threshold(_HOT_SHARE * cold, "gpu-fades", "when cold it reached {:.4g}", cold),
        Threshold((1 - check.allowance) * usual, check.cause, "its peers reach {:.4g}", usual),
        Threshold(floor, check.cause, "the floor for its kind is {:.4g}", floor),
        Threshold((1 - check.allowance) * earlier, check.cause, "it used to reach {:.4g}", earlier),
    )
    return [threshold for threshold in thresholds if threshold.least]


def note_proof_and_hints(
    assessment: Assessment, check: Check, classes: Sequence[Sequence[Measured]], found: Sequence[Shortfall]
) -> None:
    """For a check whose confirmed shortfalls have their findings."""
    unsettled = {item.node for item in found if item.follow_up}
    for alike in classes:
        nodes = list({item.node: None for item in alike if item.node not in unsettled})
        measured = [node for node in nodes if any(assessment.figures[node][check.name])]
        assessment.prove_by_peers(check.name, measured if len(alike) > 2 else [])
    for item in found:
        if item.follow_up and item.follow_up.trial:
            assessment.lacks(item.follow_up.trial.purpose, [item.node], item.evidence)
    passing = set(assessment.open_nodes())
    if unconfirmed := [item for item in found if item.node in passing and not item.is_confirmed]:
        evidence = f"On {unconfirmed[0].node}: {unconfirmed[0].evidence} Later trials did not confirm a fault."
        assessment.hint(check.scope, {item.node for item in unconfirmed}, "speed-unsteady", evidence)
