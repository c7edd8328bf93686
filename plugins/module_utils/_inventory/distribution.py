"""Which Kubernetes this is."""

from __future__ import annotations

from collections.abc import Sequence

from .nodes import Node

# A label that the distribution puts on its nodes, or a part of its kubelet's version. The first match wins.
_MARKS = {
    "openshift": ("node.openshift.io/os_id", None),
    "rke2": (None, "+rke2"),
    "k3s": (None, "+k3s"),
    "k0s": (None, "+k0s"),
    "eks": ("eks.amazonaws.com/nodegroup", "-eks-"),
    "gke": ("cloud.google.com/gke-nodepool", "-gke."),
    "aks": ("kubernetes.azure.com/cluster", None),
    "microk8s": ("microk8s.io/cluster", None),
}
# On OpenShift: the namespace of the Prometheus for users' workloads, and the label that keeps a namespace from it.
USER_WORKLOAD = "openshift-user-workload-monitoring"
PLATFORM_MONITORING = "openshift.io/cluster-monitoring"
DISTRIBUTIONS = [*_MARKS, "kubernetes"]


def detect(nodes: Sequence[Node]) -> str:
    for name, (label, version) in _MARKS.items():
        if any(label in node.labels or (version and version in node.kubelet) for node in nodes):
            return name
    return "kubernetes"
