"""The search for what is at fault in a graph of pairs: which pairs to try next, and why."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ...._base.data import grouped
from .. import recurrence
from ..record import Sample, pair_of
from ..recurrence import Control, Standing
from ..trials import Purpose
from . import pairings
from .comebacks import comebacks
from .controls import FRESH, control_of, controlled_ends, trials_after
from .doubts import Doubt, Shape, doubts_in, links_to_follow, needs_another_partner
from .graph import Pair, PairGraph
from .new_partners import new_partners
from .partners import Partners

# Each try makes new connections, which may take another path. One pass does not clear a bad path among several.
_PASSES_AFTER_A_FAILURE = 4
_MOST_TRIALS_OF_A_LINK = 20
# Slowness is no longer followed up once this share of the controls was slow, in at least this many rounds.
_NOISY_SHARE, _NOISY_ROUNDS = 0.25, 25
_CLEARLY_FASTER = 1.25
# Pairs never spread quite evenly over the uplinks, so a batch is this much smaller than would just fit.
_HEADROOM = 0.6
# Crowded pairs are measured again in at most this many batches, and each pair at most this often.
_MOST_BATCHES, _MOST_SMALLER_BATCHES = 16, 3
_QUIETER = (Purpose.FEWER, Purpose.CONFIRM)
# A round has questions of one purpose, the earliest of these that anyone asks for.
_MOST_URGENT_FIRST = (
    Purpose.SURVEY,
    Purpose.CONTROL,
    Purpose.FEWER,
    Purpose.NEW_PARTNERS,
    Purpose.CONFIRM,
    Purpose.RETRY,
)


class Question(NamedTuple):
    pair: Pair
    purpose: Purpose
    # The most pairs that may run at once, if a slow answer is to mean anything.
    room: float = math.inf


class Search:
    """`survey` is a round of pairs that the caller wants measured before anything is doubted."""

    def __init__(self, graph: PairGraph, survey: Sequence[Pair] = ()) -> None:
        self.graph, self.survey = graph, survey

    @cached_property
    def _accusations(self) -> list[Doubt]:
        return [doubt._replace(standing=self._standing(doubt)) for doubt in doubts_in(self.graph)]

    @cached_property
    def comebacks(self) -> list[Doubt]:
        return list(comebacks(self.graph, self._accusations))

    @cached_property
    def doubts(self) -> list[Doubt]:
        named = {member for doubt in self.comebacks for member in doubt.members}
        return [
            doubt for doubt in self._accusations if doubt.shape is not Shape.LINK or named.isdisjoint(doubt.members)
        ]

    @cached_property
    def _is_too_noisy(self) -> bool:
        """Whether so many controls were slow that more trials would confirm nothing about speed."""
        slow = [sample for sample in self.graph.bad if sample.purpose is Purpose.CONTROL and sample.speed]
        if len({sample.round for sample in slow}) < _NOISY_ROUNDS:
            return False
        return len(slow) >= _NOISY_SHARE * sum(sample.purpose is Purpose.CONTROL for sample in self.graph.samples)

    def _standing(self, doubt: Doubt) -> Standing:
        """An open doubt ends where its next trial cannot be run, or where more trials would tell nothing."""
        graph = self.graph
        if not doubt.standing.is_open:
            return doubt.standing
        if doubt.shape is Shape.LINK and len(graph.of_pair(doubt.samples[0].pair)) >= _MOST_TRIALS_OF_A_LINK:
            return Standing.UNCONFIRMED
        if self._is_too_noisy and not doubt.is_failure:
            return Standing.UNCONFIRMED
        if (graph.lost or graph.explained) and not any(self._follow_up(doubt, Partners(graph))):
            return Standing.CUT_SHORT if any(member in graph.lost for member in doubt.members) else Standing.UNCONFIRMED
        return doubt.standing

    @cached_property
    def questions(self) -> list[Question]:
        """No two have a member in common."""
        if self.survey:
            return [Question(pair, Purpose.SURVEY) for pair in self.survey]
        if self.graph.has_changed and (missing := self._new_survey()):
            return [Question(pair, Purpose.SURVEY) for pair in missing]
        if not self.graph.bad and not self.doubts:
            return []
        return (
            self._follow_ups(Standing.NEEDS_CONTROL)
            or self._fewer_at_once()
            or [Question(pair, Purpose.NEW_PARTNERS) for pair in new_partners(self.graph)]
            or self._follow_ups(Standing.NEEDS_TRIAL)
            or self._retries()
        )

    def _new_survey(self) -> list[Pair]:
        graph = self.graph
        members = [member for member in graph.members if member not in graph.lost]
        rounds = (
            [pair for pair in pairs if pair_of(*pair) not in graph.explained] for pairs in pairings.chain(members)
        )
        return pairings.first_missing(rounds, [sample for sample in graph.samples if sample.round >= graph.since])

    def room_for(self, samples: Iterable[Sample]) -> float:
        """How many pairs may run beside one that is as slow as these. A dead pair is not dead from crowding."""
        fastest = max((sample.speed for sample in samples), default=0)
        if not fastest:
            return math.inf
        return max(self.graph.quiet_pairs, int(0.9 * self.graph.threshold.least / fastest))

    def _follow_ups(self, standing: Standing) -> list[Question]:
        partners = Partners(self.graph)
        doubts = (doubt for doubt in self.doubts if doubt.standing is standing)
        return [question for doubt in doubts for question in self._follow_up(doubt, partners)]

    def _follow_up(self, doubt: Doubt, partners: Partners) -> Iterator[Question]:
        if doubt.standing is Standing.NEEDS_CONTROL:
            yield from self._controls(doubt, partners)
        elif (pair := self.fresh_pair(doubt, partners)) and all(map(partners.is_free, pair)):
            partners.take(*pair)
            room = 1 if doubt.shape is Shape.ALL and not doubt.is_failure else self.room_for(doubt.samples)
            yield Question(pair, Purpose.CONFIRM, room)

    def fresh_pair(self, doubt: Doubt, partners: Partners) -> Pair | None:
        graph, accused = self.graph, [member for member in doubt.members if partners.is_free(member)]
        if not accused:
            return None
        if doubt.shape is Shape.LINK:
            return doubt.samples[0].pair
        if doubt.shape is Shape.ALL:
            # The pair whose worst trial is the best is the likeliest to hold no faulty member.
            tried = (sample for sample in reversed(graph.samples) if all(map(partners.is_free, sample.pair)))
            by_pair = grouped(tried, lambda sample: sample.pair)
            best = max(by_pair, key=lambda own: min(sample.speed for sample in own), default=None)
            return best[0].pair if best else None
        member, group = accused[len(doubt.samples) % len(accused)], 0
        if doubt.shape is Shape.MEMBER and doubt.samples and not doubt.is_failure:
            # If it belongs to any group, then to the one with which it did best.
            group = graph.group_of[max(doubt.samples, key=lambda sample: sample.speed).other(member)]
        met = {sample.other(member) for sample in graph.streak(member)}
        # A member that has passed before is most likely to do so again with the same partner, which may share its leaf.
        former = (sample.other(member) for sample in reversed(graph.history[member]) if not graph.is_bad(sample))
        for partner in former if doubt.shape is Shape.MEMBER else ():
            if partner not in met and partner in graph.group_of and partners.is_free(partner):
                return partner, member

        def worse(partner: str) -> tuple[bool, bool, int]:
            """A partner that has just passed brings the control before the trial with it."""
            last = graph.history[partner][-1]
            return graph.is_bad(last), partner in met, -last.round

        used_up = (
            doubt.confirming[0].pair if doubt.shape is Shape.MEMBER and needs_another_partner(doubt.confirming) else ()
        )
        nearby = partners.near(member, group, used_up, worse)
        return (nearby, member) if nearby else None

    def _controls(self, doubt: Doubt, partners: Partners) -> Iterator[Question]:
        graph = self.graph
        trial = next(sample for sample in reversed(doubt.samples) if sample.purpose in FRESH)
        for end in controlled_ends(graph, trial):
            if control_of(graph, trial, end)[0] is not Control.NOT_RUN_YET or not partners.is_free(end):
                continue
            was_good = {sample.other(end): not graph.is_bad(sample) for sample in graph.history[end]}

            def worse(other: str, was_good: dict[str, bool] = was_good) -> tuple[bool, bool]:
                return not was_good.get(other, True), other in was_good

            if other := partners.near(end, graph.group_of[end], trial.pair, worse):
                partners.take(end, other)
                was_crowded = bool(trials_after(graph, end, trial))
                yield Question((end, other), Purpose.CONTROL, graph.quiet_pairs if was_crowded else math.inf)

    def _fewer_at_once(self) -> list[Question]:
        """Measure again the pairs between groups that may have been crowded, unless that has helped none."""
        graph = self.graph
        crowded = [
            sample for sample in graph.bad if graph.may_be_crowded(sample) and not graph.is_inside_a_group(sample)
        ]
        quieter = [sample for sample in graph.samples if sample.purpose in _QUIETER] if crowded else []
        if quieter and not any(map(self._did_better, quieter)):
            return []
        partners, questions = Partners(graph), []
        for sample in sorted(crowded, key=lambda sample: -sample.speed):
            samples = graph.of_pair(sample.pair)
            tries = sum(item.purpose in _QUIETER for item in samples)
            if tries < _MOST_SMALLER_BATCHES and samples[-1] is sample and all(map(partners.is_free, sample.pair)):
                partners.take(*sample.pair)
                # If it had its fair share of a bottleneck, then this share of the pairs leaves it enough.
                share = max(_HEADROOM * sample.speed / graph.threshold.least, 1 / _MOST_BATCHES)
                crowd = sample.crowd if tries else graph.rivals(sample)
                questions.append(Question(sample.pair, Purpose.FEWER, max(1, round(share * crowd))))
        return questions

    def _did_better(self, sample: Sample) -> bool:
        earlier = [item.speed for item in self.graph.of_pair(sample.pair) if item.round < sample.round]
        return not self.graph.is_bad(sample) or bool(earlier and sample.speed > _CLEARLY_FASTER * max(earlier))

    def _retries(self) -> list[Question]:
        """A pair that has passed since it was bad must pass a few times more, unless it was only slow once."""
        graph, partners, questions = self.graph, Partners(self.graph), []
        partners.take(*{end for doubt in self.comebacks for end in doubt.members if partners.is_free(end)})
        for pair in links_to_follow(graph):
            samples = graph.of_pair(pair)
            bad = [sample for sample in samples if graph.is_bad(sample) and not graph.is_unclear(sample)]
            needed = _PASSES_AFTER_A_FAILURE if any(not sample.speed for sample in bad) else min(len(bad), 2)
            passes = recurrence.streak(samples, lambda sample: not graph.is_bad(sample))
            if 0 < len(passes) < needed and len(samples) < _MOST_TRIALS_OF_A_LINK and all(map(partners.is_free, pair)):
                partners.take(*pair)
                questions.append(Question(pair, Purpose.RETRY, self.room_for(bad)))
        return questions


def next_round(searches: Iterable[Search]) -> list[tuple[Search, Question]]:
    """The questions to ask at once, of searches whose pairs could crowd each other."""
    asked = [(search, question) for search in searches for question in search.questions]
    if not asked:
        return []
    purpose = min((question.purpose for __, question in asked), key=_MOST_URGENT_FIRST.index)
    return fitting([item for item in asked if item[1].purpose is purpose])


def fitting(asked: Sequence[tuple[Search, Question]]) -> list[tuple[Search, Question]]:
    """As many as leave each its room, spread evenly over the fabric. One pair on several rails counts once."""
    bundles = grouped(asked, lambda item: pair_of(*item[1].pair))
    rooms = [min(question.room for __, question in bundle) for bundle in bundles]
    count = sum(room > place for place, room in enumerate(sorted(rooms, reverse=True)))
    roomy = [bundle for bundle, room in zip(bundles, rooms) if room >= count]
    roomy.sort(key=lambda bundle: bundle[0][0].graph.place[bundle[0][1].pair[0]])
    return [item for step in range(count) for item in roomy[step * len(roomy) // count]]
