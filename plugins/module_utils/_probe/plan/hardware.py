"""What a node's facts say about its hardware."""

from __future__ import annotations

from ..contracts import Facts, RdmaPort


def active_ports(facts: Facts) -> list[RdmaPort]:
    """The RDMA ports that NCCL should use. An Ethernet adapter whose device is not offered is only a network card."""
    return [
        port for port in facts["rdma_ports"] if port["active"] and (port["link_layer"] != "Ethernet" or port["usable"])
    ]


def rdma_gbit(facts: Facts) -> float:
    return sum(port["gbit"] or 0 for port in active_ports(facts))
