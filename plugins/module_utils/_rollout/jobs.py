"""The pods that a node must be free of, and their eviction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._base.task import Json
from .._inventory.occupancy import PROBE_RUN, limits_of, node_of, wants_gpus
from .._inventory.rdma import is_rdma
from .._kube import pods
from .._kube.client import ApiError, Client
from .._kube.converge import annotations_of, labels_of
from .._kube.kinds import POD
from .._kube.tolerations import tolerates
from .._kube.watch import Watcher


class Pod(NamedTuple):
    name: str
    node: str | None
    # Whether it holds GPUs or adapters, or is part of a probe.
    is_job: bool
    # A DaemonSet's or a kubelet's own. It never ends, and comes back by itself.
    stays: bool
    tolerations: list[Json]


def _parse(pod: Json) -> Pod:
    spec, owners = pod["spec"], pod["metadata"].get("ownerReferences", [])
    return Pod(
        pods.name_of(pod),
        node_of(pod),
        wants_gpus(spec) or any(map(is_rdma, limits_of(spec))) or PROBE_RUN in labels_of(pod),
        any(owner["kind"] == "DaemonSet" for owner in owners) or "kubernetes.io/config.mirror" in annotations_of(pod),
        # Those that every pod gets would only take memory.
        [item for item in spec.get("tolerations", []) if not item.get("key", "").startswith("node.kubernetes.io/")],
    )


def by_node(watcher: Watcher) -> dict[str | None, list[Pod]]:
    found = defaultdict(list)
    for pod in watcher.view(POD, _parse, fields=pods.ACTIVE):
        found[pod.node].append(pod)
    return found


def on(client: Client, node: str) -> list[Pod]:
    """Asked afresh, since a watch may not yet show a pod that came just before the cordon."""
    return list(map(_parse, client.items(POD, fields=f"{pods.ACTIVE},spec.nodeName={node}")))


def in_the_way(found: Iterable[Pod], taints: Sequence[Json]) -> list[Pod]:
    return [
        pod
        for pod in found
        if pod.is_job or not (pod.stays or all(tolerates(pod.tolerations, taint) for taint in taints))
    ]


def evict(client: Client, pod: Pod) -> str | None:
    """Return why it may not go. The server answers 429 for a disruption budget, and 500 where two budgets select it."""
    namespace, name = pod.name.split("/")
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
    try:
        client.open("POST", f"{POD.path(namespace, name)}/eviction", body=body, retry=False).drain_conn()
    except ApiError as error:
        if error.status not in (404, 429, 500):
            raise
        return None if error.status == 404 else str(error).partition(": ")[2]
    return None
