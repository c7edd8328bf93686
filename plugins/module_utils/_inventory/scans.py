"""What NFD found in each node."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from .._base.data import dig
from .._base.task import Json
from .._kube.converge import labels_of
from .._kube.kinds import NODE_FEATURE, OPENSHIFT_NODE_FEATURE
from .._kube.watch import Watcher
from .cards import (
    ACCELERATOR,
    AMAZON,
    AMD,
    AMD_CONSOLES,
    DISPLAY,
    ETHERNET,
    INFINIBAND,
    MELLANOX,
    NVIDIA,
    POLLARA,
    THOR,
    VENDORS,
)

_NODE_NAME = "nfd.node.kubernetes.io/node-name"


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
    # RDMA adapters that rdma_network does not set up.
    other_adapters: tuple[Device, ...] = ()


def is_efa(device: Device) -> bool:
    return device.vendor == AMAZON and device.pci_id.startswith("efa")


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
    others = [device for device in devices if device[:2] in (POLLARA, THOR)]
    return Scan(node, tuple(gpus), tuple(adapters), drivers if any(lists) else None, tuple(others))


def read_scans(watcher: Watcher) -> Iterable[Scan]:
    # A NodeFeature holds the kernel's whole configuration, and can be over half a megabyte.
    views = (watcher.large_view(kind, parse_scan, _NODE_NAME) for kind in (NODE_FEATURE, OPENSHIFT_NODE_FEATURE))
    return next(filter(any, views), ())


class PackedScans(TypedDict):
    """The scans of nodes that are alike, in a form that one task can hand to another."""

    nodes: str
    devices: list[str]
    adapters: list[str]
    other_adapters: list[str]
    modules: list[str] | None


def pack(scans: Iterable[Scan]) -> list[PackedScans]:
    alike: dict[Scan, list[str]] = {}
    for scan in scans:
        alike.setdefault(scan._replace(node=""), []).append(scan.node)
    return [
        {
            "nodes": ",".join(names),
            "devices": [":".join(device) for device in scan.devices],
            "adapters": [":".join(device) for device in scan.adapters],
            "other_adapters": [":".join(device) for device in scan.other_adapters],
            "modules": None if scan.modules is None else sorted(scan.modules),
        }
        for scan, names in alike.items()
    ]


def unpack(packed: Iterable[PackedScans]) -> list[Scan]:
    scans = []
    for item in packed:
        devices = tuple(Device(*text.split(":")) for text in item["devices"])
        adapters = tuple(Device(*text.split(":")) for text in item["adapters"])
        modules = None if item["modules"] is None else frozenset(item["modules"])
        others = tuple(Device(*text.split(":")) for text in item["other_adapters"])
        scans += [Scan(name, devices, adapters, modules, others) for name in item["nodes"].split(",")]
    return scans
