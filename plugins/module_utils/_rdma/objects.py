"""The NicClusterPolicy, the IP pool and the networks."""

from __future__ import annotations

import json
import re

from .._base.data import compact, merged
from .._base.task import Error, Json
from .._base.text import plural
from .._install.site import env_list
from .._inventory.cards import MELLANOX
from .._kube.kinds import HOST_DEVICE_NETWORK, IP_POOL, MACVLAN_NETWORK, NIC_POLICY
from .settings import Mode, Settings

DETECTED = "gpuready.cluster/detected"
ADAPTER_LABEL = f"feature.node.kubernetes.io/pci-{MELLANOX}.present"
_NAME = "gpuready-rdma"
_IMAGES = "nvcr.io/nvidia/mellanox"
_DRIVER = "doca3.4.1-26.04-1.1.0.0-1"
# Where a distribution differs from /opt/cni/bin and /etc/cni/net.d.
_CNI_FOLDERS = {"k3s": ("/var/lib/rancher/k3s/data/cni", "/var/lib/rancher/k3s/agent/etc/cni/net.d")}
# The fields of the policy that we set only at times. Any other that it has, and a run lacks, was the user's.
OPTIONAL_FIELDS = [
    "tolerations",
    *(
        f"{section}.{key}"
        for section in (
            "sriovDevicePlugin",
            "rdmaSharedDevicePlugin",
            "secondaryNetwork.cniPlugins",
            "secondaryNetwork.multus",
            "nvIpam",
            "ofedDriver",
        )
        for key in ("image", "repository", "version", "imagePullSecrets", "config", "env")
    ),
]


def chart_values(distribution: str) -> Json:
    folders = dict(zip(("cniBinDirectory", "cniNetworkDirectory"), _CNI_FOLDERS.get(distribution, ())))
    return {"nfd": {"enabled": False}, **compact({"operator": folders})}


def policy(settings: Settings, mode: Mode, release: str, openshift: bool, multus: bool, driver: str | None) -> Json:
    """`driver` is the version that is already there."""
    images = settings.site.images

    def image(name: str, version: str = f"network-operator-{release}", **more: object) -> Json:
        return {
            "image": name,
            "repository": images.at(_IMAGES),
            "version": version,
            "imagePullSecrets": images.secret_names,
            **more,
        }

    spec: Json = {"tolerations": settings.tolerations}
    # The two plugins must never have the same adapter.
    if mode == "host_device":
        selectors = {"vendors": [MELLANOX], "isRdma": True, "pfNames": settings.interfaces}
        resource: Json = {"resourcePrefix": "nvidia.com", "resourceName": "hostdev", "selectors": selectors}
        spec["sriovDevicePlugin"] = image(
            "sriov-network-device-plugin", config=json.dumps({"resourceList": [resource]})
        )
    else:
        kinds = {"linkTypes": ["infiniband"]} if settings.mode == "auto" else {}
        selectors = {"ifNames": settings.interfaces} if settings.interfaces else {"vendors": [MELLANOX], **kinds}
        resource = {"resourceName": "hca", "rdmaHcaMax": 63, "selectors": selectors}
        spec["rdmaSharedDevicePlugin"] = image(
            "k8s-rdma-shared-dev-plugin", config=json.dumps({"configList": [resource]})
        )
    # OpenShift has Multus, the CNI plugins and whereabouts.
    if settings.subnet and not openshift:
        spec["secondaryNetwork"] = {"cniPlugins": image("plugins"), "multus": image("multus-cni") if multus else None}
        spec["nvIpam"] = image("nvidia-k8s-ipam")
    if settings.driver_enabled:
        version = settings.driver_version or driver or _DRIVER
        spec["ofedDriver"] = image("doca-driver", version, env=env_list(settings.site.proxy_env()))
    detected = settings.mode == "auto" and not (settings.interfaces or settings.driver_enabled)
    metadata = {"annotations": {DETECTED: json.dumps(detected)}}
    # The operator ignores a policy with any other name.
    return NIC_POLICY.new("nic-cluster-policy", metadata=metadata, spec=merged(compact(spec), settings.spec))


def networks(settings: Settings, mode: Mode, namespace: str, nodes: int, openshift: bool) -> list[Json]:
    """The IP pool, then the networks that draw on it."""
    subnet = settings.subnet
    if not subnet:
        return []
    block = settings.addresses_per_node or max(len(settings.interfaces), 2)
    if nodes * block > subnet.num_addresses - 2:
        raise Error(
            f"rdma_network_subnet {subnet} has {max(subnet.num_addresses - 2, 0)} addresses, "
            f"but {plural(nodes, 'node')} "
            f"x {block} need {nodes * block}. Choose a larger subnet."
        )
    ipam = {"type": "whereabouts", "range": str(subnet)} if openshift else {"type": "nv-ipam", "poolName": _NAME}
    common = {"networkNamespace": settings.network_namespace, "ipam": json.dumps(ipam)}
    # Every node that the pool selects takes a block, with or without an adapter.
    term = {"matchExpressions": [{"key": ADAPTER_LABEL, "operator": "Exists"}]}
    pool_spec = {"subnet": str(subnet), "perNodeBlockSize": block, "nodeSelector": {"nodeSelectorTerms": [term]}}
    pools = [] if openshift else [IP_POOL.new(_NAME, namespace, spec=pool_spec)]
    if mode == "host_device":
        return [*pools, HOST_DEVICE_NETWORK.new(_NAME, spec={**common, "resourceName": "hostdev"})]
    specs = [compact({**common, "master": name, "mode": "bridge", "mtu": settings.mtu}) for name in settings.interfaces]
    return [
        *pools,
        *(
            MACVLAN_NETWORK.new(f"{_NAME}-{re.sub('[^a-z0-9]', '-', spec['master'].lower())}", spec=spec)
            for spec in specs
        ),
    ]
