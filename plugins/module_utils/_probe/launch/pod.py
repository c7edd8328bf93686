"""The probe's ConfigMap and pods."""

from __future__ import annotations

from ..._base.data import compact, merged
from ..._base.task import Json
from ..._inventory.cards import NVIDIA
from ..._inventory.nodes import Node
from ..._inventory.occupancy import PROBE_RUN
from ..._kube.kinds import CONFIG_MAP, POD
from ..settings import Settings

# Seconds for a pod whose image is on the node to start and be attached to.
START_SECONDS = 180
# The last resort for getting the GPUs back, should an agent neither end nor notice that it is alone.
_DEADLINE_SECONDS = 6 * 3600
_FOLDER = "/opt/gpuready"


def gpu_request(node: Node) -> tuple[dict[str, int], int]:
    """The resources that take all of a node's GPUs, and how many devices torch should then see."""
    resources = node.gpu_resources(node.vendors[0]) if node.vendors else {}
    labels = node.labels
    if any("/mig-" in name for name in resources) or "-MIG-" in labels.get("nvidia.com/gpu.product", ""):
        return {min(resources): 1} if resources else {}, 1  # CUDA shows a process one MIG device.
    replicas = labels.get("nvidia.com/gpu.replicas", "1") if node.has(NVIDIA) else "1"
    return resources, sum(resources.values()) // max(1, int(replicas) if replicas.isdigit() else 1)


def config_map(run: str, namespace: str, settings: Settings) -> Json:
    return CONFIG_MAP.new(f"ddp-probe-{run}", namespace, metadata={"labels": {PROBE_RUN: run}}, data=settings.sources)


def _pod(name: str, owner: Json, node: Node, settings: Settings, container: Json, **spec: object) -> Json:
    identity = owner["metadata"]
    metadata = {
        "labels": {**identity["labels"], "sidecar.istio.io/inject": "false"},
        # A mesh's sidecar accepts the ranks' connections and then stalls them.
        "annotations": {"linkerd.io/inject": "disabled"},
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "ConfigMap", "name": identity["name"], "uid": identity["uid"]}
        ],
    }
    common = {
        "name": "probe",
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    body = {
        # Naming the node bypasses the scheduler, which might preempt others to make room. A kubelet only says no.
        "nodeName": node.name,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 5,
        "activeDeadlineSeconds": _DEADLINE_SECONDS,
        "tolerations": [{"key": taint["key"], "operator": "Exists"} for taint in node.taints],
        "containers": [merged(common, container, settings.params["container"])],
        **spec,
    }
    pod = POD.new(f"{identity['name']}-{name}", identity["namespace"], metadata=metadata, spec=compact(body))
    return merged(pod, settings.params["pod"], {"metadata": {"labels": identity["labels"]}})


def pull_pod(number: int, owner: Json, node: Node, image: str, settings: Settings) -> Json:
    """A pod that brings the image to the node while holding no GPU."""
    return _pod(f"pull-{number}", owner, node, settings, {"image": image, "command": [settings.params["python"], "-V"]})


def agent_pod(number: int, owner: Json, node: Node, image: str, settings: Settings) -> Json:
    resources = gpu_request(node)[0] if settings.policy.backend == "nccl" else {}
    # Under an arbitrary user ID there is no home and no name, and torch looks for both.
    env = {"HOME": "/tmp", "USER": "probe", "PYTHONDONTWRITEBYTECODE": "1", **settings.env}
    container = {
        "image": image,
        "command": [settings.params["python"], f"{_FOLDER}/agent.py", node.name, str(START_SECONDS + 30)],
        # The agent's input ends when the controller's one attachment does.
        "stdin": True,
        "stdinOnce": True,
        # Kubernetes would expand $(NAME) in a value.
        "env": [{"name": name, "value": value.replace("$", "$$")} for name, value in env.items()],
        "resources": {"limits": {name: str(count) for name, count in resources.items()}},
        "volumeMounts": [
            {"name": "probe", "mountPath": _FOLDER, "readOnly": True},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    volumes = [
        {"name": "probe", "configMap": {"name": owner["metadata"]["name"]}},
        # The default of 64 MB is too little for NCCL.
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}},
    ]
    return _pod(str(number), owner, node, settings, container, volumes=volumes)
