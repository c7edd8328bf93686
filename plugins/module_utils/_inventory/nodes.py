"""The cluster's nodes and what is in them, from Node and NodeFeature objects."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._base.data import dig
from .._base.task import Json
from .._base.text import natural
from .._kube.converge import annotations_of, labels_of
from .._kube.kinds import NODE
from .._kube.pods import condition, is_true
from .._kube.watch import Watcher
from .cards import (
    ACCELERATOR,
    AMD,
    AMD_BY_ID,
    NVIDIA,
    VENDORS,
    Vendor,
    pci_labels,
)
from .claims import Claimable, claimable_gpus
from .scans import Device, Scan, read_scans

GPU_PROVEN = "GpuProven"
_ANNOTATIONS = "gpuready.cluster/"


@dataclass
class Node:
    name: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    taints: list[Json]
    ready: bool
    cordoned: bool
    # The field managers that claim the cordon.
    cordoned_by: frozenset[str]
    # Extended resources only.
    capacity: dict[str, int]
    allocatable: dict[str, int]
    huge_pages: str
    images: frozenset[str]
    kubelet: str
    os_image: str
    kernel: str
    boot: str
    # Our own condition, as its status and its reason.
    proven: tuple[str, str] | None
    scan: Scan | None = None
    claimable: Claimable | None = None
    # False for a node that the account may not read, and of which only the name is known.
    known: bool = True
    # The handlers of its container runtime, where it reports them.
    runtimes: frozenset[str] = frozenset()

    def devices(self, vendor: Vendor) -> list[Device]:
        return [device for device in (self.scan.devices if self.scan else ()) if device.vendor == vendor.pci_id]

    def cards(self, vendor: Vendor) -> list[str]:
        """The PCI device ID of each of the vendor's GPUs."""
        # A label from the user's own rule vouches for a card that our table lacks.
        vouched = vendor is NVIDIA or (self._labelled(AMD) and not any(map(_known_amd, self.devices(AMD))))
        return [device.pci_id for device in self.devices(vendor) if vouched or _known_amd(device)]

    def unknown_cards(self) -> list[str]:
        return [] if self.cards(AMD) else [device.pci_id for device in self.devices(AMD)]

    def models(self, vendor: Vendor) -> list[str]:
        product = self.labels.get("nvidia.com/gpu.product") if vendor is NVIDIA else None
        known = AMD_BY_ID if vendor is AMD else {}
        return [
            known[card].model if card in known else product or f"{vendor.pci_id}:{card}" for card in self.cards(vendor)
        ]

    def gpu_resources(self, vendor: Vendor) -> dict[str, int]:
        return {
            name: count for name, count in self.allocatable.items() if count and re.fullmatch(vendor.resources, name)
        }

    def gpus(self, vendor: Vendor) -> int:
        return sum(self.gpu_resources(vendor).values()) or self._by_claim(vendor)

    def _by_claim(self, vendor: Vendor) -> int:
        return self.claimable.devices if self.claimable and self.claimable.vendor == vendor.name else 0

    def advertised(self, vendor: Vendor) -> int:
        """The GPUs that the device plugin knows, including those that it marks unhealthy."""
        return sum(count for name, count in self.capacity.items() if re.fullmatch(vendor.resources, name))

    @property
    def has_had_plugin(self) -> bool:
        """A kubelet keeps a resource that was once offered, at 0."""
        return any(re.fullmatch(vendor.resources, name) for vendor in VENDORS.values() for name in self.capacity)

    def has(self, vendor: Vendor) -> bool:
        """By the hardware first, so that a node whose GPUs are not allocatable is still a GPU node."""
        return bool(self.cards(vendor) or self.advertised(vendor) or self._by_claim(vendor)) or (
            not self.scan and self._labelled(vendor, *pci_labels(vendor))
        )

    @property
    def vendors(self) -> list[Vendor]:
        return [vendor for vendor in VENDORS.values() if self.has(vendor)]

    @property
    def adapters(self) -> tuple[Device, ...]:
        """Network cards that can do RDMA."""
        return self.scan.adapters if self.scan else ()

    def driver_loaded(self, vendor: Vendor) -> bool | None:
        return None if not self.scan or self.scan.modules is None else vendor.module in self.scan.modules

    def _labelled(self, vendor: Vendor, *more: str) -> bool:
        return any(self.labels.get(label) == "true" for label in (*vendor.labels, *more))


def _known_amd(device: Device) -> bool:
    return device.pci_id in AMD_BY_ID or device.pci_class == ACCELERATOR


def _extended(resources: Json) -> dict[str, int]:
    # The API server writes 1000 as 1k.
    found = {name: re.fullmatch(r"(\d+)(k?)", amount) for name, amount in resources.items() if "/" in name}
    return {name: int(amount[1]) * (1000 if amount[2] else 1) for name, amount in found.items() if amount}


def parse_node(item: Json) -> Node:
    spec, status = item.get("spec", {}), item.get("status", {})
    proven = condition(item, GPU_PROVEN)
    return Node(
        name=item["metadata"]["name"],
        uid=item["metadata"].get("uid", ""),
        labels=labels_of(item),
        annotations={key: value for key, value in annotations_of(item).items() if key.startswith(_ANNOTATIONS)},
        taints=spec.get("taints", []),
        ready=is_true(item, "Ready"),
        cordoned=spec.get("unschedulable", False),
        cordoned_by=frozenset(
            entry["manager"]
            for entry in item["metadata"].get("managedFields", [])
            if dig(entry, "fieldsV1", "f:spec", "f:unschedulable") is not None
        ),
        capacity=_extended(status.get("capacity", {})),
        allocatable=_extended(status.get("allocatable", {})),
        huge_pages=dig(status, "allocatable", "hugepages-2Mi", default="0"),
        images=frozenset(name for image in status.get("images", []) for name in image.get("names") or ()),
        kubelet=dig(status, "nodeInfo", "kubeletVersion", default=""),
        os_image=dig(status, "nodeInfo", "osImage", default=""),
        runtimes=frozenset(handler["name"] for handler in status.get("runtimeHandlers") or () if "name" in handler),
        kernel=dig(status, "nodeInfo", "kernelVersion", default=""),
        boot=dig(status, "nodeInfo", "bootID", default=""),
        proven=(proven["status"], proven.get("reason", "")) if proven else None,
    )


def read_nodes(watcher: Watcher, known_scans: Iterable[Scan] | None = None) -> list[Node]:
    scans = {scan.node: scan for scan in (read_scans(watcher) if known_scans is None else known_scans)}
    nodes = sorted(watcher.view(NODE, parse_node), key=lambda node: natural(node.name))
    for node in nodes:
        node.scan, node.claimable = scans.get(node.name), None
    offered = [any(map(node.gpu_resources, node.vendors)) for node in nodes if node.vendors]
    if not (offered and all(offered)):
        claimable = claimable_gpus(watcher.client)
        for node in nodes:
            node.claimable = None if any(map(node.gpu_resources, node.vendors)) else claimable.get(node.name)
    return nodes
