"""How to ask for a node's GPUs, however it offers them."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...._inventory.cards import NVIDIA
from ...._inventory.nodes import Node

# What NVIDIA's device plugin and GKE's say of a pod that asks for more than one share.
ONE_SHARE_ONLY = re.compile("maximum request size for shared resources is 1|at most 1 nvidia.com/gpu can be requested")


class GpuRequest(NamedTuple):
    resources: dict[str, int]
    # How many devices torch should then see, and whether that is all that the node has.
    devices: int
    whole: bool = True


def gpu_request(node: Node, one_share_only: bool = False) -> GpuRequest:
    """A node that offers its GPUs by claim needs no resources."""
    if node.claimable:
        # CUDA shows a process one MIG device.
        return GpuRequest({}, 1, False) if node.claimable.partitioned else GpuRequest({}, node.claimable.devices)
    resources, labels = node.gpu_resources(node.vendors[0]) if node.vendors else {}, node.labels
    cut = any("/mig-" in name for name in resources) or "-MIG-" in labels.get("nvidia.com/gpu.product", "")
    cut = cut or "cloud.google.com/gke-gpu-partition-size" in labels
    cards = sum(resources.values()) // sharers(node)
    one_share_only = one_share_only or labels.get("nvidia.com/gpu.sharing-strategy") == "mps"
    if resources and (cut or one_share_only or "cloud.google.com/gke-gpu-sharing-strategy" in labels):
        return GpuRequest({min(resources): 1}, 1, whole=cards == 1 and not cut)
    return GpuRequest(resources, cards)


def sharers(node: Node) -> int:
    """Into how many resources time slicing or MPS cuts each GPU."""
    keys = ("cloud.google.com/gke-max-shared-clients-per-gpu", "nvidia.com/gpu.replicas") if node.has(NVIDIA) else ()
    return max([1, *(int(text) for key in keys if (text := node.labels.get(key, "")).isdigit())])
