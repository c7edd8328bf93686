"""The cards that we know, by PCI device ID."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from .._base.task import Error
from .._base.text import did_you_mean, words


class Vendor(NamedTuple):
    name: str
    pci_id: str
    module: str
    # Allocatable resources that are whole GPUs or parts of one.
    resources: str
    # Labels that mark the vendor's GPU nodes.
    labels: tuple[str, ...]
    # The image of its device plugin, which can run without an operator.
    plugin_image: str


_FEATURE = "feature.node.kubernetes.io/"
AMD_GPU_LABEL = f"{_FEATURE}amd-gpu"
AMD = Vendor(
    "amd",
    "1002",
    "amdgpu",
    r"amd\.com/(gpu|[a-z]px_nps\d)",
    (AMD_GPU_LABEL, f"{_FEATURE}amd-vgpu"),
    r"rocm/k8s-device-plugin",
)
NVIDIA = Vendor(
    "nvidia",
    "10de",
    "nvidia",
    r"nvidia\.com/(gpu|mig-[\w.+-]+?)(\.shared)?",
    ("nvidia.com/gpu.present",),
    r"nvidia/(\S+/)?k8s-device-plugin|nvidia-gpu-device-plugin",
)
VENDORS = {vendor.name: vendor for vendor in (AMD, NVIDIA)}


def pci_labels(vendor: Vendor) -> list[str]:
    """NFD's labels for a node with one of the vendor's devices, as NVIDIA's operator looks for them."""
    return [f"{_FEATURE}pci-{kind}{vendor.pci_id}.present" for kind in ("", "0300_", "0302_", "0380_", "1200_")]


def parse_vendors(given: Iterable[str]) -> list[str]:
    """The vendors named in `gpuready_vendors`, or all."""
    names = [word.lower() for word in words(given)]
    for name in names:
        if name not in (*VENDORS, "both"):
            raise Error(f"gpuready_vendors has {name!r}, but takes amd, nvidia or both.{did_you_mean(name, VENDORS)}")
    return [name for name in VENDORS if name in names or "both" in names or not names]


class Card(NamedTuple):
    model: str
    pci_ids: tuple[str, ...]
    # Whether the NodeFeatureRule of every chart that we support labels it amd-gpu.
    upstream: bool = True
    # The last release of the operator and exporter that is reported to work with it.
    last_release: str | None = None


AMD_CARDS = (
    # Upstream's rule lacks Vega 20, and later exporters are reported not to work on it.
    Card("MI50", ("66a1",), upstream=False, last_release="v1.3.0"),
    Card("Vega 20", ("66a0", "66a2", "66a3", "66a4", "66a7", "66af"), upstream=False, last_release="v1.3.0"),
    Card("MI100", ("738c", "738e")),
    Card("MI210", ("740f",)),
    Card("MI250X", ("7408", "740c")),
    Card("MI300A", ("74a0",)),
    Card("MI300X", ("74a1", "74a9")),
    Card("MI308X", ("74a2", "74a8")),
    Card("MI325X", ("74a5",)),
    Card("MI350P", ("75a8",), upstream=False),
    Card("MI350X", ("75a0",), upstream=False),
    Card("MI355X", ("75a3",), upstream=False),
    # Upstream labels virtual functions amd-vgpu, which the usual selector misses.
    Card("MI210 VF", ("7410",), upstream=False),
    Card("MI300X VF", ("74b5", "74bd"), upstream=False),
    Card("MI308X VF", ("74b6", "74bc"), upstream=False),
    Card("MI325X VF", ("74b9",), upstream=False),
    Card("MI350P VF", ("75b8",), upstream=False),
    Card("MI350X VF", ("75b0",), upstream=False),
    Card("MI355X VF", ("75b3",), upstream=False),
    Card("Radeon Pro V620 VF", ("73ae",), upstream=False),
    Card("Radeon Pro V710 VF", ("7461",), upstream=False),
    Card("Radeon Pro V520", ("7362",), upstream=False),
    Card("Radeon Pro V620", ("73a1",)),
    Card("Radeon Pro V710", ("7460",)),
    Card("Radeon Pro W6800", ("73a3", "73ab")),
    Card("Radeon Pro W6900X", ("73a2",)),
    Card("Radeon Pro W7800", ("745e", "7449"), upstream=False),
    Card("Radeon Pro W7900", ("7448", "744a", "744b"), upstream=False),
    Card("Radeon AI Pro R9700", ("7551",), upstream=False),
    Card("Radeon RX 6800/6900", ("73af", "73bf")),
    Card("Radeon RX 7900", ("744c",)),
    Card("Radeon RX 9060", ("7590",), upstream=False),
    Card("Radeon RX 9070", ("7550",)),
)
AMD_BY_ID = {pci_id: card for card in AMD_CARDS for pci_id in card.pci_ids}


class Generation(IntEnum):
    """Of NVIDIA's cards, as far as it decides which driver and CUDA they need."""

    BEFORE_TURING = 1
    BEFORE_BLACKWELL = 2
    BLACKWELL = 3
    BLACKWELL_ULTRA = 4


# NVIDIA numbers its chips in the order of their making. These are the first IDs of TU102, GB100 and GB110.
_FIRST_IDS = (0x1E00, 0x2900, 0x3100)


def nvidia_generation(pci_id: str) -> Generation:
    return Generation(1 + bisect(_FIRST_IDS, int(pci_id or "2000", 16)))


# PCI classes.
ACCELERATOR = "1200"
DISPLAY = "03"
ETHERNET, INFINIBAND = "0200", "0207"
# Vendors of RDMA adapters.
MELLANOX, AMAZON = "15b3", "1d0f"
# AMD's Pollara and Broadcom's Thor 2, whose drivers are their vendors' own business.
POLLARA, THOR = ("1dd8", "1002"), ("14e4", "1760")
# Console chips of server boards. AMD's other display devices may be cards that we lack, so they are listed.
AMD_CONSOLES = ("515e", "4752", "5159")
