"""What each Kubernetes distribution needs of NVIDIA's operator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._base.data import merged
from .._base.task import Json


class Platform(NamedTuple):
    """A row holds for GPU nodes with this operating system and, if said, a driver of their own."""

    distribution: str
    os_image: str = ""
    with_host_driver: bool = False
    spec: Json = {}  # noqa: RUF012
    toolkit_env: Mapping[str, str] = {}
    # GKE lets a namespace run critical pods only under a quota.
    quota: bool = False


_HOST_TOOLKIT = {"toolkit": {"enabled": False}}
_GOOGLE_DRIVER = "/home/kubernetes/bin/nvidia"
_GOOGLE = {
    "driver": {"enabled": False},
    "hostPaths": {"driverInstallDir": _GOOGLE_DRIVER},
    "toolkit": {"installDir": _GOOGLE_DRIVER},
}
_K3S = {"CONTAINERD_SOCKET": "/run/k3s/containerd/containerd.sock"}
PLATFORMS = (
    Platform("eks", "Amazon Linux", with_host_driver=True, spec=_HOST_TOOLKIT),
    Platform(
        "eks", "Bottlerocket", spec={"driver": {"enabled": False}, "devicePlugin": {"enabled": False}, **_HOST_TOOLKIT}
    ),
    Platform(
        "aks", with_host_driver=True, spec={"operator": {"runtimeClass": "nvidia-container-runtime"}, **_HOST_TOOLKIT}
    ),
    Platform("gke", toolkit_env={"RUNTIME_CONFIG_SOURCE": "file"}, quota=True),
    Platform("gke", "Container-Optimized", spec=_GOOGLE),
    Platform("gke", "Ubuntu", with_host_driver=True, spec=_GOOGLE),
    Platform("rke2", toolkit_env=_K3S),
    Platform("k3s", toolkit_env=_K3S),
    Platform(
        "k0s",
        # Without it the exporter knows no pod. Operators before v26.7 pass it over.
        spec={"hostPaths": {"kubeletRootDir": "/var/lib/k0s/kubelet"}},
        toolkit_env={
            "CONTAINERD_SOCKET": "/run/k0s/containerd.sock",
            "CONTAINERD_CONFIG": "/etc/k0s/containerd.d/nvidia.toml",
        },
    ),
    Platform(
        "microk8s",
        toolkit_env={
            "CONTAINERD_SOCKET": "/var/snap/microk8s/common/run/containerd.sock",
            "CONTAINERD_CONFIG": "/var/snap/microk8s/current/args/containerd-template.toml",
            "RUNTIME_CONFIG_SOURCE": "file=/var/snap/microk8s/current/args/containerd.toml",
        },
    ),
)


class Found(NamedTuple):
    """What the GPU nodes were like at the first install. It is kept, since later they may be gone or run our driver."""

    os_image: str
    host_driver: bool


def quirks(distribution: str, found: Found) -> Platform:
    rows = [
        row
        for row in PLATFORMS
        if row.distribution == distribution
        and row.os_image in found.os_image
        and (found.host_driver or not row.with_host_driver)
    ]
    spec = merged({"driver": {"enabled": not found.host_driver}}, *(row.spec for row in rows))
    env = merged(*(row.toolkit_env for row in rows))
    return Platform(distribution, spec=spec, toolkit_env=env, quota=any(row.quota for row in rows))
