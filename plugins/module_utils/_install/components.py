"""What we can install: where it comes from, our pin, and how to recognise anyone's copy of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._kube import kinds
from .._kube.kinds import Kind


class Package(NamedTuple):
    """How OpenShift installs a component."""

    name: str
    catalog: str
    # It may hold {minor}, the first two numbers of the version.
    channel: str
    namespace: str
    # Whether its CSV wants an OperatorGroup that targets its own namespace, or one for all.
    own_namespace: bool
    # Red Hat's own operators are numbered by OpenShift's release, so theirs is the catalog's to choose.
    pin: str | None = None


class Component(NamedTuple):
    name: str
    repository: str
    chart: str
    pin: str
    namespace: str
    release: str
    # Kinds that come with it.
    kinds: tuple[Kind, ...]
    # The image of its main workload, without registry and tag, and the labels that this workload carries.
    image: str
    labels: dict[str, str]
    package: Package | None = None
    privileged: bool = True
    # Values that name an image or its place, to upstream's. They may hold {version}.
    images: Mapping[str, str] = {}
    # Values that take pull secrets, to their form: "names", "references", or "first" for one name.
    pull_secrets: Mapping[str, str] = {}
    # AMD's delete hooks destroy other people's objects, so hooks run at removal only where this says so.
    delete_hooks: bool = False

    def spell(self, version: str) -> str:
        """The version as the chart's repository writes it."""
        return "v" * self.pin.startswith("v") + version.strip().lstrip("vV")


