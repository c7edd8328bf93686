"""The rounds across the network. Each step takes the nodes that the steps before it have not accused."""

from __future__ import annotations

from collections.abc import Sequence

from ..assessment import Assessment
from ..record import among
from ..symptoms import in_words
from ..trials import Purpose, Rounds
from . import bad_rails, findings, speed_hints, transport
from .full_allreduce import LastRound
from .halves import Halves
from .layer import Layer, rounds_for, without_accused
from .node_pairs import NodePairs
from .nvlink import Domains


def judge(assessment: Assessment) -> Rounds:
    record = assessment.record
    everyone = nodes = _nodes_to_pair(assessment)
    layers: list[Layer] = []

    def search(*fabrics: Sequence[Layer]) -> Rounds:
        nonlocal nodes
        new = [layer for own in fabrics for layer in own]
        yield from rounds_for(assessment, *fabrics)
        yield from bad_rails.rounds_for(assessment, [layer for layer in new if layer.rail is None])
        layers.extend(new)
        nodes = without_accused(nodes, new, assessment.policy)

    last_round = LastRound(assessment)
    pairs = NodePairs(assessment, nodes, among(record.samples(), [nodes])[0], last_round.pairs_stale_before)
    yield from search([pairs.connectivity])
    if problem := transport.unused_fabric(assessment, everyone):
        assessment.problems.append(problem)
        assessment.states.update(dict.fromkeys(everyone, "untested"))
        return
    yield from search(pairs.speed)
    yield from search(list(pairs.slower_classes()))
    for layer in pairs.degraded_nodes(nodes):
        yield from search([layer])

    halves = _halves(assessment, everyone, nodes)
    for own in halves:
        yield from own.rounds()
    yield from search([layer for own in halves for layer in own.rail_layers(own.passed)])
    left = set(nodes)
    largest = [node for own in halves[-1:] for node in own.passed if node in left]
    for own in halves[-1:]:
        yield from own.rounds_for_the_floor(largest)

    domains = Domains(assessment, nodes)
    yield from search(*domains.connectivity())
    yield from search(*domains.speed())
    nodes = assessment.with_agents(nodes)
    yield from last_round.rounds(nodes)

    # Nothing more is needed, or the record ends here.
    assessment.blame(findings.blames_for(assessment, layers))
    _note_open_doubts(assessment, layers)
    if assessment.policy.all_pairs and pairs.connectivity.search.survey:
        assessment.lacks(Purpose.SURVEY, everyone, "ddp_probe_all_pairs asks for pairs that were not tried.")
    for own in halves:
        assessment.lacks(Purpose.HALVES, own.passed if not own.totals and any(own.rounds()) else [])
    for own in halves[-1:]:
        own.judge_bisection(largest)
    domains.say_what_was_not_tested()
    speed_hints.hint_at_waivers(assessment, layers)
    unsteady = speed_hints.hint_at_slow_trials(assessment, layers)
    pairs.hint_at_slow_twins()
    for own in halves:
        own.note_rails(unsteady)
    last_round.judge(nodes, unsteady)
    speed_hints.note_what_was_judged(assessment, layers, unsteady)
    if assessment.policy.backend == "nccl":
        transport.judge(assessment)


def _nodes_to_pair(assessment: Assessment) -> list[str]:
    """A node whose agent is gone stays in the search if it has taken part in it."""
    nodes, lost = assessment.open_nodes(), assessment.record.lost
    if not lost:
        return nodes
    took_part = {node for sample in assessment.record.samples() for node in sample.pair}
    return [node for node in nodes if node in took_part or node not in lost]


def _halves(assessment: Assessment, everyone: Sequence[str], passed: Sequence[str]) -> list[Halves]:
    """For each class of like nodes. The largest is last."""
    left = set(passed)
    classes = assessment.speed_classes(everyone)
    halves = [
        Halves(assessment, peers, [node for node in peers if node in left]) for peers in classes if len(peers) > 1
    ]
    return sorted(halves, key=lambda own: len(own.passed))


def _note_open_doubts(assessment: Assessment, layers: Sequence[Layer]) -> None:
    for layer in layers:
        for doubt in layer.search.doubts:
            if doubt.standing.is_open and doubt.samples:
                least = layer.graph.threshold.least
                source = "your floor or baseline" if least == layer.users_floor else "like pairs and their ports"
                slow = f"{findings.speeds_in_words(doubt.samples)}. By {source}, a pair must reach {least:.3g}."
                seen = in_words([sample.outcome for sample in doubt.samples]) or slow
                assessment.lacks(Purpose.CONFIRM, doubt.members, seen)
            elif doubt.standing.is_open:
                assessment.lacks(Purpose.SURVEY, doubt.members)
