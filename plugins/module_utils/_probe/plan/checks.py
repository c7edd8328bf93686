"""The checks of single nodes and GPUs. The report, its page and docs/checks.md follow from these rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from ..._base.cause import RAILS
from ..._base.findings import Scope
from ..contracts import Facts
from ..method import METHODS
from .hardware import rdma_gbit


class Source(Enum):
    NODE_FACTS = "the node's facts"
    # The reading of the check's name in probe/nvidia_cards.py or probe/amd_cards.py.
    CARD = "each card"
    # The function of the check's name in probe/figures.py.
    EACH_GPU = "work on each GPU"
    RAIL = "each GPU with its NIC"
    INSIDE = "an all-reduce among the node's GPUs"


class Rule(Enum):
    NONE_ALLOWED = "Any makes the node faulty"
    NONE_NEW = "A rise of more than {allowance:g} during the probe makes the node faulty"
    # Less than its peers have is lost hardware, unless the node was built so. That doubt makes it only a suspect.
    AS_MUCH_AS_PEERS = "Less than most peers have makes the node suspect"
    FAST_ENOUGH = "Staying under a floor, or {allowance:.0%} under the median of three or more, makes the node faulty"
    RAIL = "See [the fabric](fabric.md#rails)"
    RECORDED = "Only recorded"


class Check(NamedTuple):
    name: str
    title: str
    unit: str
    source: Source
    rule: Rule
    cause: str = ""
    scope: Scope = "gpu"
    # How far a healthy one may be off, as its rule says.
    allowance: float = 0
    # For the node's facts: its figure.
    read: Callable[[Facts], float] | None = None


_MARGIN = METHODS["nccl"].margin
# GPUs share PCIe switches and the host's memory, so healthy ones differ by half.
_HOST_MARGIN = 0.65

_OF_NODES = (
    Check(
        "gpu_count",
        "GPUs",
        "GPUs",
        Source.NODE_FACTS,
        Rule.AS_MUCH_AS_PEERS,
        "gpu-count-differs",
        "node",
        read=lambda facts: len(facts["gpus"]),
    ),
    Check(
        "rdma_gbit",
        "RDMA ports",
        "Gbit/s of active RDMA ports",
        Source.NODE_FACTS,
        Rule.AS_MUCH_AS_PEERS,
        "rdma-ports-degraded",
        "nic",
        read=rdma_gbit,
    ),
    Check(
        "inside_busbw",
        "All-reduce inside it",
        "GB/s",
        Source.INSIDE,
        Rule.FAST_ENOUGH,
        "slow-interconnect",
        "node",
        _MARGIN,
    ),
)
_OF_CARDS = (
    Check("lost", "Lost", "no answer to the driver", Source.CARD, Rule.NONE_ALLOWED, "gpu-lost"),
    Check(
        "uncorrected_errors",
        "Memory errors",
        "uncorrected errors since its last reset",
        Source.CARD,
        Rule.NONE_ALLOWED,
        "ecc-errors",
    ),
    Check("deferred_errors", "Deferred errors", "poisoned memory", Source.CARD, Rule.NONE_NEW, "ecc-errors"),
    Check("memory_failed", "Memory past repair", "memory past repair", Source.CARD, Rule.NONE_ALLOWED, "memory-failed"),
    Check(
        "reset_needed",
        "Reset needed",
        "a repair that waits for a reset",
        Source.CARD,
        Rule.NONE_ALLOWED,
        "reset-needed",
    ),
    Check(
        "hardware_slowdown", "Hardware slowdown", "a hardware slowdown", Source.CARD, Rule.NONE_ALLOWED, "gpu-slowdown"
    ),
    Check(
        "fabric_failed", "NVLink fabric", "no place in the NVLink fabric", Source.CARD, Rule.NONE_ALLOWED, "gpu-fabric"
    ),
    Check("xids", "Xid", "a hardware Xid", Source.CARD, Rule.NONE_NEW, "gpu-xid"),
    # DCGM allows as many in a test.
    Check("pcie_replays", "PCIe replays", "PCIe replays", Source.CARD, Rule.NONE_NEW, "pcie-errors", allowance=80),
    Check("pcie_width", "PCIe width", "PCIe lanes", Source.CARD, Rule.AS_MUCH_AS_PEERS, "pcie-degraded"),
    Check(
        "loaded_pcie_generation",
        "PCIe generation",
        "as its PCIe generation under load",
        Source.CARD,
        Rule.AS_MUCH_AS_PEERS,
        "pcie-degraded",
    ),
    Check("gpu_links", "Links", "NVLink or xGMI links", Source.CARD, Rule.AS_MUCH_AS_PEERS, "gpu-links-down"),
    Check("corrected_errors", "Corrected errors", "corrected errors", Source.CARD, Rule.RECORDED),
    Check("temperature", "Temperature", "degrees Celsius", Source.CARD, Rule.RECORDED),
    Check("clock", "Clock", "MHz", Source.CARD, Rule.RECORDED),
    Check("power", "Power", "W", Source.CARD, Rule.RECORDED),
)
_OF_GPUS = (
    Check(
        "wrong_products",
        "Wrong products",
        "wrong products in the burn",
        Source.EACH_GPU,
        Rule.NONE_ALLOWED,
        "data-corruption",
    ),
    Check(
        "wrong_blocks",
        "Bad memory",
        "blocks of memory that lost what was written",
        Source.EACH_GPU,
        Rule.NONE_ALLOWED,
        "memory-cells",
    ),
    Check("tested_gib", "Memory tested", "GiB", Source.EACH_GPU, Rule.RECORDED),
    Check("tflops", "Matrix products", "TFLOPS", Source.EACH_GPU, Rule.FAST_ENOUGH, "slow-gpu", allowance=_MARGIN),
    Check(
        "burn_tflops", "Burn", "TFLOPS at full power", Source.EACH_GPU, Rule.FAST_ENOUGH, "slow-gpu", allowance=_MARGIN
    ),
    Check(
        "memory_gbs",
        "Memory speed",
        "GB/s in its memory",
        Source.EACH_GPU,
        Rule.FAST_ENOUGH,
        "slow-memory",
        allowance=_MARGIN,
    ),
    Check(
        "upload_gbs",
        "From the host",
        "GB/s from the host",
        Source.EACH_GPU,
        Rule.FAST_ENOUGH,
        "slow-host-copy",
        allowance=_HOST_MARGIN,
    ),
    Check(
        "download_gbs",
        "To the host",
        "GB/s to the host",
        Source.EACH_GPU,
        Rule.FAST_ENOUGH,
        "slow-host-copy",
        allowance=_HOST_MARGIN,
    ),
)
_OF_RAILS = (Check(RAILS, "Rails", "GB/s through its NIC", Source.RAIL, Rule.RAIL, "slow-nic", "nic"),)
CHECKS = (*_OF_NODES, *_OF_CARDS, *_OF_GPUS, *_OF_RAILS)


@functools.cache
def checks_from(*sources: Source) -> tuple[Check, ...]:
    return tuple(check for check in CHECKS if check.source in sources)
