"""The checks of single nodes and GPUs. The report, its page and docs/checks.md follow from these rows."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from ..._base.findings import Scope
from ..contracts import Facts
from .hardware import rdma_gbit


class Source(Enum):
    NODE_FACTS = "the node's facts"
    CARD_FACTS = "each card's facts"
    # The function of the check's name in probe/figures.py.
    EACH_GPU = "work on each GPU"
    INSIDE = "an all-reduce among the node's GPUs"


class Rule(Enum):
    NONE_ALLOWED = "Any makes the node faulty"
    # Less than its peers have is lost hardware, unless the node was built so. That doubt makes it only a suspect.
    AS_MUCH_AS_PEERS = "Less than most peers have makes the node suspect"
    AS_FAST_AS_PEERS = "Twice well under the median of three or more makes the node faulty"


class Check(NamedTuple):
    name: str
    title: str
    unit: str
    source: Source
    rule: Rule
    scope: Scope
    cause: str
    # For the facts: the node's one figure, or each card's. None is a figure that could not be read.
    read: Callable[[Facts], list[float | None]] | None = None


def _narrowest_link(facts: Facts) -> list[float | None]:
    return [min((card["pcie_width"] for card in facts["cards"] if card["pcie_width"]), default=None)]


CHECKS = (
    Check(
        "gpu_count",
        "GPUs",
        "GPUs",
        Source.NODE_FACTS,
        Rule.AS_MUCH_AS_PEERS,
        "node",
        "gpu-count-differs",
        lambda facts: [len(facts["gpus"])],
    ),
    Check(
        "pcie_lanes",
        "PCIe width",
        "PCIe lanes on its narrowest GPU",
        Source.NODE_FACTS,
        Rule.AS_MUCH_AS_PEERS,
        "gpu",
        "pcie-degraded",
        _narrowest_link,
    ),
    Check(
        "rdma_gbit",
        "RDMA ports",
        "Gbit/s of active RDMA ports",
        Source.NODE_FACTS,
        Rule.AS_MUCH_AS_PEERS,
        "nic",
        "rdma-ports-degraded",
        lambda facts: [rdma_gbit(facts)],
    ),
    Check(
        "uncorrected_errors",
        "Memory errors",
        "uncorrected ECC errors since its last reset",
        Source.CARD_FACTS,
        Rule.NONE_ALLOWED,
        "gpu",
        "ecc-errors",
        lambda facts: [card["uncorrected_errors"] for card in facts["cards"]],
    ),
    Check("tflops", "Matrix products", "TFLOPS", Source.EACH_GPU, Rule.AS_FAST_AS_PEERS, "gpu", "slow-gpu"),
    Check(
        "inside_busbw",
        "All-reduce inside it",
        "GB/s",
        Source.INSIDE,
        Rule.AS_FAST_AS_PEERS,
        "node",
        "slow-interconnect",
    ),
)


def checks_from(*sources: Source) -> list[Check]:
    return [check for check in CHECKS if check.source in sources]
