"""Blaming GPUs, and the rule that a node must have as much hardware as its peers."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ...._base.data import grouped
from ..assessment import Assessment
from ..checks import Check, Source
from ..expected import is_linked
from ..gpus import Gpu
from .comparison import odd_ones


class Reading(NamedTuple):
    node: str
    # None where it is about the whole node.
    gpu: Gpu | None
    value: float | None


class GpuFault(NamedTuple):
    gpu: Gpu
    cause: str
    evidence: str


def blame_gpus(assessment: Assessment, faults: Sequence[GpuFault], examined: Sequence[Gpu]) -> None:
    """What every GPU of a kind shows, on several nodes, is more likely the image's, a setting's or the room's."""
    if not faults:
        return
    peers = {assessment.kind_of(gpus[0]): gpus for gpus in grouped(examined, assessment.kind_of)}
    for alike in grouped(faults, lambda fault: (assessment.kind_of(fault.gpu), fault.cause)):
        places = {(fault.gpu.node, fault.gpu.number) for fault in alike}
        nodes, first = {node for node, __ in places}, alike[0]
        if len(nodes) > 1 and len(places) == len(peers[assessment.kind_of(first.gpu)]):
            evidence = f"Every {first.gpu.model} shows this. On {first.gpu.node}: {first.evidence}"
            assessment.conclude_unless_waived("suspect", "cluster", nodes, first.cause, evidence)
            assessment.note_cause(first.cause, places)
        else:
            for fault in alike:
                assessment.blame_gpu("faulty", *fault)


def as_much_as_peers(assessment: Assessment, check: Check, readings: Sequence[Reading]) -> None:
    """Nodes are compared by their least, since some are built with unlike slots."""
    known = [reading for reading in readings if reading.value is not None]
    by_node = {own[0].node: own for own in grouped(known, lambda reading: reading.node)}
    for peers in assessment.peer_groups(node for node in assessment.inspected if node in by_node):
        if len(peers) > 2:
            assessment.prove_by_peers(check.name, peers)
        least = {node: min(reading.value or 0 for reading in by_node[node]) for node in peers}
        for nodes, own, usual in odd_ones(least):
            if usual is None or own > usual:
                assessment.hint("node", nodes, "odd-one-out", f"It has {own:g} {check.unit}; like nodes differ.")
            elif check.source is Source.NODE_FACTS:
                evidence = f"It has {own:g} {check.unit}; most like nodes have {usual:g}."
                assessment.conclude_unless_waived("suspect", check.scope, nodes, check.cause, evidence)
            else:
                _blame_lesser(assessment, check, [reading for node in nodes for reading in by_node[node]], usual)
        # With too few nodes for a majority, a board's cards are held to each other.
        board = [reading for node in peers for reading in by_node[node] if reading.gpu and is_linked(reading.gpu)]
        if len(peers) < 3 and len(board) > 2:
            _blame_lesser(assessment, check, board, statistics.median_low(reading.value or 0 for reading in board))


def _blame_lesser(assessment: Assessment, check: Check, readings: Sequence[Reading], usual: float) -> None:
    for reading in readings:
        if reading.gpu and (reading.value or 0) < usual:
            evidence = f"{reading.gpu} has {reading.value:g} {check.unit}; most like it have {usual:g}."
            assessment.blame_gpu("suspect", reading.gpu, check.cause, evidence)
