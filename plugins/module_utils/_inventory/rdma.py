"""The RDMA resources and networks that a cluster offers, whoever installed them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from .._base.task import Json
from .._kube.converge import annotations_of
from .nodes import Node

EFA = "vpc.amazonaws.com/efa"
GKE_NETWORKS = "networking.gke.io.networks/"
# No machine has more adapters.
_MOST_ADAPTERS = 32
# Nothing marks a resource as RDMA, so this goes by the names that plugins and their guides use.
_RDMA = re.compile(
    rf"rdma/.*|{re.escape(EFA)}|amd\.com/v?nic|[^/]+/(.*[_.-])?(hostdev|rdma|roce|ib|mlnx|mlnxnics|mlx|infiniband)([\d_.-].*)?"
)


class Network(NamedTuple):
    namespace: str
    name: str
    resource: str | None
    # The Network Operator's macvlan networks are there to give shared RoCE adapters an address.
    for_shared: bool


def is_rdma(resource: str) -> bool:
    # GKE attaches its networks by an annotation, and adds their resources to the pod itself.
    return bool(_RDMA.fullmatch(resource)) and not resource.startswith(GKE_NETWORKS)


def rdma_resources(node: Node) -> dict[str, int]:
    return {name: count for name, count in node.allocatable.items() if count and is_rdma(name)}


def is_shared(resource: str, node: Node) -> bool:
    """Its number is of pods, not of devices: one unit brings every adapter. No name says so; only that number does."""
    adapters = len(node.adapters) + len(node.scan.other_adapters if node.scan else ())
    return resource != EFA and node.allocatable.get(resource, 0) > (adapters or _MOST_ADAPTERS)


def parse_networks(items: Iterable[Json]) -> list[Network]:
    return [
        Network(
            item["metadata"]["namespace"],
            item["metadata"]["name"],
            annotations_of(item).get("k8s.v1.cni.cncf.io/resourceName"),
            any(owner["kind"] == "MacvlanNetwork" for owner in item["metadata"].get("ownerReferences", [])),
        )
        for item in items
    ]


def networks_of(pod: Json) -> list[str]:
    """Each Multus network that a pod asks for, as namespace/name. Multus takes JSON, or names with commas."""
    text, home = annotations_of(pod).get("k8s.v1.cni.cncf.io/networks", "").strip(), pod["metadata"]["namespace"]
    if text.startswith("["):
        try:
            return [f"{item.get('namespace') or home}/{item['name']}" for item in json.loads(text)]
        except (ValueError, KeyError, AttributeError):
            return []  # Multus gives such a pod no network either.
    names = [name.strip().partition("@")[0] for name in text.split(",") if name.strip()]
    return [name if "/" in name else f"{home}/{name}" for name in names]
