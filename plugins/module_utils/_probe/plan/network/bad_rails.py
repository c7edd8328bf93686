"""Narrowing an accused node's fault down to single rails: each GPU with its NIC, against the same GPU of a partner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..assessment import Assessment
from ..record import Sample, pair_of
from ..recurrence import Standing
from ..trials import Purpose, Rounds
from .doubts import Doubt, Shape
from .graph import Pair
from .layer import Layer, pair_trial
from .pairings import disjoint
from .partners import Partners
from .search import Question, Search, fitting

_CLEARLY_FASTER = 2


class BadRails:
    """For the confirmed doubts of a layer of whole nodes."""

    def __init__(self, assessment: Assessment, layer: Layer) -> None:
        self._assessment, self._layer = assessment, layer
        self._doubts = [
            doubt
            for doubt in layer.search.doubts
            if doubt.standing is Standing.CONFIRMED
            and assessment.rails(doubt.members[0])
            and (doubt.shape is Shape.MEMBER or (doubt.shape is Shape.ALL and doubt.is_failure))
        ]
        # For each node and each partner of it, the speed of each rail.
        self._speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for sample in self._samples():
            for node in sample.pair:
                self._speeds[node][sample.other(node)].append(sample.speed)

    def _samples(self) -> Iterator[Sample]:
        for rail in range(max((self._assessment.rank_count(doubt.members[0]) for doubt in self._doubts), default=0)):
            samples = self._assessment.record.samples(bool(self._layer.domain), rail)
            yield from (sample for sample in samples if sample.purpose is Purpose.EACH_RAIL)

    def speeds(self, doubt: Doubt) -> list[float]:
        """Each rail's with a good partner, or where no pair is good with any. It is empty before they are measured."""
        graph = self._layer.graph
        partners = graph.place if doubt.shape is Shape.ALL else graph.group_of
        found = (speeds for node in doubt.members for other, speeds in self._speeds[node].items() if other in partners)
        return next(found, [])

    def of(self, doubt: Doubt) -> tuple[int, ...]:
        """The bad ones. None are named where all are alike."""
        speeds = self.speeds(doubt)
        least = 0 if doubt.is_failure else self._layer.graph.threshold.share * max(speeds, default=0)
        bad = tuple(rail for rail, speed in enumerate(speeds) if not speed or speed < least)
        return bad if len(bad) < len(speeds) else ()

    def works_with_another_accused(self, doubt: Doubt) -> bool:
        """Nodes behind a bad uplink and a bad rail switch are bad on every rail with others, but not together."""
        with_others = max(self.speeds(doubt), default=0)
        tried = self._speeds[doubt.members[0]].items()
        return any(
            other in self._layer.graph.place and max(own) > _CLEARLY_FASTER * with_others for other, own in tried
        )

    def questions(self) -> list[tuple[Search, Question]]:
        search, partners, asked = self._layer.search, Partners(self._layer.graph), []
        for doubt in self._doubts:
            if not self.speeds(doubt) and (pair := search.fresh_pair(doubt, partners)):
                partners.take(*pair)
                asked.append(Question(pair, Purpose.EACH_RAIL, search.room_for(doubt.samples)))
        return [(search, question) for question in asked or self._among_accused()]

    def _among_accused(self) -> list[Question]:
        accused = [doubt.members[0] for doubt in self._doubts if doubt.shape is Shape.MEMBER and not self.of(doubt)]
        accused = self._assessment.with_agents(accused)
        pairs: list[Pair] = [
            pair_of(*pair) for pair in zip(accused, accused[1:]) if pair[1] not in self._speeds[pair[0]]
        ]
        return [Question(pair, Purpose.EACH_RAIL) for pair in disjoint(pairs) if self._assessment.rails(*pair)]


def rounds_for(assessment: Assessment, layers: Sequence[Layer]) -> Rounds:
    """The layers have no accused node in common, but may share partners. So they take turns."""
    for layer in layers:
        pairs = [question.pair for __, question in fitting(BadRails(assessment, layer).questions())]
        nvlink = bool(layer.domain)
        if trials := [
            pair_trial(assessment, pair, Purpose.EACH_RAIL, rail, nvlink)
            for pair in pairs
            for rail in assessment.rails(*pair)
        ]:
            yield trials
