"""The NVIDIA Network Operator, and the RDMA and EFA device plugins. There are no real adapters, and no Multus."""

from .. import machines
from ..crds import ATTACHMENT, HOST_DEVICE, IP_POOL, MACVLAN, NIC_POLICY
from . import drivers
from .cluster import Workload, owned_by

OPERATOR = {"app.kubernetes.io/name": "network-operator"}
ADAPTERS = {"feature.node.kubernetes.io/pci-15b3.present": "true"}
# A place in the spec: its DaemonSet, and the nodes that it selects.
OPERANDS = {
    ("ofedDriver",): ("mofed", ADAPTERS),
    ("sriovDevicePlugin",): ("network-operator-sriov-device-plugin", ADAPTERS),
    ("rdmaSharedDevicePlugin",): ("rdma-shared-dp-ds", ADAPTERS),
    ("nvIpam",): ("nv-ipam-node", {}),
    ("secondaryNetwork", "multus"): ("kube-multus-ds", {}),
}
# The end of a plugin's name: its resource, the adapters' vendor, and how many it offers where there are any.
PLUGINS = {
    "sriov-device-plugin": ("nvidia.com/hostdev", "15b3", machines.PER_NODE),
    "rdma-shared-dp-ds": ("rdma/hca", "15b3", 63),
    "aws-efa-k8s-device-plugin": ("vpc.amazonaws.com/efa", "1d0f", machines.PER_NODE),
}


def reconcile(cluster, operator):
    for policy in cluster.items(NIC_POLICY):
        state = "ignore"
        if policy["metadata"]["name"] == "nic-cluster-policy":
            if "nvIpam" in policy["spec"] and not cluster.api.get(IP_POOL.path):
                IP_POOL.install(cluster.api)
            operands = list(_operands(cluster, policy["spec"]))
            ready = cluster.run(policy, operator["metadata"]["namespace"], operands)
            for workload in (item for item in operands if item.on_delete):
                drivers.upgrade(cluster, workload, policy["spec"]["ofedDriver"], "ofed")
            state = "ready" if ready else "notReady"
        cluster.report(NIC_POLICY, policy, {"state": state})
    for crd in (HOST_DEVICE, MACVLAN):
        for network in cluster.items(crd):
            spec = network["spec"]
            resource = (
                {"k8s.v1.cni.cncf.io/resourceName": f"nvidia.com/{spec['resourceName']}"} if crd is HOST_DEVICE else {}
            )
            metadata = {**owned_by(network), "annotations": resource}
            attachment = ATTACHMENT.new(
                network["metadata"]["name"], metadata, spec={"config": f'{{"ipam": {spec["ipam"]}}}'}
            )
            cluster.keep(ATTACHMENT, spec["networkNamespace"], attachment)
            cluster.report(crd, network, {"state": "ready"})


def _operands(cluster, spec):
    for (*sections, key), (name, selector) in OPERANDS.items():
        if settings := (spec.get(sections[0], {}) if sections else spec).get(key):
            workload = Workload(
                name, "{repository}/{image}:{version}".format(**settings), selector, spec.get("tolerations", [])
            )
            if key == "ofedDriver":
                image = drivers.image(cluster, settings)
                workload = workload._replace(image=image, labels={"nvidia.com/ofed-driver": ""}, on_delete=True)
            yield workload


def run_operands(cluster):
    for suffix, (resource, vendor, count) in PLUGINS.items():
        running = cluster.operand_pods(suffix)
        for node in cluster.nodes:
            cluster.advertise(node, resource, count if node in running and machines.adapters(node, vendor) else 0)