_NAME = "app.kubernetes.io/name"
NFD = Component(
    name="nfd",
    repository="oci://registry.k8s.io/nfd/charts",
    chart="node-feature-discovery",
    pin="0.19.0",
    namespace="node-feature-discovery",
    release="node-feature-discovery",
    kinds=(kinds.NODE_FEATURE, kinds.NODE_FEATURE_RULE),
    image=r"(ose-)?(node-feature-discovery|cluster-nfd(-rhel\d+)?-operator)(-rhel\d+)?",
    labels={_NAME: "node-feature-discovery"},
    package=Package("nfd", "redhat-operators", "stable", "openshift-nfd", own_namespace=True),
    images={"image.repository": "registry.k8s.io/nfd/node-feature-discovery"},
    pull_secrets={"imagePullSecrets": "references"},
    delete_hooks=True,  # It takes NFD's labels off the nodes.
)
CERT_MANAGER = Component(
    name="cert-manager",
    repository="oci://quay.io/jetstack/charts",
    chart="cert-manager",
    pin="v1.21.1",
    namespace="cert-manager",
    release="cert-manager",
    kinds=(kinds.CERTIFICATE,),
    image=r"cert-manager-controller",
    labels={_NAME: "cert-manager"},
    privileged=False,
    images={"imageRegistry": "quay.io"},
    pull_secrets={"global.imagePullSecrets": "references"},
)
AMD_OPERATOR = Component(
    name="amd-gpu",
    repository="https://rocm.github.io/gpu-operator",
    chart="gpu-operator-charts",
    pin="v1.5.1",
    namespace="kube-amd-gpu",
    release="amd-gpu-operator",
    kinds=(kinds.DEVICE_CONFIG,),
    image=r"rocm/(amd-)?gpu-operator|amd-gpu-operator",
    labels={"app.kubernetes.io/part-of": "amd-gpu", "control-plane": "controller-manager"},
    # AMD's guide gives the OperatorGroup a target, which its own CSV does not support.
    package=Package("amd-gpu-operator", "certified-operators", "alpha", "openshift-amd-gpu", False, "v1.5.0"),
    images={
        "controllerManager.manager.image.repository": "docker.io/rocm/gpu-operator",
        "kmm.controller.manager.image.repository": "docker.io/rocm/kernel-module-management-operator",
        "kmm.controller.manager.env.relatedImageBuild": "gcr.io/kaniko-project/executor:v1.23.2",
        "kmm.controller.manager.env.relatedImageSign": "docker.io/rocm/kernel-module-management-signimage:{version}",
        "kmm.controller.manager.env.relatedImageWorker": "docker.io/rocm/kernel-module-management-worker:{version}",
        "kmm.webhookServer.webhookServer.image.repository": "docker.io/rocm/kernel-module-management-webhook-server",
    },
    pull_secrets={
        "controllerManager.manager.imagePullSecrets": "first",
        "kmm.controller.manager.imagePullSecrets": "first",
        "kmm.webhookServer.webhookServer.imagePullSecrets": "first",
        **{f"kmm.controller.manager.env.relatedImage{job}PullSecret": "first" for job in ("Build", "Sign", "Worker")},
    },
)
# With Helm it comes inside AMD's chart.
KMM = AMD_OPERATOR._replace(
    name="kmm",
    kinds=(kinds.KMM_MODULE,),
    image=r"kernel-module-management(-rhel\d+)?-operator",
    labels={"app.kubernetes.io/part-of": "kmm"},
    package=Package("kernel-module-management", "redhat-operators", "stable", "openshift-kmm", own_namespace=False),
)
_NVIDIA_IMAGES = {
    "nvcr.io/nvidia": "operator validator driver devicePlugin gfd nodeStatusExporter",
    "nvcr.io/nvidia/k8s": "toolkit dcgmExporter",
    "nvcr.io/nvidia/cloud-native": "driver.manager dcgm migManager gds gdrcopy ccManager",
}
NVIDIA_OPERATOR = Component(
    name="nvidia-gpu",
    repository="https://helm.ngc.nvidia.com/nvidia",
    chart="gpu-operator",
    pin="v26.7.0",
    namespace="gpu-operator",
    release="gpu-operator",
    kinds=(kinds.CLUSTER_POLICY,),
    image=r"nvidia/gpu-operator",
    labels={"app.kubernetes.io/component": "gpu-operator"},
    package=Package(
        "gpu-operator-certified", "certified-operators", "v{minor}", "nvidia-gpu-operator", True, "v26.7.0"
    ),
    images={f"{part}.repository": place for place, parts in _NVIDIA_IMAGES.items() for part in parts.split()},
    pull_secrets={
        f"{part}.imagePullSecrets": "names"
        for parts in _NVIDIA_IMAGES.values()
        for part in parts.split()
        if "." not in part
    },
)
NETWORK_OPERATOR = Component(
    name="network-operator",
    repository="https://helm.ngc.nvidia.com/nvidia",
    chart="network-operator",
    pin="26.4.1",
    namespace="nvidia-network-operator",
    release="network-operator",
    kinds=(kinds.NIC_POLICY,),
    image=r"(cloud-native|mellanox|nvidia)/(nvidia-)?network-operator",
    labels={_NAME: "network-operator"},
    package=Package(
        "nvidia-network-operator", "certified-operators", "stable", "nvidia-network-operator", True, "26.4.1"
    ),
    images={
        "operator.repository": "nvcr.io/nvidia/cloud-native",
        "operator.ofedDriver.initContainer.repository": "nvcr.io/nvidia/mellanox",
    },
    pull_secrets={"imagePullSecrets": "names"},
)
EFA_PLUGIN = Component(
    name="efa",
    repository="https://aws.github.io/eks-charts",
    chart="aws-efa-k8s-device-plugin",
    pin="v0.5.30",
    namespace="kube-system",
    release="aws-efa-k8s-device-plugin",
    kinds=(),
    image=r"aws-efa-k8s-device-plugin",
    labels={_NAME: "aws-efa-k8s-device-plugin"},
    images={"image.repository": "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"},
    pull_secrets={"imagePullSecrets": "references"},
)
_COMMUNITY = "https://prometheus-community.github.io/helm-charts"
PROMETHEUS_STACK = Component(
    name="prometheus",
    repository=_COMMUNITY,
    chart="kube-prometheus-stack",
    pin="88.5.3",
    namespace="monitoring",
    release="kube-prometheus-stack",
    kinds=(kinds.SERVICE_MONITOR, kinds.PROMETHEUS_RULE),
    image=r"prometheus-operator",
    labels={"app.kubernetes.io/component": "prometheus-operator"},
    images={"global.imageRegistry": "quay.io"},
    pull_secrets={"global.imagePullSecrets": "references"},
)
# Someone else's adapter may serve only other APIs, so this finds ours alone. The APIService tells who serves metrics.
ADAPTER = Component(
    name="metrics-adapter",
    repository=_COMMUNITY,
    chart="prometheus-adapter",
    pin="5.3.0",
    namespace="gpuready-metrics",
    release="gpuready-prometheus-adapter",
    kinds=(),
    image=r"(?!)",
    labels={"app.kubernetes.io/instance": "gpuready-prometheus-adapter"},
    privileged=False,
    images={"image.repository": "registry.k8s.io/prometheus-adapter/prometheus-adapter"},
    pull_secrets={"image.pullSecrets": "names"},
)
# Each may need those before it.
COMPONENTS = {
    component.name: component
    for component in (
        NFD,
        CERT_MANAGER,
        KMM,
        AMD_OPERATOR,
        NVIDIA_OPERATOR,
        NETWORK_OPERATOR,
        EFA_PLUGIN,
        PROMETHEUS_STACK,
        ADAPTER,
    )
}
# Images of device plugins that run without an operator.
BARE_PLUGINS = {"amd": r"rocm/k8s-device-plugin", "nvidia": r"nvidia/(\S+/)?k8s-device-plugin|nvidia-gpu-device-plugin"}
