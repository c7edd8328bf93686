"""The whole probe of one group of nodes."""

from __future__ import annotations

from . import reach, speed, transport, whole, within
from .ledger import Ledger
from .trials import Plan


def probe(ledger: Ledger) -> Plan[None]:
    for step in (
        within.inspect,
        within.compute,
        within.interconnect,
        reach.pairs,
        speed.judge,
        reach.links,
        whole.prove,
    ):
        if ledger.open_nodes():
            yield from step(ledger)
    if ledger.policy.backend == "nccl":
        transport.judge(ledger)
    # Only the last round makes a node healthy.
    if ledger.final:
        for node in ledger.final.trial.nodes:
            ledger.states.setdefault(node, "healthy")
