"""NVLink between the nodes of one domain. The other rounds switch it off, so that they test the NICs."""

from __future__ import annotations

from dataclasses import replace

from ..._base.cause import NVLINK_DOMAIN
from ..._base.data import grouped
from ..._base.findings import Scope
from ..._base.text import listing
from ..._logs.transports import NETWORKS
from . import reach, speed
from .ledger import Ledger, State
from .trials import Plan, together

# No NIC takes part, and the domain is not the cluster.
_SCOPES: dict[Scope, Scope] = {"nic": "gpu", "cluster": "switch"}


def may_use_nvlink(ledger: Ledger, nodes: list[str]) -> bool:
    """NCCL fails on a node of a domain that has no IMEX channel."""
    return all(ledger.facts[node]["imex_channel"] or not ledger.domain(node) for node in nodes)


def judge(ledger: Ledger) -> Plan[None]:
    if ledger.policy.backend != "nccl":
        return
    domains = [nodes for nodes in grouped(filter(ledger.domain, ledger.open_nodes()), ledger.domain) if len(nodes) > 1]
    if closed := [node for nodes in domains if not may_use_nvlink(ledger, nodes) for node in nodes]:
        ledger.notes.append(f"NVLink between {listing(closed)} was not tested: the probe has no IMEX channel there.")
    yield from together(_judge_domain(ledger, nodes) for nodes in domains if may_use_nvlink(ledger, nodes))


def _judge_domain(ledger: Ledger, nodes: list[str]) -> Plan[None]:
    policy = replace(ledger.policy, over_nvlink=True, all_pairs=False, min_pair_busbw=None, baseline=None)
    own = ledger.afresh(nodes, policy)
    yield from reach.pairs(own)
    if any(outcome.transports().names() & NETWORKS for outcome in own.pairs if outcome.ok):
        # The label may be wrong, and then these pairs are not alike.
        ledger.hint(
            "node",
            nodes,
            "gpu-links-unused",
            f"NCCL used the network inside the NVLink domain {ledger.domain(nodes[0])}.",
        )
    else:
        yield from speed.judge(own)
        ledger.prove(NVLINK_DOMAIN, own.speed_judged)
    yield from reach.links(own)
    for finding in own.findings:
        state: State = "faulty" if all(own.states[node] == "faulty" for node in finding.nodes) else "suspect"
        evidence = f"Over NVLink, in the domain {ledger.domain(nodes[0])}: {finding.evidence}"
        scope = _SCOPES.get(finding.scope, finding.scope)
        ledger.conclude(state, scope, finding.nodes, "nvlink-domain", evidence)
