"""Whose speed was judged, and hints for the slow trials that no finding explains."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from ...._base.cause import FLOOR, NETWORK_SPEED, NVLINK_DOMAIN
from ...._base.text import listing
from ..assessment import Assessment, scope_for
from ..record import Sample
from ..recurrence import Standing
from . import findings, thresholds
from .doubts import Shape
from .graph import WORKS
from .layer import Layer


def hint_at_waivers(assessment: Assessment, layers: Sequence[Layer]) -> None:
    slow_ports: dict[str, Layer] = {}
    for layer in layers:
        if waived := layer.waived_majority(assessment.policy):
            doubt = next(doubt for doubt in layer.search.doubts if doubt.shape is Shape.MOST)
            assessment.hint("cluster", waived, *findings.explain(assessment, layer, doubt)[:2])
        if layer.graph.threshold.floor < layer.port_floor > thresholds.best_speed(layer.graph.samples):
            slow_ports.update(dict.fromkeys(layer.graph.members, layer))
    if slow_ports:
        layer = next(iter(slow_ports.values()))
        evidence = (
            f"The best pair reached {thresholds.best_speed(layer.graph.samples):.3g} GB/s on a rail. "
            f"Its port and PCIe link should give at least {layer.port_floor:.3g}."
        )
        assessment.hint(scope_for(slow_ports), slow_ports, "slow-rail", evidence)


def hint_at_slow_trials(assessment: Assessment, layers: Sequence[Layer]) -> set[str]:
    """Name the nodes. Return those that were slow too often for their speed to count as judged."""
    unexplained = set(assessment.open_nodes())
    clear: list[Sample] = []
    # For each node, the rounds in which it was slow, and those of them in which crowding does not explain that.
    slow_rounds: dict[str, set[int]] = defaultdict(set)
    clear_rounds: dict[str, set[int]] = defaultdict(set)
    unconfirmed: set[str] = set()
    for layer in layers:
        nodes = unexplained.difference(layer.waived_majority(assessment.policy))
        for sample in layer.graph.bad:
            if sample.speed and nodes.issuperset(sample.pair):
                is_clear = not layer.graph.may_be_crowded(sample)
                clear += [sample] if is_clear else []
                for node in sample.pair:
                    slow_rounds[node].add(sample.round)
                    clear_rounds[node].update([sample.round] if is_clear else [])
        doubts = (doubt for doubt in layer.search.doubts if doubt.standing is not Standing.CONFIRMED)
        unconfirmed.update(node for doubt in doubts for node in doubt.members)
    unsteady = {node for node, rounds in clear_rounds.items() if rounds}
    if unsteady:
        slowest = sorted(clear, key=lambda sample: sample.speed)
        evidence = f"{findings.speeds_in_words(slowest)}, which is slow. Later trials did not confirm a fault."
        assessment.hint(scope_for(unsteady), unsteady, "speed-unsteady", evidence)
    if congested := [node for node, rounds in slow_rounds.items() if len(rounds) > 1 and node not in unsteady]:
        evidence = f"Pairs with {listing(congested, 4)} were slow more than once, but only beside other slow pairs."
        assessment.hint(scope_for(congested), congested, "congestion", evidence)
    return unconfirmed | {node for node, rounds in clear_rounds.items() if len(rounds) > 1}


def note_what_was_judged(assessment: Assessment, layers: Sequence[Layer], unsteady: Collection[str]) -> None:
    """Without a floor it takes three like nodes, or no pair is known to be fast."""
    for layer in layers:
        if layer.is_degraded or layer.graph.threshold is WORKS:
            continue
        nodes = [node for node in layer.graph.members if node not in unsteady]
        has_peers = len(layer.graph.members) > 2 and layer.rail is None and not layer.search.survey
        if layer.domain:
            assessment.prove_by_peers(NVLINK_DOMAIN, nodes if has_peers else [])
            continue
        if has_peers or layer.graph.threshold.floor:
            assessment.speed_judged.update(nodes)
        if layer.users_floor:
            assessment.prove(FLOOR, nodes)
            assessment.prove(NETWORK_SPEED, nodes)
            if thresholds.earlier_speed(assessment, layer.graph.members):
                assessment.compared_with_baseline.update(layer.graph.members)
        elif has_peers:
            assessment.prove_by_peers(NETWORK_SPEED, nodes)
