"""The one NFD that AMD's and NVIDIA's operators share."""

from __future__ import annotations

from .._base.data import dig, merged
from .._base.task import Error, Json

# NVIDIA's operators select on pci-10de.present and pci-15b3.present, which exist only with `vendor` as the sole field.
# NFD's default classes leave out network cards (02).
WORKER_CONFIG = {
    "sources": {"pci": {"deviceClassWhitelist": ["02", "03", "0b40", "12"], "deviceLabelFields": ["vendor"]}}
}
VALUES = {
    # A tainted GPU node that NFD never scans would never be seen.
    "worker": {"tolerations": [{"operator": "Exists"}], "config": WORKER_CONFIG},
    "master": {"config": {"extraLabelNs": ["nvidia.com"]}},
}


def check_values(values: Json) -> None:
    fields = dig(merged(VALUES, values), "worker", "config", "sources", "pci", "deviceLabelFields", default=[])
    if sorted(fields) not in (["vendor"], ["class", "vendor"]):
        raise Error(
            f"nfd_values sets deviceLabelFields to {fields}. "
            f"That renames the labels on which NVIDIA's operands select, "
            "and stops them. Use a NodeFeatureRule for labels of your own."
        )
