"""The fast networks that take more than an RDMA resource, and what a pod needs to drive each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from ...._base.task import Json
from ...._inventory.cards import POLLARA, THOR
from ...._inventory.nodes import Node
from ...._inventory.rdma import EFA, GKE_NETWORKS
from ...._inventory.scans import is_efa
from .pod_overlay import PodOverlay

_EFA_HUGE_PAGES = 5120
_GOOGLE_LIBRARIES = "/usr/local/nvidia/lib64"
_LIKE = "Set ddp_probe_like to a job that works on these nodes"


class Fabric(NamedTuple):
    name: str
    is_on: Callable[[Node], bool]
    # What to set where NCCL does not use it.
    advice: str
    equip: Callable[[PodOverlay, Node, int], None] = lambda overlay, node, gpus: None
    # Shell that its vendor has every job run.
    setup: str = ""


def _machine(pattern: str) -> Callable[[Node], bool]:
    return lambda node: bool(re.match(pattern, node.labels.get("node.kubernetes.io/instance-type", "")))


def _has_adapters(kind: tuple[str, str]) -> Callable[[Node], bool]:
    """One such card may only be the host's own network."""
    return lambda node: sum(device[:2] == kind for device in (node.scan.other_adapters if node.scan else ())) > 2


def _efa(overlay: PodOverlay, node: Node, gpus: int) -> None:
    if EFA not in overlay.limits:
        return
    overlay.env.update(FI_PROVIDER="efa", FI_EFA_FORK_SAFE="1")
    # Huge pages need a limit on memory beside them.
    overlay.limits["memory"] = f"{8 * (gpus + 1)}Gi"
    found = re.fullmatch(r"(\d+)([MG])i", node.huge_pages)
    if pages := min(int(found[1]) * (1024 if found[2] == "G" else 1) if found else 0, _EFA_HUGE_PAGES):
        overlay.limits["hugepages-2Mi"] = f"{pages}Mi"


def _gke_networks(node: Node) -> list[str]:
    names = (
        name.removeprefix(GKE_NETWORKS)
        for name, count in node.allocatable.items()
        if count and name.startswith(GKE_NETWORKS)
    )
    return sorted({name.removesuffix(".IP") for name in names} - {"default"})


def _attach(overlay: PodOverlay, networks: list[str], first: int) -> None:
    interfaces = [{"interfaceName": f"eth{number}", "network": name} for number, name in enumerate(networks, first)]
    overlay.annotations["networking.gke.io/default-interface"] = "eth0"
    overlay.annotations["networking.gke.io/interfaces"] = json.dumps(
        [{"interfaceName": "eth0", "network": "default"}, *interfaces]
    )


def _gke_rdma_networks(node: Node) -> list[str]:
    return [name for name in _gke_networks(node) if "rdma" in name]


def _gke_rdma(overlay: PodOverlay, node: Node, gpus: int) -> None:
    if networks := _gke_rdma_networks(node):
        _attach(overlay, networks, first=2)
        overlay.host_folders["/home/kubernetes/bin/gib"] = "/usr/local/gib"
        overlay.locks_memory = True


def _tcpxo(overlay: PodOverlay, node: Node, gpus: int) -> None:
    networks = _gke_networks(node)
    if len(networks) != gpus:
        return
    _attach(overlay, networks, first=1)
    devices = [*(f"nvidia{number}" for number in range(gpus)), "nvidiactl", "nvidia-uvm", "dmabuf_import_helper"]
    overlay.annotations["devices.gke.io/container.tcpxo-daemon"] = "".join(f"- path: /dev/{name}\n" for name in devices)
    overlay.host_folders["/dev/aperture_devices"] = "/dev/aperture_devices"
    overlay.env["NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY"] = "/dev/aperture_devices"
    folders = {
        "/home/kubernetes/bin/nvidia/lib64": _GOOGLE_LIBRARIES,
        "/sys": "/hostsysfs",
        "/proc/sys": "/hostprocsysfs",
    }
    overlay.volumes += [{"name": f"tcpxo-{number}", "hostPath": {"path": path}} for number, path in enumerate(folders)]
    daemon: Json = {
        "name": "tcpxo-daemon",
        "image": "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21",
        "command": ["bash", "/fts/entrypoint_rxdm_container.sh", "--num_hops=2"],
        "env": [{"name": "LD_LIBRARY_PATH", "value": _GOOGLE_LIBRARIES}],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_BIND_SERVICE"]}},
        "volumeMounts": [
            {"name": f"tcpxo-{number}", "mountPath": place} for number, place in enumerate(folders.values())
        ],
    }
    overlay.sidecars.append(daemon)


def _source(script: str) -> str:
    libraries = f"export NCCL_LIB_DIR={_GOOGLE_LIBRARIES} LD_LIBRARY_PATH={_GOOGLE_LIBRARIES}:$LD_LIBRARY_PATH"
    return f"if [ -f {script} ]; then {libraries}; . {script}; fi"


FABRICS = (
    Fabric(
        "EFA",
        lambda node: bool(node.allocatable.get(EFA)) or any(map(is_efa, node.adapters)),
        f"Run site.yml for EFA's device plugin, and use an image with aws-ofi-nccl. {_LIKE}, or ddp_probe_image to "
        "its image.",
        _efa,
    ),
    Fabric(
        "GPUDirect-TCPXO",
        _machine("a3-megagpu"),
        f"It needs eight GPU networks, Google's NCCL installer and the daemon of the same release. {_LIKE}.",
        _tcpxo,
        _source(f"{_GOOGLE_LIBRARIES}/nccl-env-profile.sh"),
    ),
    Fabric("GPUDirect-TCPX", _machine("a3-(highgpu|edgegpu)-8g"), f"It needs a daemon beside the job. {_LIKE}."),
    Fabric(
        "GKE's RDMA",
        lambda node: bool(_gke_rdma_networks(node)) or _machine("a3-ultragpu|a4x?-")(node),
        f"It needs Networks with rdma in their names, and Google's NCCL installer. {_LIKE}.",
        _gke_rdma,
        _source("/usr/local/gib/scripts/set_nccl_env.sh"),
    ),
    Fabric(
        "AMD's adapters",
        lambda node: (
            _has_adapters(POLLARA)(node) or any(node.allocatable.get(f"amd.com/{name}") for name in ("nic", "vnic"))
        ),
        f"They need a device plugin, and an image with the AINIC library of the nodes' driver. {_LIKE}, or "
        "ddp_probe_image to its image.",
    ),
    Fabric(
        "Broadcom's adapters",
        _has_adapters(THOR),
        f"They need a device plugin, and an image with the bnxt_re library of the nodes' driver. {_LIKE}, or "
        "ddp_probe_image to its image.",
    ),
)


def fabric_of(node: Node) -> Fabric | None:
    return next((fabric for fabric in FABRICS if fabric.is_on(node)), None)
