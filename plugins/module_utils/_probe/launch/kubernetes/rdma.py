"""What a probe pod asks for, to run over RDMA."""

from __future__ import annotations

from collections.abc import Sequence

from ...._base.task import Json
from ...._inventory.nodes import Node
from ...._inventory.rdma import Network, is_shared, rdma_resources
from ...._kube.kinds import SCC
from ..settings import Settings
from .fabrics import fabric_of
from .pod_overlay import PodOverlay


def equip(
    overlay: PodOverlay, node: Node, gpus: int, known: Sequence[Network], namespace: str, settings: Settings
) -> None:
    options, on_gpus, wanted = settings.kubernetes, settings.policy.backend == "nccl", {}
    if options.rdma_resources is not None:
        wanted = options.rdma_resources
    elif on_gpus:  # gloo speaks only TCP.
        wanted = {name: 1 if is_shared(name, node) else count for name, count in rdma_resources(node).items()}
    networks = _networks(wanted, node, known, namespace) if options.networks is None else options.networks
    overlay.limits.update({name: str(count) for name, count in wanted.items()})
    overlay.locks_memory = bool(wanted)
    if networks:
        overlay.annotations["k8s.v1.cni.cncf.io/networks"] = ",".join(networks)
        # The ranks meet over the pod network, whichever others are attached.
        overlay.env["NCCL_SOCKET_IFNAME"] = "eth0"
    fabric = fabric_of(node)
    if fabric and (wanted or (on_gpus and options.rdma_resources is None)):
        fabric.equip(overlay, node, gpus)
        overlay.setup = fabric.setup
    elif wanted and "socket-fallback" not in settings.policy.waived:
        overlay.env["NCCL_NET"] = "IB"


def _networks(wanted: dict[str, int], node: Node, known: Sequence[Network], namespace: str) -> list[str]:
    nearest = sorted(known, key=lambda network: network.namespace != namespace)
    networks: list[Network] = []
    for name, count in wanted.items():
        if is_shared(name, node):
            networks += [
                item for item in nearest if (item.resource == name or item.for_shared) and item not in networks
            ]
        else:
            # Each entry takes one device, so eight devices need eight entries.
            networks += [item for item in nearest if item.resource == name][:1] * int(count)
    return [f"{item.namespace}/{item.name}" for item in networks]


def scc(name: str) -> Json:
    """OpenShift's restricted-v2, with IPC_LOCK. A capability has no effect but for root, so any user is allowed."""
    closed = "HostDirVolumePlugin HostIPC HostNetwork HostPID HostPorts PrivilegeEscalation PrivilegedContainer"
    return SCC.new(
        name,
        None,
        {},
        **{f"allow{right}": False for right in closed.split()},
        readOnlyRootFilesystem=False,
        allowedCapabilities=["IPC_LOCK"],
        requiredDropCapabilities=["ALL"],
        runAsUser={"type": "RunAsAny"},
        seLinuxContext={"type": "MustRunAs"},
        fsGroup={"type": "MustRunAs"},
        supplementalGroups={"type": "RunAsAny"},
        seccompProfiles=["runtime/default"],
        volumes=["configMap", "emptyDir"],
    )
