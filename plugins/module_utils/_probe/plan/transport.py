"""Holding each node to the transport that it offers, by NCCL's own log."""

from __future__ import annotations

import re
from collections import defaultdict

from ..._base.cause import TRANSPORT
from ..._base.findings import Finding
from ..._base.text import listing
from ..._logs.transports import NETWORKS, Transports
from .hardware import active_ports
from .ledger import Ledger
from .trials import Outcome

_TOO_FAR = re.compile(r"GPU Direct RDMA Disabled .*\(distance \d+ > \d+\)")


def judge(ledger: Ledger) -> None:
    # In an NVLink domain the last round may have used no NIC.
    final = ledger.final if ledger.final and not any(map(ledger.domain, ledger.final.trial.nodes)) else None
    outcomes = [outcome for outcome in (*ledger.pairs, final) if outcome and outcome.ok]
    # The last trial that a node passed with all its GPUs.
    latest = {node: outcome for outcome in outcomes for node in outcome.trial.nodes}
    ranks = defaultdict(list)
    for outcome in {id(outcome): outcome for outcome in latest.values()}.values():
        for rank in outcome.ranks:
            if latest[rank["node"]] is outcome:
                ranks[rank["node"]].append(rank)
    lacking: dict[str, dict[str, str]] = {"socket-fallback": {}, "no-gpudirect": {}}
    offering, too_far = [], set()
    for node, own in ranks.items():
        seen = {rank["gpu"]: Transports.of(rank.get("log", ())) for rank in own}
        facts = ledger.facts[node]
        ledger.transports[node] = {gpu: found.as_json() for gpu, found in seen.items()}
        crossed = {gpu: found for gpu, found in seen.items() if found.names() & NETWORKS}
        if crossed and (ledger.targets[node].offers_rdma or active_ports(facts)):
            offering.append(node)
            ledger.prove(TRANSPORT, [node])
            if sockets := [str(gpu) for gpu, found in crossed.items() if "sockets" in found.names()]:
                lacking["socket-fallback"][node] = (
                    f"The node offers RDMA, but NCCL used sockets for GPU {listing(sockets)}."
                )
            elif staged := [str(gpu) for gpu, found in crossed.items() if not found.gpudirect]:
                lacking["no-gpudirect"][node] = f"RDMA for GPU {listing(staged)} went through host memory."
                if any(_TOO_FAR.search(line) for rank in own for line in rank.get("log", ())):
                    too_far.add(node)
    # Where most nodes have GPUs and NICs that meet only at the CPU, that is the machine's design.
    if 2 * len(too_far) >= len(offering):
        lacking["no-gpudirect"] = {
            node: words for node, words in lacking["no-gpudirect"].items() if node not in too_far
        }
    for cause, nodes in lacking.items():
        # One node on sockets can force its peers onto them, so only a minority is to blame.
        if 2 * len(nodes) >= len(offering) and nodes:
            ledger.conclude_unless_waived("suspect", "cluster", nodes, cause, next(iter(nodes.values())))
        else:
            for node, evidence in nodes.items():
                ledger.conclude_unless_waived("faulty", "nic", [node], cause, evidence)


def withdraw_if_undriven(ledger: Ledger) -> list[Finding]:
    """Where no pair got onto a fabric that needs its vendor's software, the probe's image is at fault, and no node.

    What the network's rounds concluded is then taken back. Return the problem.
    """
    nodes = [node for node in ledger.paired if ledger.targets[node].fabric_advice]
    if ledger.policy.backend != "nccl" or len(nodes) < 2 or "socket-fallback" in ledger.policy.waived:
        return []
    own = (outcome for outcome in ledger.pairs if set(outcome.trial.nodes) <= set(nodes))
    if any(_drove_it(outcome) for outcome in own):
        return []
    # What a card says of itself after the load stands.
    kept = [item for item in ledger.findings if item.scope == "gpu" or set(nodes).isdisjoint(item.nodes)]
    broken = {node for item in kept for node in item.nodes}
    said = next((f" It found: {item.evidence}" for item in ledger.findings if item not in kept), "")
    ledger.findings, ledger.final = kept, None
    withdrawn = tuple(node for node in nodes if node not in broken)
    for node in withdrawn:
        ledger.states.pop(node, None)
    what, __, advice = ledger.targets[nodes[0]].fabric_advice.partition(". ")
    return [
        Finding("cluster", withdrawn, "fabric-unused", f"{what}, so the nodes' network was not tested.{said}", advice)
    ]


def _drove_it(outcome: Outcome) -> bool:
    """A pair that hung on the fabric did reach it. One that raised an error may have lacked a library."""
    return outcome.failure != "error" and bool(outcome.transports().names() & NETWORKS - {"sockets"})
