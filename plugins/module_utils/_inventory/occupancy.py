"""Which pods hold GPUs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

from .._base.data import dig
from .._base.task import Json
from .._kube.client import Client
from .._kube.converge import labels_of
from .._kube.kinds import POD
from .._kube.pods import ACTIVE, name_of
from .cards import VENDORS

PROBE_RUN = "gpuready.cluster/run"
_GPU = re.compile("|".join(vendor.resources for vendor in VENDORS.values()))


def limits_of(spec: Json) -> set[str]:
    """The resources of which a pod asks for any."""
    return {
        name
        for container in (*spec.get("initContainers", ()), *spec.get("containers", ()))
        for name, amount in dig(container, "resources", "limits", default={}).items()
        if str(amount) != "0"
    }


def gpus_in(limits: Mapping[str, object]) -> dict[str, int]:
    return {name: int(str(amount)) for name, amount in limits.items() if _GPU.fullmatch(name) and str(amount).isdigit()}


def wants_gpus(spec: Json) -> bool:
    """Whole GPUs, partitions and time slices all count. So does any DRA claim, since most are for GPUs."""
    return bool(spec.get("resourceClaims")) or any(map(_GPU.fullmatch, limits_of(spec)))


def node_of(pod: Json) -> str | None:
    """A pod for which the scheduler is clearing a node has as good a claim as one that runs there."""
    return pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName")


def gpu_pods(client: Client, ignoring: str | None = None, namespace: str | None = None) -> dict[str, list[str]]:
    """Node name to the pods that use its GPUs, or that belong to a running probe other than `ignoring`."""
    found = defaultdict(list)
    for pod in client.items(POD, namespace, fields=ACTIVE):
        other_probe = labels_of(pod).get(PROBE_RUN) not in (None, ignoring)
        if (wants_gpus(pod["spec"]) or other_probe) and (node := node_of(pod)):
            found[node].append(name_of(pod))
    return found


def main_container(pod: Json) -> Json:
    containers = pod["spec"]["containers"]
    default = dig(pod, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    named = [item for item in containers if item["name"] in (default, "pytorch", "node", "trainer")]
    return next(iter([item for item in containers if wants_gpus({"containers": [item]})] or named or containers))
