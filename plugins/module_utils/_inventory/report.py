"""What `cluster_info` says about a node."""

from __future__ import annotations

from collections import Counter

from .._base.task import Result
from .nodes import Node


def describe_node(node: Node) -> Result:
    vendor = node.vendors[0]
    return {
        "vendor": vendor.name,
        "cards": dict(Counter(node.models(vendor))),
        "allocatable": node.gpus(vendor),
        "driver_loaded": node.driver_loaded(vendor),
        "rdma_adapters": len(node.adapters),
        "ready": node.ready,
        "cordoned": node.cordoned,
    }
