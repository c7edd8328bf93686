"""Holding each node to the transport that it offers, by NCCL's own log."""

from __future__ import annotations

import re
from collections import defaultdict

from ..._base.cause import TRANSPORT
from ..._base.text import listing
from ..._logs.transports import NETWORKS, Transports
from .hardware import active_ports
from .ledger import Ledger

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
