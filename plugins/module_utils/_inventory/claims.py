"""GPUs that are offered through Dynamic Resource Allocation, and not by a device plugin."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from .._base.data import dig
from .._kube.client import Client
from .._kube.kinds import Kind

SLICES = [
    Kind(f"resource.k8s.io/{version}", "ResourceSlice", "resourceslices", False)
    for version in ("v1", "v1beta2", "v1beta1")
]
# Each driver's class of whole GPUs has the driver's own name.
_VENDORS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}
_MIG_CLASS = "mig.nvidia.com"


class Claimable(NamedTuple):
    vendor: str
    device_class: str
    devices: int

    @property
    def partitioned(self) -> bool:
        return self.device_class == _MIG_CLASS


def claimable_gpus(client: Client) -> dict[str, Claimable]:
    """By node. Where a node has whole GPUs and MIG devices, the whole ones."""
    kind = client.first_served(*SLICES)
    counts: Counter[tuple[str, str, bool]] = Counter()
    for item in client.items_if_allowed(kind) if kind else ():
        spec = item["spec"]
        for device in spec.get("devices") or () if spec["driver"] in _VENDORS and spec.get("nodeName") else ():
            sort = dig(device.get("basic", device), "attributes", "type", "string", default="gpu")
            if sort != "vfio":
                counts[spec["nodeName"], spec["driver"], sort != "mig"] += 1
    return {
        node: Claimable(_VENDORS[driver], driver if whole else _MIG_CLASS, count)
        for (node, driver, whole), count in sorted(counts.items())
    }
