"""What going from the operator's live settings to the wanted ones would take away. The guard judges it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._base.data import dig, grouped
from .._base.task import Json, Supply, Task
from .._base.text import listing
from .._install.rollouts import MIG_PROFILE, NVIDIA_DRIVER
from .._inventory.nodes import Node
from .._kube.node_labels import Relabelling
from .._kube.tolerations import untolerated
from .objects import LABEL_RECORD, MIG_LABEL, PLUGIN_LABEL, WHOLE
from .settings import Settings

RENAMING = "rename the MIG devices"
# A change to one of these restarts the driver's container.
_DRIVER_KEYS = ("enabled", "version", "repository", "image", "env", "kernelModuleType", "usePrecompiled", "rdma")
_UTILIZATION = ("DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "dcgm_gpu_utilization")


def note_settings(
    task: Task, settings: Settings, nodes: Sequence[Node], before: Json, after: Json, upgrading: bool
) -> None:
    names = [node.name for node in nodes]
    if _reloads_driver(before, after, upgrading):
        task.disrupts(
            "reload the NVIDIA driver", Supply.GPUS, names, None if upgrading else _version_alone(before, after)
        )
    if not before:
        return

    def switched_off(part: str) -> bool:
        return dig(before, part, "enabled", default=True) and not dig(after, part, "enabled", default=True)

    for part in ("driver", "toolkit"):
        asked = f"{part}_enabled" not in settings.unset or dig(settings.operator.values, part, "enabled") is not None
        if switched_off(part) and not asked:
            task.omits(f"nvidia_gpu_{part}_enabled", f"the operator's {part}", True, False)
    counters = dig(before, "dcgmExporter", "config", "name", default="")
    if counters.startswith("gpuready-") and "counters_file" in settings.unset:
        task.omits("nvidia_gpu_counters_file", f"ConfigMap {counters}", "<the file that it holds>", "none")

    for part in ("devicePlugin", "toolkit"):
        if switched_off(part):
            task.disrupts(f"switch NVIDIA's {part} off", Supply.GPUS, names)
    repelled = [node.name for node in nodes if _tolerated(before, node) and not _tolerated(after, node)]
    task.disrupts(f"stop tolerating the taints of {listing(repelled)}", Supply.GPUS, repelled)
    if dig(before, "mig", "strategy") != dig(after, "mig", "strategy"):
        cut = [node.name for node in nodes if node.labels.get(MIG_LABEL, WHOLE) != WHOLE]
        task.disrupts(RENAMING, Supply.GPUS, cut)
    if switched_off("dcgmExporter"):
        task.disrupts("remove dcgm-exporter", Supply.GPU_SERIES)
    if settings.counters and not any(name in settings.counters for name in _UTILIZATION):
        task.breaks_metrics = (
            f"nvidia_gpu_counters_file lacks {_UTILIZATION[0]}, on which our series and alerts are built."
        )
        task.disrupts(f"leave {_UTILIZATION[0]} out of the counters", Supply.GPU_SERIES)


def _tolerated(spec: Json, node: Node) -> bool:
    return not untolerated(dig(spec, "daemonsets", "tolerations", default=[]), node.taints)


def _reloads_driver(before: Json, after: Json, upgrading: bool) -> bool:
    if not (dig(before, "driver", "enabled") or dig(after, "driver", "enabled")):
        return False
    changed = any(dig(before, "driver", key) != dig(after, "driver", key) for key in _DRIVER_KEYS)
    # Without a version of its own, the driver follows the operator's.
    return changed or (upgrading and not dig(after, "driver", "version"))


def _version_alone(before: Json, after: Json) -> str | None:
    """The new driver, if only its version changes. On OpenShift a first version brings the image's name with it."""
    changed = {key for key in _DRIVER_KEYS if dig(before, "driver", key) != dig(after, "driver", key)}
    changed -= {key for key in ("repository", "image") if not dig(before, "driver", key)}
    version = dig(after, "driver", "version")
    return f"{NVIDIA_DRIVER} {version}" if version and changed == {"version"} else None


def note_pools(
    task: Task, settings: Settings, nodes: Sequence[Node], before: Json, relabellings: Sequence[Relabelling]
) -> None:
    sliced = dig(before, "devicePlugin", "config", "name", default="").startswith("gpuready-")
    if "pools" in settings.unset and (sliced or relabellings):
        task.omits("nvidia_gpu_pools", "the MIG profiles and time slices", _live_pools(nodes) or "<its last value>", [])
    recut = [item for item in relabellings if MIG_LABEL in item.labels]
    for same in grouped(recut, lambda item: item.labels[MIG_LABEL]):
        profile = f"{MIG_PROFILE} {same[0].labels[MIG_LABEL] or WHOLE}"
        task.disrupts("repartition GPUs", Supply.GPUS, [item.node for item in same], profile)
    resliced = [item.node for item in relabellings if PLUGIN_LABEL in item.labels]
    task.disrupts("change the time slices", Supply.GPUS, resliced)


def _live_pools(nodes: Sequence[Node]) -> list[Json]:
    """Pools that give each node the labels that it has from us."""
    members: dict[tuple[str | None, str | None], list[Node]] = {}
    for node in nodes:
        ours = {key: node.labels.get(key) for key in json.loads(node.annotations.get(LABEL_RECORD, "[]"))}
        if ours:
            members.setdefault((ours.get(MIG_LABEL), ours.get(PLUGIN_LABEL)), []).append(node)
    pools = []
    for number, ((profile, slicing), group) in enumerate(members.items(), 1):
        pool: Json = {"name": f"mig-{number}", "selector": _selector_for(group, nodes)}
        if profile:
            pool["mig_profile"] = profile
        if slicing:
            name, __, slices = slicing.rpartition("-x")
            pool.update(name=name, time_slices=int(slices))
        pools.append(pool)
    return pools


def _selector_for(group: Sequence[Node], nodes: Sequence[Node]) -> object:
    """A label of the site's own that exactly these nodes have. One without a domain is the likeliest."""
    if len(group) == len(nodes):
        return {}
    names = {node.name for node in group}
    for key in sorted(group[0].labels, key=lambda key: "/" in key):
        value = group[0].labels[key]
        if not key.startswith("nvidia.com/") and names == {
            node.name for node in nodes if node.labels.get(key) == value
        }:
            return {key: value}
    return f"<the labels of {listing(sorted(names))}>"
