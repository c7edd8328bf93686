"""NFD's chart and package, and who else relies on it."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.task import Json
from .._install.addons import NAME_LABEL, Addon, Package, objects_of
from .._kube import kinds
from .._kube.client import Client
from .._kube.selectors import node_label_keys

LABEL_PREFIX = "feature.node.kubernetes.io/"
RULE_KINDS = (kinds.NODE_FEATURE_RULE, kinds.OPENSHIFT_NODE_FEATURE_RULE)


def _dependants(client: Client) -> Iterator[Json]:
    """Rules, and the workloads that are placed by NFD's labels. Removing NFD takes those labels off the nodes."""
    yield from objects_of(*RULE_KINDS, kinds.NODE_FEATURE_GROUP)(client)
    for workload in objects_of(kinds.DAEMON_SET, kinds.DEPLOYMENT, kinds.STATEFUL_SET)(client):
        if any(key.startswith(LABEL_PREFIX) for key in node_label_keys(workload["spec"]["template"]["spec"])):
            yield workload


NFD = Addon(
    name="nfd",
    title="Node Feature Discovery",
    repository="oci://registry.k8s.io/nfd/charts",
    chart="node-feature-discovery",
    pin="0.19.0",
    namespace="node-feature-discovery",
    release="node-feature-discovery",
    kinds=(kinds.NODE_FEATURE, kinds.NODE_FEATURE_RULE),
    image=r"(ose-)?(node-feature-discovery|cluster-nfd(-rhel\d+)?-operator)(-rhel\d+)?",
    labels={NAME_LABEL: "node-feature-discovery"},
    needs=(),
    objects=(),
    shared_objects=(kinds.NFD_INSTANCE,),
    dependants=_dependants,
    package=Package("nfd", "redhat-operators", "stable", "openshift-nfd", own_namespace=True, version_prefix=""),
    images={"image.repository": "registry.k8s.io/nfd/node-feature-discovery"},
    pull_secrets={"imagePullSecrets": "references"},
    delete_hooks=True,  # It takes NFD's labels off the nodes.
)
