"""Taints and tolerations."""

from __future__ import annotations

from collections.abc import Sequence

from .._base.data import compact
from .._base.pools import label_value
from .._base.task import Error, Json

# GPU nodes are usually tainted to keep other work off. NoExecute is left out: partitioning evicts operands with it.
TOLERATIONS_SPEC = {
    "type": "list",
    "elements": "dict",
    "default": [{"operator": "Exists", "effect": "NoSchedule"}],
    "options": {
        "key": {"type": "str", "no_log": False},
        "operator": {"type": "str", "choices": ["Exists", "Equal"]},
        "value": {"type": "raw"},
        "effect": {"type": "str", "choices": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
        "tolerationSeconds": {"type": "int"},
    },
}


def parse_tolerations(variable: str, given: Sequence[Json]) -> list[Json]:
    tolerations = [compact(item) for item in given]
    for item in tolerations:
        if "value" in item:
            item["value"] = label_value(item["value"])
        exists = item.get("operator") == "Exists"
        if (exists and "value" in item) or (not exists and "key" not in item):
            raise Error(f"{variable} has {item}. With operator Exists there is no value; without it, a key is needed.")
    return tolerations


def tolerates(tolerations: list[Json], taint: Json) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        item.get("effect") in (None, "", taint["effect"])
        and item.get("key") in (None, "", taint["key"])
        and (item.get("operator") == "Exists" or item.get("value", "") == taint.get("value", ""))
        for item in tolerations
    )


def untolerated(tolerations: list[Json], taints: list[Json]) -> Json | None:
    """A taint that keeps a DaemonSet's pod off. The DaemonSet controller tolerates Kubernetes' own for every pod."""
    others = (taint for taint in taints if not taint["key"].startswith("node.kubernetes.io/"))
    return next((taint for taint in others if not tolerates(tolerations, taint)), None)
