"""The whole probe of one group of nodes."""

from __future__ import annotations

from . import cards, reach, speed, transport, whole, within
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
    for step in (within.compute, within.interconnect, reach.pairs, speed.judge, reach.links, whole.prove):
        if ledger.open_nodes():
            yield from step(ledger)
    yield from cards.read_again(ledger)
    cards.give_hints(ledger)
