"""The probe's ConfigMap and pods."""

from __future__ import annotations

from dataclasses import dataclass

from ...._base.data import compact, merged
from ...._base.task import Json
from ...._inventory.nodes import Node
from ...._inventory.occupancy import PROBE_RUN
from ...._kube.kinds import CONFIG_MAP, POD
from ..settings import Settings
from .pod_overlay import PodOverlay
from .queues import QUEUE_LABEL, Queue, affinity

# Seconds for a pod whose image is on the node to start and be attached to.
START_SECONDS = 180
# The last resort for getting the GPUs back, should an agent neither end nor notice that it is alone.
_DEADLINE_SECONDS = 6 * 3600
_SCC = "openshift.io/required-scc"
_NOBODY = 65534
_FOLDER = "/opt/gpuready"


def config_map(run: str, namespace: str, settings: Settings) -> Json:
    return CONFIG_MAP.new(f"ddp-probe-{run}", namespace, metadata={"labels": {PROBE_RUN: run}}, data=settings.sources)


@dataclass(frozen=True)
class Pods:
    """`owner` is the ConfigMap. `scc` is OpenShift's constraints that allow IPC_LOCK."""

    owner: Json
    settings: Settings
    scc: Json | None = None
    priority: str | None = None
    queue: Queue | None = None

    def pull(self, number: int, node: Node, overlay: PodOverlay) -> Json:
        """A pod that brings the image to the node while holding no GPU."""
        identity: Json = {
            key: overlay.spec[key] for key in ("imagePullSecrets", "serviceAccountName") if key in overlay.spec
        }
        container = {"image": overlay.image, "command": [self.settings.python, "-V"]}
        return self._pod(f"pull-{number}", node, container, {}, identity)

    def witness(self, node: Node, image: str) -> Json:
        """A pod that ends at once and stays. It belongs to the node, so a drain removes it without `--force`."""
        pod = self.pull(0, node, PodOverlay(image))
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": True}
        labels = {key: value for key, value in pod["metadata"]["labels"].items() if key != PROBE_RUN}
        identity = {"name": None, "generateName": "gpuready-quarantine-", "labels": labels, "ownerReferences": [owner]}
        return {
            **pod,
            "metadata": compact({**pod["metadata"], **identity}),
            "spec": {**pod["spec"], "tolerations": [{"operator": "Exists"}]},
        }

    def agent(self, number: int, node: Node, overlay: PodOverlay, gpus: int) -> Json:
        own, folders = overlay.container, list(overlay.host_folders.items())
        start = [self.settings.python, f"{_FOLDER}/start.py", node.name, str(START_SECONDS + 30)]
        mounts = [
            {"name": "gpuready-probe", "mountPath": _FOLDER, "readOnly": True},
            *own.get("volumeMounts", ()),
            *({"name": f"host-{index}", "mountPath": place} for index, (__, place) in enumerate(folders)),
        ]
        volumes = [
            {"name": "gpuready-probe", "configMap": {"name": self.owner["metadata"]["name"]}},
            *overlay.volumes,
            *({"name": f"host-{index}", "hostPath": {"path": path}} for index, (path, __) in enumerate(folders)),
        ]
        container: Json = {
            "image": overlay.image,
            "args" if overlay.pinned else "command": start,
            # The agent's input ends when the controller's one attachment does.
            "stdin": True,
            "stdinOnce": True,
            "env": [*own.get("env", ()), *self._env(overlay)],
            "resources": {"limits": overlay.limits, "claims": [{"name": name} for name in overlay.claims]},
            "volumeMounts": mounts,
        }
        spec = {
            **overlay.spec,
            # As init containers that restart, they end with the agent, and so the GPUs still come back.
            "initContainers": [{**sidecar, "restartPolicy": "Always"} for sidecar in overlay.sidecars],
            "resourceClaims": [
                {"name": name, "resourceClaimTemplateName": made} for name, made in overlay.claims.items()
            ],
            "volumes": volumes,
        }
        annotations = dict(overlay.annotations)
        # A pod that is like a job gets what the job has, and no more.
        if not own:
            # The default of 64 MB is too little for NCCL.
            mounts.append({"name": "shm", "mountPath": "/dev/shm"})
            volumes.append({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}})
            # Without a request, the ranks would get the least CPU time of anything on the node.
            container["resources"]["requests"] = {"cpu": f"{max(gpus, 1) * 100}m", "memory": "512Mi"}
        if overlay.locks_memory:
            container["securityContext"] = {"capabilities": {"add": ["IPC_LOCK"]}}
            if self.scc:
                annotations[_SCC] = self.scc["metadata"]["name"]
                if self.scc["runAsUser"]["type"] == "RunAsAny":
                    container["securityContext"]["runAsUser"] = 0
        return self._pod(str(number), node, merged(own, container), annotations, spec, restricted=not own)

    def _env(self, overlay: PodOverlay) -> list[Json]:
        # Under an arbitrary user ID there is no home and no name, and torch looks for both.
        identity = {} if overlay.container else {"HOME": "/tmp", "USER": "probe"}
        env = {**identity, "PYTHONDONTWRITEBYTECODE": "1", **overlay.env, **self.settings.env}
        # probe/start.py reads these two.
        theirs = [*(item["name"] for item in overlay.container.get("env", ())), *self.settings.env]
        env.update(compact({"GPUREADY_SETUP": overlay.setup, "GPUREADY_KEEP": " ".join(theirs)}))
        # Kubernetes would expand $(NAME) in a value.
        return [{"name": name, "value": value.replace("$", "$$")} for name, value in env.items()]

    def _pod(
        self, name: str, node: Node, container: Json, annotations: Json, spec: Json, restricted: bool = True
    ) -> Json:
        identity, options = self.owner["metadata"], self.settings.kubernetes
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": identity["name"], "uid": identity["uid"]}
        # Left to choose, OpenShift gives an administrator's pod wider constraints. A pod that the user changed may need
        # them.
        narrowest = {} if options.pod or options.container or not restricted else {_SCC: "restricted-v2"}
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
        if not restricted:
            del common["securityContext"]
        body = {
            # Naming the node bypasses the scheduler, which might preempt others to make room. A kubelet only says no.
            "nodeName": node.name,
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 5,
            "activeDeadlineSeconds": _DEADLINE_SECONDS + self.settings.duration,
            "tolerations": [{"key": taint["key"], "operator": "Exists"} for taint in node.taints]
            if node.known
            else [{"operator": "Exists"}],
            "containers": [merged(common, compact(container), options.container)],
            **spec,
            "imagePullSecrets": spec.get("imagePullSecrets") or options.images.secret_references,
        }
        pod = POD.new(f"{identity['name']}-{name}", identity["namespace"], metadata=metadata, spec=compact(body))
        pod = merged(pod, options.pod, {"metadata": {"labels": identity["labels"]}})
        if self.priority:
            pod["spec"]["priorityClassName"] = self.priority
        # Only the scheduler allocates claims.
        if self.queue or pod["spec"].get("resourceClaims"):
            del pod["spec"]["nodeName"]
            pod["spec"]["affinity"] = affinity(node, self.queue.flavor_labels if self.queue else [])
        if self.queue:
            pod["metadata"]["labels"][QUEUE_LABEL] = self.queue.name
        return pod


def as_nobody(pod: Json) -> Json:
    """For a namespace that allows no root. The vendors' images are built for root, so this is not the first choice."""
    identity = {"runAsNonRoot": True, "runAsUser": _NOBODY, "runAsGroup": _NOBODY}
    return merged({"spec": {"securityContext": identity}}, pod)
