"""What we can install: where it comes from, our pin, and how to recognise anyone's copy of it."""

from __future__ import annotations

from typing import NamedTuple

from .._kube import kinds
from .._kube.kinds import Kind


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
    privileged: bool = True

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
    image=r"(ose-)?node-feature-discovery(-rhel\d+)?",
    labels={_NAME: "node-feature-discovery"},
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
)
# With Helm it comes inside AMD's chart.
KMM = AMD_OPERATOR._replace(
    name="kmm",
    kinds=(kinds.KMM_MODULE,),
    image=r"kernel-module-management(-rhel\d+)?-operator",
    labels={"app.kubernetes.io/part-of": "kmm"},
)
COMPONENTS = {component.name: component for component in (NFD, CERT_MANAGER, KMM, AMD_OPERATOR)}
# Images of device plugins that run without an operator.
BARE_PLUGINS = {"amd": r"rocm/k8s-device-plugin", "nvidia": r"nvidia/(\S+/)?k8s-device-plugin|nvidia-gpu-device-plugin"}
