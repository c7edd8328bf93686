"""The cluster's nodes and what is in them, from Node and NodeFeature objects."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from .._base.data import dig
from .._base.task import Json
from .._base.text import natural
from .._kube.converge import annotations_of, labels_of
from .._kube.kinds import NODE, NODE_FEATURE, OPENSHIFT_NODE_FEATURE
from .._kube.pods import is_true
from .._kube.watch import Watcher
from .cards import (
    ACCELERATOR,
    AMAZON,
    AMD,
    AMD_BY_ID,
    AMD_CONSOLES,
    DISPLAY,
    ETHERNET,
    INFINIBAND,
    MELLANOX,
    NVIDIA,
    VENDORS,
    Vendor,
    pci_labels,
)

_NODE_NAME = "nfd.node.kubernetes.io/node-name"
_ANNOTATIONS = "gpuready.cluster/"


class Device(NamedTuple):
    vendor: str
    pci_id: str
    pci_class: str


class Scan(NamedTuple):
    """The little that we need of a NodeFeature."""

    node: str
    devices: tuple[Device, ...]
    adapters: tuple[Device, ...]
    modules: frozenset[str] | None


@dataclass
class Node:
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    taints: list[Json]
    ready: bool
    cordoned: bool
    # Extended resources only.
    capacity: dict[str, int]
    allocatable: dict[str, int]
    huge_pages: str
    images: frozenset[str]
    kubelet: str
    os_image: str
    scan: Scan | None = None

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
        return sum(self.gpu_resources(vendor).values())

    def advertised(self, vendor: Vendor) -> int:
        """The GPUs that the device plugin knows, including those that it marks unhealthy."""
        return sum(count for name, count in self.capacity.items() if re.fullmatch(vendor.resources, name))

    def has(self, vendor: Vendor) -> bool:
        """By the hardware first, so that a node whose GPUs are not allocatable is still a GPU node."""
        return bool(self.cards(vendor) or self.advertised(vendor)) or (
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


def is_efa(device: Device) -> bool:
    return device.vendor == AMAZON and device.pci_id.startswith("efa")


def _known_amd(device: Device) -> bool:
    return device.pci_id in AMD_BY_ID or device.pci_class == ACCELERATOR


def _extended(resources: Json) -> dict[str, int]:
    # The API server writes 1000 as 1k.
    found = {name: re.fullmatch(r"(\d+)(k?)", amount) for name, amount in resources.items() if "/" in name}
    return {name: int(amount[1]) * (1000 if amount[2] else 1) for name, amount in found.items() if amount}


def parse_node(item: Json) -> Node:
    spec, status = item.get("spec", {}), item.get("status", {})
    return Node(
        name=item["metadata"]["name"],
        labels=labels_of(item),
        annotations={key: value for key, value in annotations_of(item).items() if key.startswith(_ANNOTATIONS)},
        taints=spec.get("taints", []),
        ready=is_true(item, "Ready"),
        cordoned=spec.get("unschedulable", False),
        capacity=_extended(status.get("capacity", {})),
        allocatable=_extended(status.get("allocatable", {})),
        huge_pages=dig(status, "allocatable", "hugepages-2Mi", default="0"),
        images=frozenset(name for image in status.get("images", []) for name in image.get("names") or ()),
        kubelet=dig(status, "nodeInfo", "kubeletVersion", default=""),
        os_image=dig(status, "nodeInfo", "osImage", default=""),
    )


def parse_scan(item: Json) -> Scan:
    features = dig(item, "spec", "features", default={})
    devices = [
        Device(*(element["attributes"].get(key, "") for key in ("vendor", "device", "class")))
        for element in dig(features, "instances", "pci.device", "elements", default=[])
    ]
    gpus = [
        device
        for device in devices
        if device.vendor in (AMD.pci_id, NVIDIA.pci_id)
        and device.pci_class.startswith((DISPLAY, ACCELERATOR))
        and not (device.vendor == AMD.pci_id and device.pci_id in AMD_CONSOLES)
    ]
    # A driver built into the kernel is enabled without being loaded.
    lists = [dig(features, "flags", f"kernel.{how}module", "elements") for how in ("loaded", "enabled")]
    drivers = frozenset(v.module for v in VENDORS.values() if any(v.module in (names or ()) for names in lists))
    # Other programs publish NodeFeatures too. Only the worker's lists PCI devices.
    node = labels_of(item).get(_NODE_NAME, "") if "pci.device" in features.get("instances", {}) else ""
    adapters = [
        device
        for device in devices
        if (device.vendor == MELLANOX and device.pci_class in (ETHERNET, INFINIBAND)) or is_efa(device)
    ]
    return Scan(node, tuple(gpus), tuple(adapters), drivers if any(lists) else None)


def read_nodes(watcher: Watcher) -> list[Node]:
    # A NodeFeature holds the kernel's whole configuration, and can be over half a megabyte.
    views = (watcher.view(kind, parse_scan, name_label=_NODE_NAME) for kind in (NODE_FEATURE, OPENSHIFT_NODE_FEATURE))
    scans = {scan.node: scan for scan in next(filter(any, views), ())}
    nodes = sorted(watcher.view(NODE, parse_node), key=lambda node: natural(node.name))
    for node in nodes:
        node.scan = scans.get(node.name)
    return nodes
