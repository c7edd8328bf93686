"""Judging what the nodes say about themselves, each against its like."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..._base.task import Json
from ..._base.text import plural
from ..method import GIB, MIB
from .ledger import Ledger, active_ports, rdma_rate

Getter = Callable[[Json], Any]
# Training usually works in spite of these, and the rounds show whether it does.
_DIFFERENCES: dict[str, Getter] = {
    "GPU model": lambda facts: sorted(set(facts["gpus"])),
    "driver": lambda facts: facts["driver"],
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
# Less of these than its like have is lost hardware, unless the node was built so. That doubt makes it only a suspect.
_SHORTFALLS: list[tuple[str, str, str, Getter]] = [
    ("gpu-count-differs", "node", "GPUs", lambda facts: len(facts["gpus"])),
    ("pcie-degraded", "gpu", "PCIe lanes on its narrowest GPU", lambda facts: _narrowest(facts["cards"])),
    ("rdma-ports-degraded", "nic", "Gbit/s of active RDMA ports", rdma_rate),
]


def _narrowest(cards: list[Json]) -> float | None:
    return min((card["pcie_width"] for card in cards if card["pcie_width"]), default=None)


def _odd_ones(values: dict[str, Any]) -> Iterator[tuple[list[str], Any, Any]]:
    """Nodes, their value, and the value that more than half have. Without such a majority that is `...`."""
    holders = defaultdict(list)
    for node, value in values.items():
        holders[json.dumps(value)].append(node)
    if len(holders) > 1:
        usual, count = Counter({key: len(nodes) for key, nodes in holders.items()}).most_common(1)[0]
        majority = 2 * count > len(values)
        for key, nodes in holders.items():
            if key != usual or not majority:
                yield nodes, json.loads(key), json.loads(usual) if majority else ...


def compare(ledger: Ledger) -> None:
    on_gpus = ledger.policy.backend == "nccl"
    for like in ledger.like_hardware(ledger.open_nodes()):
        for what, get in _DIFFERENCES.items():
            for nodes, own, usual in _odd_ones({node: get(ledger.facts[node]) for node in like}):
                others = "like nodes differ" if usual is ... else f"most like nodes have {json.dumps(usual)}"
                ledger.hint("node", nodes, "odd-one-out", f"Its {what} is {json.dumps(own)}; {others}.")
        for cause, scope, what, get in _SHORTFALLS if on_gpus else ():
            values = {node: get(ledger.facts[node]) for node in like}
            for nodes, own, usual in _odd_ones({node: value for node, value in values.items() if value is not None}):
                if usual is not ... and own < usual:
                    ledger.conclude(
                        "suspect", scope, nodes, cause, f"It has {own:g} {what}; most like nodes have {usual:g}."
                    )
                else:
                    ledger.hint("node", nodes, "odd-one-out", f"It has {own:g} {what}; like nodes differ.")
    if on_gpus:
        _limits(ledger)


def _limits(ledger: Ledger) -> None:
    for node, facts in ledger.facts.items():
        for card in facts["cards"]:
            if errors := card["uncorrected_errors"]:
                evidence = f"GPU {card['bus']} has {plural(int(errors), 'uncorrected ECC error')} since its last reset."
                ledger.conclude("faulty", "gpu", [node], "ecc-errors", evidence)
    if small := [node for node, facts in ledger.facts.items() if facts["shm_bytes"] < GIB]:
        ledger.hint("node", small, "shm-small", f"/dev/shm has {ledger.facts[small[0]]['shm_bytes'] // MIB} MiB.")
    limited = [node for node, facts in ledger.facts.items() if facts["memlock_bytes"] and active_ports(facts)]
    if low := [node for node in limited if ledger.facts[node]["memlock_bytes"] < GIB]:
        ledger.hint("node", low, "memlock-low", f"RDMA may lock only {ledger.facts[low[0]]['memlock_bytes']} bytes.")
