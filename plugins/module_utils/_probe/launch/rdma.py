"""What a probe pod asks for, to run over RDMA."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.task import Json
from ..._inventory.nodes import Node
from ..._inventory.rdma import EFA, Network, is_shared, rdma_resources
from ..._kube.kinds import SCC
from ..settings import Settings

_EFA_HUGE_PAGES = 5120


class Rdma(NamedTuple):
    resources: dict[str, str]
    networks: list[str]
    env: dict[str, str]


def request(node: Node, known: Sequence[Network], namespace: str, settings: Settings) -> Rdma:
    options, wanted = settings.kubernetes, {}
    if options.rdma_resources is not None:
        wanted = options.rdma_resources
    elif settings.policy.backend == "nccl":  # gloo speaks only TCP.
        wanted = {name: 1 if is_shared(name) else count for name, count in rdma_resources(node).items()}
    nearest = sorted(known, key=lambda network: network.namespace != namespace)
    networks = []
    for name, count in wanted.items():
        own = [network for network in nearest if network.resource == name or (is_shared(name) and network.for_shared)]
        # Each entry takes one device, so eight devices need eight entries.
        if is_shared(name):
            networks += own
        elif own:
            networks += [own[0]] * int(count)
    names = list(dict.fromkeys(networks)) if all(map(is_shared, wanted)) else networks
    chosen = [f"{item.namespace}/{item.name}" for item in names] if options.networks is None else options.networks
    resources = {name: str(count) for name, count in wanted.items()}
    # The ranks meet over the pod network, whichever others are attached.
    env = {"NCCL_SOCKET_IFNAME": "eth0"} if chosen else {}
    if EFA in resources:
        env.update(FI_PROVIDER="efa", FI_EFA_FORK_SAFE="1")
        if pages := min(_mebibytes(node.huge_pages), _EFA_HUGE_PAGES):
            resources["hugepages-2Mi"] = f"{pages}Mi"
    elif resources and "socket-fallback" not in settings.policy.waived:
        env["NCCL_NET"] = "IB"
    return Rdma(resources, chosen, env)


def _mebibytes(quantity: str) -> int:
    found = re.fullmatch(r"(\d+)([MG])i", quantity)
    return int(found[1]) * (1024 if found[2] == "G" else 1) if found else 0


def scc(name: str) -> Json:
    """OpenShift's restricted-v2, with IPC_LOCK in place of its one capability."""
    closed = "HostDirVolumePlugin HostIPC HostNetwork HostPID HostPorts PrivilegeEscalation PrivilegedContainer"
    return SCC.new(
        name,
        None,
        {},
        **{f"allow{right}": False for right in closed.split()},
        readOnlyRootFilesystem=False,
        allowedCapabilities=["IPC_LOCK"],
        requiredDropCapabilities=["ALL"],
        runAsUser={"type": "MustRunAsRange"},
        seLinuxContext={"type": "MustRunAs"},
        fsGroup={"type": "MustRunAs"},
        supplementalGroups={"type": "RunAsAny"},
        seccompProfiles=["runtime/default"],
        volumes=["configMap", "emptyDir"],
    )
