"""What NVIDIA's two operators share in changing a driver, and what a driver's version does to a node."""

import re
from functools import cache

from .. import faults, machines
from ..layout import STATE
from ..shell import run
from .cluster import NODES, labels_of

_SYSTEM = "-debian12"
_ANY_IMAGE = "docker.io/library/busybox:1.36"
# For each DaemonSet and node, the pod that was last seen.
_started = {}
_slowed = set()


def image(cluster, settings):
    """The operators add the nodes' system to the tag.

    The registry has every version that is written like a real one.
    """
    name = "{repository}/{image}:{version}".format(**settings) + _SYSTEM
    if re.fullmatch(r"\d{3}\.\d+(\.\d+)?|doca\d[\d.-]+", str(settings["version"])):
        for node in cluster.nodes:
            _offer(node, name)
    return name


@cache
def _offer(node, name):
    socket = f"/proc/{(STATE / f'{node}.pid').read_text()}/root/run/containerd/containerd.sock"
    run("ctr", "--address", socket, "--namespace", "k8s.io", "images", "tag", "--force", _ANY_IMAGE, name)


def _image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def version_of(pod):
    return _image_of(pod).rpartition(":")[2].removesuffix(_SYSTEM)


def end_gpu_pods(cluster, node):
    for pod in cluster.running({}):
        limits = (name for item in pod["spec"]["containers"] for name in item["resources"].get("limits", {}))
        if pod["spec"].get("nodeName") == node and any(name.endswith("/gpu") for name in limits):
            cluster.delete_pod(pod)


def upgrade(cluster, workload, settings, word):
    """With autoUpgrade, a node whose pod is unlike the DaemonSet loses its jobs and that pod, unless it is to be
    skipped.
    """
    automatic = settings.get("upgradePolicy", {}).get("autoUpgrade")
    for node, pod in cluster.operand_pods(workload.name).items():
        skipped = labels_of(cluster.nodes[node]).get(f"nvidia.com/{word}-driver-upgrade.skip") == "true"
        if automatic and not skipped and _image_of(pod) != workload.image:
            end_gpu_pods(cluster, node)
            cluster.delete_pod(pod)
        earlier, _started[workload.name, node] = _started.get((workload.name, node)), pod["metadata"]["uid"]
        # Without it, the GPU driver's pod clears the node by itself when it starts, and then uncordons it.
        if word == "gpu" and not automatic and earlier not in (None, pod["metadata"]["uid"]):
            end_gpu_pods(cluster, node)
            cluster.api.merge(f"{NODES}/{node}", {"spec": {"unschedulable": None}})


def apply_faults(cluster):
    for node in cluster.nodes:
        slow = machines.driver_fault(node) == "slow"
        if slow != (node in _slowed):
            faults.shape(["nsenter", f"--net=/run/netns/{node}"], "eth0", 200 * slow)
            _slowed.symmetric_difference_update([node])
