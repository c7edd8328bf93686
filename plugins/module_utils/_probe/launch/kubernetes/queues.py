"""Giving way to jobs on Kubernetes: the lowest priority, and Kueue."""

from __future__ import annotations

from typing import NamedTuple

from ...._base.data import dig
from ...._base.task import Error, Json
from ...._inventory.nodes import Node
from ...._kube.client import Client
from ...._kube.kinds import PRIORITY_CLASS, Kind

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# Kueue puts this on the pods that it has taken charge of.
MANAGED_LABEL = "kueue.x-k8s.io/managed"
SHARED_PRIORITY = "gpuready-probe"
# Nothing is below it, so a policy that preempts lower priorities never preempts for us.
_LOWEST = -2_000_000_000
_LOCAL_QUEUES = [Kind(f"kueue.x-k8s.io/{version}", "LocalQueue", "localqueues") for version in ("v1beta2", "v1beta1")]


class Queue(NamedTuple):
    name: str
    # The labels by which its flavors tell nodes apart.
    flavor_labels: list[str]


def affinity(node: Node, flavor_labels: list[str]) -> Json:
    """For the scheduler, this node alone. Kueue reads no name, so the labels lead it to this node's flavor."""
    terms = [
        {"key": key, "operator": "In", "values": [node.labels[key]]}
        if key in node.labels
        else {"key": key, "operator": "DoesNotExist"}
        for key in flavor_labels
    ]
    term = {
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}],
        "matchExpressions": terms,
    }
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def find(client: Client, namespace: str, name: str) -> Queue:
    kind = client.first_served(*_LOCAL_QUEUES)
    if not kind:
        raise Error(f"ddp_probe_queue is {name}, but the cluster has no Kueue.")
    local = client.get(kind, name, namespace)
    if not local:
        raise Error(f"Namespace {namespace} has no LocalQueue {name}. Correct ddp_probe_queue or ddp_probe_namespace.")
    owner = local["spec"]["clusterQueue"]
    spec = client.get(Kind(kind.api_version, "ClusterQueue", "clusterqueues", False), owner).get("spec")
    if spec is None:
        raise Error(f"LocalQueue {namespace}/{name} leads to ClusterQueue {owner}, which does not exist.")
    if dig(spec, "preemption", "reclaimWithinCohort") == "Any" and (spec.get("cohortName") or spec.get("cohort")):
        raise Error(
            f"ClusterQueue {owner} has reclaimWithinCohort: Any, so the probe's pods could preempt a job whatever "
            "their priority. Give ddp_probe_queue a queue in which that is Never or LowerPriority."
        )
    flavors = {flavor["name"] for group in spec.get("resourceGroups", []) for flavor in group["flavors"]}
    items = client.items(Kind(kind.api_version, "ResourceFlavor", "resourceflavors", False))
    keys = {
        key
        for item in items
        if item["metadata"]["name"] in flavors
        for key in dig(item, "spec", "nodeLabels", default={})
    }
    return Queue(name, sorted(keys))


def own_priority(run: str) -> Json:
    return PRIORITY_CLASS.new(f"{SHARED_PRIORITY}-{run}", value=_LOWEST, preemptionPolicy="Never")


def lowest_priority(client: Client, run: str) -> str:
    """The class that the site made for the probe, or else one for this run."""
    shared = client.get(PRIORITY_CLASS, SHARED_PRIORITY)
    if not shared:
        return client.create(own_priority(run))["metadata"]["name"]
    if shared["value"] > _LOWEST or shared.get("preemptionPolicy") != "Never":
        raise Error(f"PriorityClass {SHARED_PRIORITY} must have the value {_LOWEST} and the preemptionPolicy Never.")
    return SHARED_PRIORITY


def is_gated(pod: Json) -> bool:
    return bool(pod["spec"].get("schedulingGates"))
