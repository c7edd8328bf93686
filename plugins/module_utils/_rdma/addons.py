"""The Network Operator and the EFA plugin."""

from __future__ import annotations

from .._install.addons import NAME_LABEL, Addon, Package, objects_of
from .._kube import kinds
from .._nfd.addons import NFD

# In the order that they can be removed.
KINDS = (kinds.HOST_DEVICE_NETWORK, kinds.MACVLAN_NETWORK, kinds.IP_POOL, kinds.NIC_POLICY)

NETWORK_OPERATOR = Addon(
    name="network-operator",
    title="NVIDIA Network Operator",
    repository="https://helm.ngc.nvidia.com/nvidia",
    chart="network-operator",
    pin="26.4.1",
    namespace="nvidia-network-operator",
    release="network-operator",
    kinds=(kinds.NIC_POLICY,),
    image=r"(cloud-native|mellanox|nvidia)/(nvidia-)?network-operator",
    labels={NAME_LABEL: "network-operator"},
    needs=(NFD,),
    policy=kinds.NIC_POLICY,
    objects=KINDS,
    dependants=objects_of(*KINDS),
    optional_values=("operator.cniBinDirectory", "operator.cniNetworkDirectory"),
    package=Package(
        "nvidia-network-operator", "certified-operators", "stable", "nvidia-network-operator", True, "26.4.1"
    ),
    images={
        "operator.repository": "nvcr.io/nvidia/cloud-native",
        "operator.ofedDriver.initContainer.repository": "nvcr.io/nvidia/mellanox",
    },
    pull_secrets={"imagePullSecrets": "names"},
)
EFA_PLUGIN = Addon(
    name="efa",
    title="EFA device plugin",
    repository="https://aws.github.io/eks-charts",
    chart="aws-efa-k8s-device-plugin",
    pin="v0.5.30",
    namespace="kube-system",
    release="aws-efa-k8s-device-plugin",
    kinds=(),
    needs=(),
    objects=(),
    dependants=objects_of(),
    image=r"aws-efa-k8s-device-plugin",
    labels={NAME_LABEL: "aws-efa-k8s-device-plugin"},
    images={"image.repository": "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"},
    pull_secrets={"imagePullSecrets": "references"},
)
