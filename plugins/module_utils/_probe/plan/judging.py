"""Recording a check's figures, and the rules that need no second measurement."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.data import grouped
from .checks import Check, Source
from .comparison import odd_ones
from .expected import is_linked
from .gpus import Gpu
from .ledger import Ledger
from .trials import Outcome, Trial


class Reading(NamedTuple):
    node: str
    # None where it is about the whole node.
    gpu: Gpu | None
    value: float | None
    # What measures it again, where something can.
    trial: Trial | None = None


class Fault(NamedTuple):
    gpu: Gpu
    cause: str
    evidence: str


def reading_of(ledger: Ledger, check: Check, outcome: Outcome) -> Reading:
    node = outcome.trial.parts[0].node
    if check.source is Source.INSIDE:
        return Reading(node, None, outcome.busbw if outcome.ok else None, outcome.trial)
    value = outcome.ranks[0].get("figures", {}).get(check.name) if outcome.ok else None
    return Reading(node, ledger.gpu_of(outcome.trial), value, outcome.trial)


def record(ledger: Ledger, check: Check, readings: Sequence[Reading]) -> None:
    for own in grouped(readings, lambda reading: reading.node):
        ledger.figures.setdefault(own[0].node, {})[check.name] = [reading.value for reading in own]


def blame_gpus(ledger: Ledger, faults: Sequence[Fault], examined: Sequence[Gpu]) -> None:
    """What every GPU of a kind shows, on several nodes, is more likely the image's, a setting's or the room's."""
    peers = {ledger.kind_of(gpus[0]): gpus for gpus in grouped(examined, ledger.kind_of)}
    for alike in grouped(faults, lambda fault: (ledger.kind_of(fault.gpu), fault.cause)):
        places = {(fault.gpu.node, fault.gpu.number) for fault in alike}
        nodes, first = {node for node, __ in places}, alike[0]
        if len(nodes) > 1 and len(places) == len(peers[ledger.kind_of(first.gpu)]):
            evidence = f"Every {first.gpu.model} shows this. On {first.gpu.node}: {first.evidence}"
            ledger.conclude_unless_waived("suspect", "cluster", nodes, first.cause, evidence)
            ledger.note_cause(first.cause, places)
        else:
            for fault in alike:
                ledger.blame_gpu("faulty", *fault)


def as_much_as_peers(ledger: Ledger, check: Check, readings: Sequence[Reading]) -> None:
    """Nodes are compared by their least, since some are built with unlike slots."""
    known = [reading for reading in readings if reading.value is not None]
    by_node = {own[0].node: own for own in grouped(known, lambda reading: reading.node)}
    for peers in ledger.peer_groups(node for node in ledger.inspected if node in by_node):
        if len(peers) > 2:
            ledger.prove_by_peers(check.name, peers)
        least = {node: min(reading.value or 0 for reading in by_node[node]) for node in peers}
        for nodes, own, usual in odd_ones(least):
            if usual is None or own > usual:
                ledger.hint("node", nodes, "odd-one-out", f"It has {own:g} {check.unit}; like nodes differ.")
            elif check.source is Source.NODE_FACTS:
                evidence = f"It has {own:g} {check.unit}; most like nodes have {usual:g}."
                ledger.conclude_unless_waived("suspect", check.scope, nodes, check.cause, evidence)
            else:
                _blame_lesser(ledger, check, [reading for node in nodes for reading in by_node[node]], usual)
        # With too few nodes for a majority, a board's cards are held to each other.
        board = [reading for node in peers for reading in by_node[node] if reading.gpu and is_linked(reading.gpu)]
        if len(peers) < 3 and len(board) > 2:
            _blame_lesser(ledger, check, board, statistics.median_low(reading.value or 0 for reading in board))


def _blame_lesser(ledger: Ledger, check: Check, readings: Sequence[Reading], usual: float) -> None:
    for reading in readings:
        if reading.gpu and (reading.value or 0) < usual:
            evidence = f"{reading.gpu} has {reading.value:g} {check.unit}; most like it have {usual:g}."
            ledger.blame_gpu("suspect", reading.gpu, check.cause, evidence)
