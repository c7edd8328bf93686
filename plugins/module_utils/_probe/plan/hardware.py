"""What a node's facts say about its hardware."""

from __future__ import annotations

from ..contracts import Facts, RdmaPort

# GB/s of one lane, by PCIe generation.
_LANE: dict[float | None, float] = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.97, 5: 3.94, 6: 7.56}


def fabric_ports(facts: Facts) -> list[RdmaPort]:
    """The RDMA ports that are there for training, up or down.

    An Ethernet adapter or a virtual function whose device is not offered is only a network card. So is a management
    port, unless it is the only one that is offered.
    """
    ports = [
        port
        for port in facts["rdma_ports"]
        if port["usable"] or (port["link_layer"] != "Ethernet" and not port["virtual"])
    ]
    own = [port for port in ports if not port["management"]]
    return own or [port for port in ports if not port["name"].startswith("mlx5_an")]


def active_ports(facts: Facts) -> list[RdmaPort]:
    return [port for port in fabric_ports(facts) if port["active"]]


def rdma_gbit(facts: Facts) -> float:
    return sum(port["gbit"] or 0 for port in active_ports(facts))


def rail_rate(facts: Facts) -> float:
    """The GB/s that one GPU can send: the least of one port, its share of all ports, and its PCIe link.

    0 is unknown.
    """
    rates = [port["gbit"] or 0 for port in active_ports(facts)]
    if not rates or not facts["gpus"]:
        return 0
    links = [
        _LANE[card["state"]["best_pcie_generation"]] * (card["state"].get("pcie_width") or 0)
        for card in facts["cards"]
        if card["state"].get("best_pcie_generation") in _LANE
    ]
    return min(max(rates) / 8, sum(rates) / 8 / len(facts["gpus"]), min(links, default=0))
