"""Narrowing a node's network fault to single rails: one GPU with its NIC, against the same GPU of a good node."""

from __future__ import annotations

from ..._base.text import listing
from .diagnosis import Diagnosis
from .ledger import Ledger
from .trials import Part, Plan, Trial


def blame_node(ledger: Ledger, node: str, partner: str, diagnosis: Diagnosis, share: float | None = None) -> Plan[None]:
    """Record the fault. With `share`, a rail under that share of the best one is bad too."""
    # Nothing else may take the node for a partner meanwhile.
    ledger.states[node] = "faulty"
    gpus, bad = ledger.part(node).gpus[: len(ledger.part(partner).gpus)], []
    if len(gpus) > 1:
        outcomes = yield [Trial("speed", (Part(partner, (gpu,)), Part(node, (gpu,))), "each rail") for gpu in gpus]
        best = max((outcome.busbw for outcome in outcomes if outcome.ok), default=0)
        bad = [gpu for gpu, outcome in zip(gpus, outcomes) if not outcome.ok or outcome.busbw < (share or 0) * best]
    if 0 < len(bad) < len(gpus):
        evidence = f"{diagnosis.evidence} Only the rail of GPU {listing(map(str, bad))} shows it."
        ledger.conclude("faulty", "nic", [node], diagnosis.cause, evidence, diagnosis.fix)
    else:
        ledger.conclude("faulty", "node", [node], *diagnosis)
