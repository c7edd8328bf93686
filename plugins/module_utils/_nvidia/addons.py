"""NVIDIA's operator."""

from __future__ import annotations

from .._install.addons import Addon, Package, objects_of
from .._kube import kinds
from .._nfd.addons import NFD

_NVIDIA_IMAGES = {
    "nvcr.io/nvidia": "operator validator driver devicePlugin gfd nodeStatusExporter",
    "nvcr.io/nvidia/k8s": "toolkit dcgmExporter",
    "nvcr.io/nvidia/cloud-native": "driver.manager dcgm migManager gds gdrcopy ccManager",
}
NVIDIA_OPERATOR = Addon(
    name="nvidia-gpu",
    title="NVIDIA GPU Operator",
    repository="https://helm.ngc.nvidia.com/nvidia",
    chart="gpu-operator",
    pin="v26.7.0",
    namespace="gpu-operator",
    release="gpu-operator",
    kinds=(kinds.CLUSTER_POLICY,),
    image=r"nvidia/gpu-operator",
    labels={"app.kubernetes.io/component": "gpu-operator"},
    needs=(NFD,),
    policy=kinds.CLUSTER_POLICY,
    objects=(kinds.CLUSTER_POLICY, kinds.CONFIG_MAP, kinds.RESOURCE_QUOTA),
    dependants=objects_of(kinds.CLUSTER_POLICY),
    joins_platform_monitoring=True,
    optional_values=(
        "daemonsets.tolerations",
        "dcgmExporter.config.name",
        "devicePlugin.config.default",
        "devicePlugin.config.name",
        "devicePlugin.enabled",
        "driver.env",
        "driver.version",
        "hostPaths.driverInstallDir",
        "hostPaths.kubeletRootDir",
        "operator.runtimeClass",
        "toolkit.enabled",
        "toolkit.env",
        "toolkit.installDir",
    ),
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
