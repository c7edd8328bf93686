"""Following up a trial inside a node that failed or was slow: once more, and then afresh between controls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .. import recurrence
from ..assessment import Assessment
from ..outcomes import Outcome
from ..recurrence import Control, Standing
from ..symptoms import in_words
from ..trials import Purpose, Rounds, Trial

# The outcomes of one piece of work on one GPU or node, oldest first.
History = Sequence[Outcome]
_MOST_URGENT_FIRST = (
    Purpose.FACTS,
    Purpose.EACH_GPU,
    Purpose.INSIDE,
    Purpose.RETRY,
    Purpose.FEWER,
    Purpose.CONTROL,
    Purpose.CONFIRM,
)


class FollowUp(NamedTuple):
    # The bad outcomes since the last good one.
    outcomes: list[Outcome]
    standing: Standing
    # What is needed next, while the standing is open.
    trial: Trial | None = None

    @property
    def is_decided(self) -> bool:
        """Work that fails every time is a finding even if no control passed, though it makes no node faulty."""
        return self.standing in (Standing.CONFIRMED, Standing.UNCONFIRMED)


class Peers:
    """Like GPUs or nodes. Those that passed at the first try are the controls for the others."""

    def __init__(self, assessment: Assessment, histories: Iterable[History], passes: Callable[[Outcome], bool]) -> None:
        self._lost, self._passes = assessment.record.lost, passes
        self._good = [history for history in histories if passes(history[0])]
        controls = (item for history in self._good for item in history[1:] if item.trial.purpose is Purpose.CONTROL)
        self._controls = sorted(controls, key=lambda outcome: outcome.round)

    def follow_up(self, bad: list[Outcome]) -> FollowUp:
        trial = bad[-1].trial
        if self._good:
            fresh = [outcome for outcome in bad if outcome.trial.purpose is Purpose.CONFIRM]
            standing = recurrence.with_controls(list(map(self._control_around, fresh)))
        else:
            standing = recurrence.without_controls(len(bad))
        if not standing.is_open:
            return FollowUp(bad, standing)
        if standing is Standing.NEEDS_CONTROL:
            next_trial = self._control(trial)
        elif len(bad) == 1:
            # A slow GPU gets its node to itself, since its neighbours may have been in its way.
            next_trial = trial._replace(purpose=Purpose.FEWER if bad[0].ok else Purpose.RETRY)
        else:
            next_trial = trial._replace(purpose=Purpose.CONFIRM)
        if next_trial is None or next_trial.parts[0].node in self._lost:
            return FollowUp(bad, Standing.CUT_SHORT if trial.parts[0].node in self._lost else Standing.UNCONFIRMED)
        return FollowUp(bad, standing, next_trial)

    def _control_around(self, outcome: Outcome) -> Control:
        others = [control for control in self._controls if control.trial.parts != outcome.trial.parts]
        before = [control for control in others if control.round < outcome.round]
        after = [control for control in others if control.round > outcome.round]
        if not after:
            return Control.NOT_RUN_YET
        if not self._passes(after[0]):
            return Control.FAILED
        # Before the first control, the first round showed that the others pass.
        return Control.PASSED if not before or self._passes(before[-1]) else Control.UNUSABLE

    def _control(self, accused: Trial) -> Trial | None:
        """The first peer that still passes, or else the first."""
        chosen = None
        for history in self._good:
            parts = history[0].trial.parts
            if parts != accused.parts and parts[0].node not in self._lost:
                chosen = history if self._passes(history[-1]) else chosen or history
                if self._passes(history[-1]):
                    break
        return chosen[0].trial._replace(purpose=Purpose.CONTROL) if chosen else None


def failures(assessment: Assessment, classes: Iterable[Sequence[History]]) -> list[FollowUp]:
    """For each piece of work whose last try failed. `classes` are the histories of those that are alike."""
    found = []
    for alike in classes:
        if failing := [history for history in alike if not history[-1].ok]:
            peers = Peers(assessment, alike, lambda outcome: outcome.ok)
            found += [peers.follow_up(recurrence.streak(history, lambda item: not item.ok)) for history in failing]
    return found


def in_one_round(trials: Iterable[Trial | None], uses: Callable[[Trial], object]) -> Rounds:
    """The most urgent trials, and no two of them that use the same thing."""
    wanted = [trial for trial in trials if trial]
    if wanted:
        purpose = min({trial.purpose for trial in wanted}, key=_MOST_URGENT_FIRST.index)
        chosen: dict[object, Trial] = {}
        for trial in wanted:
            if trial.purpose is purpose:
                chosen.setdefault(uses(trial), trial)
        yield list(chosen.values())


def note_the_rest(assessment: Assessment, histories: Iterable[History], follow_ups: Iterable[FollowUp]) -> None:
    """Name the nodes whose follow-up the record lacks, and those that pass now but have failed again and again."""
    for follow_up in follow_ups:
        if follow_up.trial:
            assessment.lacks(follow_up.trial.purpose, follow_up.outcomes[0].trial.nodes, in_words(follow_up.outcomes))
    for history in histories:
        if len(history) > recurrence.COMEBACKS and history[-1].ok:
            failed = [outcome for outcome in history if not outcome.ok]
            if len(failed) >= recurrence.COMEBACKS:
                evidence = f"{in_words(failed)} It failed {len(failed)} of {len(history)} tries."
                assessment.conclude("suspect", "node", history[0].trial.nodes, "intermittent-failure", evidence)
