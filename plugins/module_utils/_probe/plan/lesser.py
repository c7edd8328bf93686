"""The speed of a node that has fewer GPUs or ports than its peers, and so has no equal to be held to."""

from __future__ import annotations

from ..._base.text import listing
from .diagnosis import Diagnosis
from .hardware import rdma_gbit
from .ledger import Ledger
from .rails import blame_node
from .trials import Plan

# GPUs that have lost their own NIC share another, and the slowest rank sets the pace. So this is wide.
_LEAST_SHARE = 0.25


def judge(ledger: Ledger) -> Plan[None]:
    """A waiver accepts the missing hardware. It does not accept any speed at all."""
    for peers in ledger.peer_groups(ledger.open_nodes()):
        usual = max(ledger.speed_classes(peers), key=len)
        partners = [node for node in usual if node in ledger.speed_judged][:2]
        members = set(usual)
        unjudged = [node for node in peers if node not in members and node not in ledger.speed_judged]
        if len(partners) == 2:
            for node in unjudged:
                yield from _examine(ledger, node, partners)


def _examine(ledger: Ledger, node: str, partners: list[str]) -> Plan[None]:
    own, whole = ledger.facts[node], ledger.facts[partners[0]]
    amounts = ((len(own["gpus"]), len(whole["gpus"])), (rdma_gbit(own), rdma_gbit(whole)))
    share = _LEAST_SHARE * min((min(has / usual, 1) for has, usual in amounts if usual), default=1)
    reference = yield from ledger.measure_pair(partners[0], partners[1], "measuring again, alone")
    speeds = []
    for partner in partners:
        outcome = yield from ledger.measure_pair(partner, node, "measuring again, alone")
        if not (outcome.ok and reference.ok) or outcome.busbw >= share * reference.busbw:
            return
        speeds.append(f"{outcome.busbw:.3g} GB/s with {partner}")
    evidence = (
        f"{node} reached {listing(speeds)}, where they reach {reference.busbw:.3g}. Its lesser hardware does not "
        "explain that."
    )
    yield from blame_node(ledger, node, partners[0], Diagnosis("slow-node", evidence))
