"""The whole probe of one group of nodes."""

from __future__ import annotations

from ..._base.cause import RAILS
from . import cards, domains, rails, reach, speed, spine, switches, transport, whole, within
from .ledger import Ledger
from .trials import Plan


def probe(ledger: Ledger) -> Plan[None]:
    if ledger.open_nodes():
        yield from within.inspect(ledger)
    yield from exercise(ledger)
    if ledger.policy.backend == "nccl":
        transport.judge(ledger)
    # Only the last round makes a node healthy.
    if ledger.final:
        for node in ledger.final.trial.nodes:
            ledger.states.setdefault(node, "healthy")


def exercise(ledger: Ledger) -> Plan[None]:
    """Everything that loads the nodes, and then what their cards say of it. A burn-in repeats this."""
    for step in (
        within.compute,
        within.interconnect,
        _pairs,
        speed.judge,
        spine.judge,
        reach.links,
        domains.judge,
        whole.prove,
    ):
        if ledger.open_nodes():
            yield from step(ledger)
    yield from rails.try_accused_together(ledger)
    yield from cards.read_again(ledger)
    cards.give_hints(ledger)
    switches.merge_rail_findings(ledger)
    if ledger.policy.backend == "nccl":
        for node, speeds in ledger.rails.items():
            ledger.figures[node][RAILS] = [speeds.get(gpu) for gpu in ledger.part(node).gpus]


def _pairs(ledger: Ledger) -> Plan[None]:
    ledger.paired = ledger.paired or ledger.open_nodes()
    yield from reach.pairs(ledger)
