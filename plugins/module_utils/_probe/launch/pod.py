"""The probe's ConfigMap and pods."""

from __future__ import annotations

from dataclasses import dataclass

from ..._base.data import compact, merged
from ..._base.task import Json
from ..._inventory.cards import NVIDIA
from ..._inventory.nodes import Node
from ..._inventory.occupancy import PROBE_RUN
from ..._inventory.rdma import EFA
from ..._kube.kinds import CONFIG_MAP, POD
from ..settings import Settings
from .queues import QUEUE_LABEL, Queue
from .rdma import Rdma

# Seconds for a pod whose image is on the node to start and be attached to.
START_SECONDS = 180
# The last resort for getting the GPUs back, should an agent neither end nor notice that it is alone.
_DEADLINE_SECONDS = 6 * 3600
_SCC = "openshift.io/required-scc"
_NOBODY = 65534
_FOLDER = "/opt/gpuready"


def gpu_request(node: Node) -> tuple[dict[str, int], int]:
    """The resources that take all of a node's GPUs, and how many devices torch should then see."""
    resources = node.gpu_resources(node.vendors[0]) if node.vendors else {}
    labels = node.labels
    if any("/mig-" in name for name in resources) or "-MIG-" in labels.get("nvidia.com/gpu.product", ""):
        return {min(resources): 1} if resources else {}, 1  # CUDA shows a process one MIG device.
    return resources, sum(resources.values()) // sharers(node)


def sharers(node: Node) -> int:
    """Into how many resources time slicing or MPS cuts each GPU."""
    replicas = node.labels.get("nvidia.com/gpu.replicas", "1") if node.has(NVIDIA) else "1"
    return max(1, int(replicas)) if replicas.isdigit() else 1


def config_map(run: str, namespace: str, settings: Settings) -> Json:
    return CONFIG_MAP.new(f"ddp-probe-{run}", namespace, metadata={"labels": {PROBE_RUN: run}}, data=settings.sources)


@dataclass(frozen=True)
class Pods:
    """`owner` is the ConfigMap. `scc` is OpenShift's name for the constraints that allow IPC_LOCK."""

    owner: Json
    settings: Settings
    scc: str | None = None
    priority: str | None = None
    queue: Queue | None = None

    def pull(self, number: int, node: Node, image: str) -> Json:
        """A pod that brings the image to the node while holding no GPU."""
        return self._pod(f"pull-{number}", node, {"image": image, "command": [self.settings.python, "-V"]}, {})

    def witness(self, node: Node, image: str) -> Json:
        """A pod that ends at once and stays. It belongs to the node, so a drain removes it without `--force`."""
        pod = self.pull(0, node, image)
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": True}
        labels = {key: value for key, value in pod["metadata"]["labels"].items() if key != PROBE_RUN}
        identity = {"name": None, "generateName": "gpuready-quarantine-", "labels": labels, "ownerReferences": [owner]}
        return {
            **pod,
            "metadata": compact({**pod["metadata"], **identity}),
            "spec": {**pod["spec"], "tolerations": [{"operator": "Exists"}]},
        }

    def agent(self, number: int, node: Node, image: str, rdma: Rdma) -> Json:
        settings = self.settings
        gpus, devices = gpu_request(node) if settings.policy.backend == "nccl" else ({}, 0)
        limits = {**{name: str(count) for name, count in gpus.items()}, **rdma.resources}
        if EFA in limits:
            limits["memory"] = f"{8 * (devices + 1)}Gi"
        # Under an arbitrary user ID there is no home and no name, and torch looks for both.
        env = {"HOME": "/tmp", "USER": "probe", "PYTHONDONTWRITEBYTECODE": "1", **rdma.env, **settings.env}
        container = {
            "image": image,
            "command": [settings.python, f"{_FOLDER}/agent.py", node.name, str(START_SECONDS + 30)],
            # The agent's input ends when the controller's one attachment does.
            "stdin": True,
            "stdinOnce": True,
            # Kubernetes would expand $(NAME) in a value.
            "env": [{"name": name, "value": value.replace("$", "$$")} for name, value in env.items()],
            # Without a request, the ranks would get the least CPU time of anything on the node.
            "resources": {"limits": limits, "requests": {"cpu": f"{max(devices, 1) * 100}m", "memory": "512Mi"}},
            "securityContext": {"capabilities": {"add": ["IPC_LOCK"] if rdma.resources else []}},
            "volumeMounts": [
                {"name": "probe", "mountPath": _FOLDER, "readOnly": True},
                {"name": "shm", "mountPath": "/dev/shm"},
            ],
        }
        volumes = [
            {"name": "probe", "configMap": {"name": self.owner["metadata"]["name"]}},
            # The default of 64 MB is too little for NCCL.
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}},
        ]
        annotations = {
            "k8s.v1.cni.cncf.io/networks": ",".join(rdma.networks),
            _SCC: self.scc if rdma.resources else None,
        }
        return self._pod(str(number), node, container, compact(annotations), volumes=volumes)

    def _pod(self, name: str, node: Node, container: Json, annotations: Json, **spec: object) -> Json:
        identity, options = self.owner["metadata"], self.settings.kubernetes
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": identity["name"], "uid": identity["uid"]}
        # Left to choose, OpenShift gives an administrator's pod wider constraints. A pod that the user changed may need
        # them.
        narrowest = {} if options.pod or options.container else {_SCC: "restricted-v2"}
        metadata = {
            # A mesh's sidecar accepts the ranks' connections and then stalls them.
            "labels": {**identity["labels"], "sidecar.istio.io/inject": "false"},
            "annotations": {"linkerd.io/inject": "disabled", **narrowest, **annotations},
            "ownerReferences": [owner],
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
            "activeDeadlineSeconds": _DEADLINE_SECONDS + self.settings.duration,
            "imagePullSecrets": options.images.secret_references,
            "tolerations": [{"key": taint["key"], "operator": "Exists"} for taint in node.taints],
            "containers": [merged(common, compact(container), options.container)],
            **spec,
        }
        pod = POD.new(f"{identity['name']}-{name}", identity["namespace"], metadata=metadata, spec=compact(body))
        pod = merged(pod, options.pod, {"metadata": {"labels": identity["labels"]}})
        if self.priority:
            pod["spec"]["priorityClassName"] = self.priority
        if self.queue:
            del pod["spec"]["nodeName"]
            pod["spec"]["affinity"] = self.queue.affinity(node)
            pod["metadata"]["labels"][QUEUE_LABEL] = self.queue.name
        return pod


def as_nobody(pod: Json) -> Json:
    """For a namespace that allows no root. The vendors' images are built for root, so this is not the first choice."""
    identity = {"runAsNonRoot": True, "runAsUser": _NOBODY, "runAsGroup": _NOBODY}
    return merged({"spec": {"securityContext": identity}}, pod)
