"""The searches among whole nodes, over their NICs or over NVLink: first whether they work, and then how fast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, zip_longest

from ..assessment import Assessment
from ..record import Sample, among, by_themselves
from ..trials import Purpose
from . import pairings, thresholds
from .doubts import Shape
from .graph import WORKS, Pair, PairGraph
from .layer import Layer
from .search import Search


class NodePairs:
    """Passes before the round `since` are out of date. With `domain`, the nodes meet over that domain's NVLink."""

    def __init__(
        self, assessment: Assessment, nodes: list[str], samples: Sequence[Sample], since: int = 0, domain: str = ""
    ) -> None:
        self._assessment, self._nodes, self._domain = assessment, nodes, domain
        self._samples = by_themselves(samples) if domain else samples
        self._classes = assessment.speed_classes(nodes)
        self._unmeasured = self._survey(since)
        # Until the pairs have been measured again the old passes count, so a record that ends here keeps its findings.
        self._since = 0 if self._unmeasured else since

    @cached_property
    def connectivity(self) -> Layer:
        """Any two nodes can partner each other here, so a node that has no like one is tested too."""
        graph = PairGraph(self._nodes, self._samples, WORKS, self._assessment.record.lost, self._since)
        return Layer(Search(graph, self._unmeasured), domain=self._domain)

    def _survey(self, since: int) -> list[Pair]:
        if self._assessment.policy.all_pairs and not self._domain:
            done = len({sample.round for sample in self._samples if sample.purpose is Purpose.SURVEY})
            every_pair = pairings.round_robin(self._assessment.with_agents(self._nodes), done)
            if missing := pairings.first_missing(every_pair, self._samples):
                return missing
        classes = [peers for peers in map(self._assessment.with_agents, self._classes) if peers]
        rounds = [list(chain(*same)) for same in zip_longest(*map(pairings.chain, classes), fillvalue=[])]
        fresh = [sample for sample in self._samples if sample.round >= since]
        return pairings.first_missing([*rounds, _twins_with_others(classes)], fresh)

    @cached_property
    def _timed(self) -> list[Sample]:
        return [sample for sample in self._samples if sample.purpose is not Purpose.NARROWING]

    @cached_property
    def speed(self) -> list[Layer]:
        """For each set of like nodes that work with each other.

        The ends of a dead link and the nodes behind a dead uplink take part. One of them may be slow as well, or be all
        that another node has on its side of a slow uplink.
        """
        graph, aside = self.connectivity.graph, self.connectivity.accused(Shape.GROUP, Shape.LINK)
        if not graph.groups:
            return []
        layers: list[Layer] = []
        for peers, samples in zip(self._classes, among(self._timed, self._classes)):
            sets: list[list[str]] = [[] for __ in graph.groups]
            for node in peers:
                if node not in aside and node in graph.group_of:
                    sets[graph.group_of[node]].append(node)
            layers += self._speed_layers(peers, samples, [members for members in sets if len(members) > 1])
        return layers

    def _speed_layers(self, peers: Sequence[str], samples: list[Sample], sets: list[list[str]]) -> Iterator[Layer]:
        assessment = self._assessment
        yardsticks = thresholds.yardsticks(assessment, peers, samples)
        users_floor = port_floor = 0.0
        if not self._domain:
            users_floor = thresholds.users_floor(assessment, peers, yardsticks)
            if not assessment.rails(peers[0]):
                port_floor = thresholds.port_floor(assessment, peers, yardsticks)
        floor = max(users_floor, thresholds.enforced(assessment, port_floor))
        threshold = thresholds.for_pairs(assessment, yardsticks, floor)
        dead_links = {doubt.samples[0].pair for doubt in self.connectivity.search.doubts if doubt.shape is Shape.LINK}
        for members, own, measured in zip(sets, among(samples, sets), among(yardsticks, sets)):
            graph = PairGraph(members, own, threshold, assessment.record.lost, self._since, explained=dead_links)
            survey = _towards_a_fast_pair(assessment, assessment.with_agents(members), measured, len(peers))
            yield Layer(Search(graph, survey), domain=self._domain, users_floor=users_floor, port_floor=port_floor)

    def slower_classes(self) -> Iterator[Layer]:
        """A waiver of `uneven-speed` accepts two classes of speed, but not a node that is slow within its class."""
        for layer in self.speed:
            if slow := layer.waived_majority(self._assessment.policy):
                (samples,) = among(self._timed, [slow])
                yield from self._speed_layers(slow, samples, [list(slow)])

    def degraded_nodes(self, nodes: Sequence[str]) -> Iterator[Layer]:
        """Those with fewer GPUs or ports than their peers, and too few equals to be compared with."""
        assessment = self._assessment
        for peers in assessment.peer_groups(nodes) if len(self._classes) > 1 else []:
            usual, *others = sorted(assessment.speed_classes(peers), key=len, reverse=True)
            for degraded in (alike for alike in others if len(alike) < 3 <= len(usual)):
                chosen = {*usual, *degraded}
                members = [node for node in peers if node in chosen]
                (samples,), (of_usual,) = among(self._timed, [members]), among(self._timed, [usual])
                best = thresholds.best_speed(thresholds.yardsticks(assessment, usual, of_usual))
                threshold = thresholds.for_degraded(assessment, degraded[0], usual[0], best)
                graph = PairGraph(members, samples, threshold, assessment.record.lost, joined=usual)
                yield Layer(Search(graph), is_degraded=True)

    def hint_at_slow_twins(self) -> None:
        """Two like nodes cannot be compared with each other, but what they reach with another kind can."""
        for twins in (peers for peers in self._classes if len(peers) == 2):
            own = [[sample for sample in self._timed if node in sample.pair] for node in twins]
            (low, slow), (high, fast) = sorted(zip(map(thresholds.best_speed, own), twins))
            if 0 < 2 * low < high and not self._assessment.states.keys() & twins:
                evidence = (
                    f"{slow} reached at most {low:.3g} GB/s. The like node {fast} reached {high:.3g} with another kind."
                )
                self._assessment.hint("node", [slow], "speed-unsteady", evidence)


def _twins_with_others(classes: Sequence[list[str]]) -> list[Pair]:
    largest, *others = sorted(classes, key=len, reverse=True) or [[]]
    twins = [node for peers in others if len(peers) == 2 for node in peers]
    return list(zip(largest, twins))


def _towards_a_fast_pair(
    assessment: Assessment, nodes: list[str], samples: Sequence[Sample], class_size: int
) -> list[Pair]:
    """The next round that is needed before the best pair can be trusted to be a healthy one.

    Every pair so far could hold a slow node, so that all look alike. With a healthy majority that is ruled out by more
    separate pairs than there can be slow nodes, or by a closed ring.
    """
    most_slow = max(1, (class_size - 1) // 2 - (class_size - len(nodes)))
    if len(nodes) < 2 or len(pairings.disjoint([sample.pair for sample in samples if sample.speed])) > most_slow:
        return []
    ring = [*pairings.chain(nodes), [(nodes[-1], nodes[0])]]
    missing = pairings.first_missing(ring, samples)
    if missing and assessment.policy.backend == "gloo":
        # The other nodes work too, so that these pairs share the CPUs as the earlier ones did.
        taken = {node for pair in missing for node in pair}
        return [*missing, *pairings.neighbours([node for node in nodes if node not in taken])]
    return missing
