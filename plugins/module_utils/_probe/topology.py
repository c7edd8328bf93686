"""Where each node is in the fabric, by its labels or by the user's word."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._base.task import Error
from .._base.text import words

# Each from the spine down to the leaf.
_SWITCH_LABELS = (
    [f"fabric.topograph.run/tier-{tier}" for tier in (3, 2, 1, 0)],
    [f"network.topology.nvidia.com/{level}" for level in ("core", "datacenter", "spine", "leaf", "block")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3, 4)],
    [f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock")],
)
_DOMAIN_LABELS = (
    "nvidia.com/gpu.clique",
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
)


class Topology(NamedTuple):
    """`ddp_probe_topology` gives one of these."""

    labels: list[str]
    switches: dict[str, tuple[str, ...]]


def parse(given: object) -> Topology:
    if not isinstance(given, dict):
        return Topology(words(given if isinstance(given, list) else [given or ""]), {})
    if not all(isinstance(nodes, (list, str)) for nodes in given.values()):
        raise Error("ddp_probe_topology must map each switch's name to a list of nodes, or be a list of node labels.")
    members = {str(name): words(nodes if isinstance(nodes, list) else [nodes]) for name, nodes in given.items()}
    switches: dict[str, tuple[str, ...]] = {}
    # A switch with more nodes is further up.
    for name in sorted(members, key=lambda name: -len(members[name])):
        for node in members[name]:
            switches[node] = (*switches.get(node, ()), name)
    return Topology([], switches)


def switches_of(labels: Mapping[str, str], own_keys: Sequence[str]) -> tuple[str, ...]:
    for keys in (own_keys, *_SWITCH_LABELS):
        if found := tuple(labels[key] for key in keys if labels.get(key)):
            return found
    return ()


def domain_of(labels: Mapping[str, str]) -> str:
    domain = next((labels[key] for key in _DOMAIN_LABELS if labels.get(key)), "")
    # A board whose NVLink ends at its node has a UUID of zeros.
    return "" if domain.startswith("00000000-0000-0000-0000-000000000000") else domain
