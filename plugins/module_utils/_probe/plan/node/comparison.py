"""Judging what the nodes say about themselves, each against its like."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...contracts import Facts
from ...method import GIB, MIB
from ..assessment import Assessment
from ..hardware import active_ports

# Training usually works in spite of these, and the rounds show whether it does.
_DIFFERENCES: dict[str, Callable[[Facts], object]] = {
    "GPU model": lambda facts: sorted(set(facts["gpus"])),
    "driver": lambda facts: facts["driver"],
    "VBIOS": lambda facts: sorted({card["vbios"] for card in facts["cards"]}),
    "CUDA or ROCm": lambda facts: facts["toolkit"],
    "torch": lambda facts: facts["torch"],
    "NCCL": lambda facts: facts["nccl"],
    "NCCL settings": lambda facts: {key: value for key, value in facts["settings"].items() if key != "NCCL_HOSTID"},
    "/dev/shm in GiB": lambda facts: round(facts["shm_bytes"] / GIB),
    "locked memory limit": lambda facts: facts["memlock_bytes"],
    "interfaces' MTU": lambda facts: sorted({item["mtu"] or 0 for item in facts["interfaces"].values()}),
    "number of interfaces": lambda facts: len(facts["interfaces"]),
    "RDMA GID types": lambda facts: sorted({kind for port in active_ports(facts) for kind in port["gids"].values()}),
}


def odd_ones(values: Mapping[str, Any]) -> Iterator[tuple[list[str], Any, Any]]:
    """Nodes, their value, and the value that more than half have. Without such a majority that is None."""
    holders = defaultdict(list)
    for node, value in values.items():
        holders[value].append(node)
    if len(holders) < 2:
        return
    usual = next((value for value, nodes in holders.items() if 2 * len(nodes) > len(values)), None)
    for value, nodes in holders.items():
        if value != usual:
            yield nodes, value, usual


def compare(assessment: Assessment) -> None:
    for peers in assessment.peer_groups(assessment.inspected):
        for what, get in _DIFFERENCES.items():
            for nodes, own, usual in odd_ones({node: json.dumps(get(assessment.facts[node])) for node in peers}):
                others = "like nodes differ" if usual is None else f"most like nodes have {usual}"
                assessment.hint("node", nodes, "odd-one-out", f"Its {what} is {own}; {others}.")
    if assessment.policy.backend == "nccl":
        _limits(assessment)


def _limits(assessment: Assessment) -> None:
    facts = assessment.facts
    if small := [node for node in facts if facts[node]["shm_bytes"] < GIB]:
        assessment.hint("node", small, "shm-small", f"/dev/shm has {facts[small[0]]['shm_bytes'] // MIB} MiB.")
    if low := [node for node in facts if (facts[node]["memlock_bytes"] or GIB) < GIB and active_ports(facts[node])]:
        assessment.hint("node", low, "memlock-low", f"RDMA may lock only {facts[low[0]]['memlock_bytes']} bytes.")
    if few := [node for node in facts if facts[node]["cpus"] < len(facts[node]["gpus"])]:
        assessment.hint(
            "node", few, "few-cpus", f"{len(facts[few[0]]['gpus'])} ranks share {facts[few[0]]['cpus']} CPUs."
        )
