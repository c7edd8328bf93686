"""OpenShift's Operator Lifecycle Manager, with a catalog of the stand-ins."""

import json
from typing import NamedTuple

from .. import crds
from ..crds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from ..shell import until
from . import amd, network, nfd, nvidia
from .cluster import DEPLOYMENT, Workload, now, owned_by

MARKETPLACE = "openshift-marketplace"


class Package(NamedTuple):
    catalog: str
    # Channel to its versions, each replacing the one before.
    channels: dict
    own_namespace: bool
    crds: list
    image: str
    labels: dict
    examples: tuple = ()


# Of its three kinds, the one that is wanted does not come first.
NVIDIA_EXAMPLES = (
    {"kind": "NVIDIADriver", "spec": {"driverType": "gpu"}},
    {"kind": "ClusterPolicy", "spec": {"operator": {"use_ocp_driver_toolkit": True}, "driver": {"enabled": True}}},
    {"kind": "GPUCluster", "spec": {}},
)
PACKAGES = {
    "nfd": Package(
        "redhat-operators",
        {"stable": ["4.18.0-202601010000"]},
        True,
        [crds.NFD_INSTANCE, crds.OPENSHIFT_NODE_FEATURE, crds.OPENSHIFT_RULE],
        "registry.redhat.io/openshift4/ose-cluster-nfd-rhel9-operator:v4.18",
        nfd.OPERATOR,
    ),
    "kernel-module-management": Package(
        "redhat-operators",
        {"stable": ["v2.4.0"]},
        False,
        [crds.KMM_MODULE],
        "registry.redhat.io/kmm/kernel-module-management-rhel9-operator:v2.4.0",
        {},
    ),
    "amd-gpu-operator": Package(
        "certified-operators",
        {"alpha": ["v1.3.1", "v1.4.1", "v1.5.0"]},
        False,
        [crds.DEVICE_CONFIG],
        "docker.io/rocm/gpu-operator:{version}",
        amd.OPERATOR,
    ),
    "gpu-operator-certified": Package(
        "certified-operators",
        {"v26.3": ["v26.3.3"], "v26.7": ["v26.7.0"]},
        True,
        [crds.CLUSTER_POLICY],
        "nvcr.io/nvidia/gpu-operator:{version}",
        nvidia.OPERATOR,
        NVIDIA_EXAMPLES,
    ),
    "nvidia-network-operator": Package(
        "certified-operators",
        {"stable": ["v26.4.1"]},
        True,
        crds.NETWORK,
        "nvcr.io/nvidia/cloud-native/network-operator:{version}",
        network.OPERATOR,
    ),
}


def install(api, nodes):
    """Make the cluster look like OpenShift."""
    for crd in (crds.SCC, crds.ATTACHMENT, CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION):
        crd.install(api)
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": MARKETPLACE}})
    for name in {package.catalog for package in PACKAGES.values()}:
        source = CATALOG.new(name, spec={"sourceType": "grpc"})
        until("the catalogs", lambda name=name, source=source: api.apply(CATALOG.at(name, MARKETPLACE), source))
    for node in nodes:
        api.merge(f"/api/v1/nodes/{node}", {"metadata": {"labels": {"node.openshift.io/os_id": "rhcos"}}})


def reconcile(cluster):
    for subscription in cluster.items(SUBSCRIPTION):
        status = {"conditions": None, **_resolve(cluster, subscription)}
        cluster.report(SUBSCRIPTION, subscription, {**status, "lastUpdated": now()})
    for csv in cluster.items(CSV):
        cluster.report(CSV, csv, _run(cluster, csv))


def _resolve(cluster, subscription):
    spec, namespace = subscription["spec"], subscription["metadata"]["namespace"]
    installed = subscription.get("status", {}).get("installedCSV")
    package = PACKAGES.get(spec["name"])
    offered = [f"{spec['name']}.{version}" for version in package.channels.get(spec["channel"], [])] if package else []
    first = spec.get("startingCSV") or "".join(offered[-1:])
    if not offered or not (installed or first in offered):
        message = f"constraints not satisfiable: no operators found with name {first} in channel {spec['channel']}"
        return {"conditions": [{"type": "ResolutionFailed", "status": "True", "message": message}]}
    # As the real one does, it offers the next version as soon as one is installed.
    following = offered[offered.index(installed) + 1 :] if installed in offered else offered if installed else [first]
    if not following:
        return {"state": "AtLatestKnown"}
    name = "install-" + following[0].replace(".", "-")
    plan = cluster.find(INSTALL_PLAN, namespace, name)
    if not plan:
        body = {
            "approval": "Manual",
            "approved": spec.get("installPlanApproval") != "Manual",
            "clusterServiceVersionNames": following[:1],
        }
        cluster.api.apply(INSTALL_PLAN.at(name, namespace), INSTALL_PLAN.new(name, owned_by(subscription), spec=body))
    elif plan["spec"]["approved"]:
        _install(cluster.api, package, following[0], installed, namespace)
        installed = following[0]
    reference = {"name": name, "namespace": namespace}
    return {
        "state": "UpgradePending",
        "currentCSV": following[0],
        "installedCSV": installed,
        "installPlanRef": reference,
    }


def _install(api, package, name, replaced, namespace):
    for crd in package.crds:
        crd.install(api)
    if replaced:
        api.request("DELETE", CSV.at(replaced, namespace))
    metadata = {"annotations": {"alm-examples": json.dumps(package.examples)}}
    api.apply(
        CSV.at(name, namespace),
        CSV.new(name, metadata, spec={"displayName": name, "install": {"strategy": "deployment"}}),
    )


def _run(cluster, csv):
    name, namespace = csv["metadata"]["name"], csv["metadata"]["namespace"]
    package_name, __, version = name.partition(".")
    package = PACKAGES[package_name]
    groups = [group for group in cluster.items(OPERATOR_GROUP) if group["metadata"]["namespace"] == namespace]
    if [group["spec"].get("targetNamespaces", []) for group in groups] != [[namespace] * package.own_namespace]:
        return {"phase": "Failed", "message": "the namespace needs one OperatorGroup, with a supported InstallModeType"}
    labels = {**package.labels, "olm.owner": name}
    workload = Workload(name.replace(".", "-"), package.image.format(version=version), labels=labels, kind=DEPLOYMENT)
    cluster.run(csv, namespace, [workload])
    return {"phase": "Succeeded" if cluster.running(labels) else "Installing", "message": None}
