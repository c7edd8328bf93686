"""Narrowing a node's network fault to single rails: one GPU with its NIC, against the same GPU of a good node."""

from __future__ import annotations

from collections.abc import Iterable

from ..._base.text import listing
from .diagnosis import Diagnosis
from .ledger import Ledger
from .trials import Part, Plan, Trial, together

_CLEARLY_LESS = 0.5


def rails_name(gpus: Iterable[int]) -> str:
    return f"the rail of GPU {listing(map(str, gpus))}"


def rail_trial(ledger: Ledger, one: str, other: str, gpu: int, purpose: str) -> Trial:
    return Trial("speed", (Part(one, (gpu,)), Part(other, (gpu,))), purpose, nvlink=ledger.policy.over_nvlink)


def bad_rails(ledger: Ledger, one: str, other: str, share: float = 0) -> Plan[list[int]]:
    """Those that fail, or are under `share` of the best. None are named where all are alike."""
    gpus = ledger.part(one).gpus[: len(ledger.part(other).gpus)]
    if len(gpus) < 2:
        return []
    outcomes = yield [rail_trial(ledger, one, other, gpu, "each rail") for gpu in gpus]
    best = max(outcome.speed for outcome in outcomes)
    bad = [gpu for gpu, outcome in zip(gpus, outcomes) if not outcome.ok or outcome.busbw < share * best]
    for gpu, outcome in zip(gpus, outcomes):
        ledger.rails.setdefault(other, {})[gpu] = outcome.speed
    return bad if len(bad) < len(gpus) else []


def blame_node(ledger: Ledger, node: str, partner: str, diagnosis: Diagnosis, share: float = 0) -> Plan[None]:
    """Record the fault, and the rails that show it."""
    # Nothing else may take the node for a partner meanwhile.
    ledger.states[node] = "faulty"
    if bad := (yield from bad_rails(ledger, partner, node, share)):
        evidence = f"{diagnosis.evidence} Only {rails_name(bad)} shows it."
        ledger.conclude_for_rails(rails_name(bad), "faulty", "nic", [node], diagnosis._replace(evidence=evidence))
    else:
        ledger.conclude("faulty", "node", [node], *diagnosis)
        ledger.whole_node_findings[node] = ledger.findings[-1]


def try_accused_together(ledger: Ledger) -> Plan[None]:
    """Nodes behind a bad uplink and a bad rail switch fail on every rail with others, but not among themselves."""
    accused = [node for node in ledger.targets if node in ledger.whole_node_findings]

    def meet(one: str, other: str) -> Plan[None]:
        bad = yield from bad_rails(ledger, one, other, _CLEARLY_LESS)
        for node in (one, other) if bad else ():
            if finding := ledger.whole_node_findings.pop(node, None):
                ledger.rail_findings.append((finding, rails_name(bad)))

    yield from together(meet(one, other) for one, other in zip(accused, accused[1:]))
