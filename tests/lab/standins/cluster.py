"""What a stand-in sees in one pass, and the things that all of them do."""

import hashlib
import json
import time
from typing import NamedTuple

from .. import crds
from ..layout import hardware

NODES, PODS, CONFIG_MAPS = "/api/v1/nodes", "/api/v1/pods", "/api/v1/configmaps"
DAEMON_SET, DEPLOYMENT = crds.Crd("DaemonSet", "apps/v1"), crds.Crd("Deployment", "apps/v1")
SERVICE = crds.Crd("Service", "v1")
# These are nobody's operands, and looking at them would only take time from the tests.
IGNORED = "labelSelector=!gpuready.cluster/run,!lab/bulk"


class Workload(NamedTuple):
    """A row of an operator's table of operands. Its pods only sleep; the stand-in acts for them while they run."""

    name: str
    image: str
    selector: dict = {}  # noqa: RUF012
    tolerations: tuple = ()
    # The init container that waits for the GPU driver, and its image.
    gate: tuple = ()
    labels: dict = {}  # noqa: RUF012
    env: dict = {}  # noqa: RUF012
    kind: crds.Crd = DAEMON_SET
    # A real program to run in place of sleeping, and the machine's folders that it needs.
    command: tuple = ()
    folders: tuple = ()
    # Its pods change only when they are deleted.
    on_delete: bool = False


def matches(labels, selector):
    return all(labels.get(key) == value for key, value in selector.items())


def labels_of(item):
    return item["metadata"].get("labels", {})


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def owned_by(owner):
    link = {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: owner["metadata"][key] for key in ("name", "uid")
    }
    return {"ownerReferences": [{**link, "controller": True}]}


class Cluster:
    def __init__(self, api, watch):
        self.api, self._watch, self._lists = api, watch, {}
        names = {node["metadata"]["name"]: node for node in self.items(NODES)}
        self.nodes = {name: node for name, node in names.items() if hardware(name).exists()}

    def items(self, collection):
        path = getattr(collection, "path", collection)
        if path not in self._lists:
            self._watch(path)
            self._lists[path] = self.api.items(f"{path}?{IGNORED}")
        return self._lists[path]

    def find(self, collection, namespace, name):
        wanted = {"namespace": namespace, "name": name}
        return next((item for item in self.items(collection) if matches(item["metadata"], wanted)), None)

    def running(self, selector):
        alive = (pod for pod in self.items(PODS) if "deletionTimestamp" not in pod["metadata"])
        return [pod for pod in alive if pod["status"]["phase"] == "Running" and matches(labels_of(pod), selector)]

    def operand_pods(self, suffix):
        """Node to its running pod of the DaemonSet whose name ends so, whether ours or a real operator's."""
        pods = (pod for pod in self.running({}) if pod["metadata"].get("generateName", "").endswith(f"{suffix}-"))
        return {pod["spec"]["nodeName"]: pod for pod in pods}

    def delete_pod(self, pod):
        self.api.request("DELETE", "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]))

    def config_of(self, pod):
        """The data of the ConfigMap that the pod was started with."""
        name = next(
            (item.get("value") for item in pod["spec"]["containers"][0].get("env", []) if item["name"] == "CONFIG"),
            None,
        )
        return (self.find(CONFIG_MAPS, pod["metadata"]["namespace"], name) or {}).get("data", {})

    def label(self, node, labels, prefix):
        """Make `labels` the node's only labels that start with `prefix`."""
        current = {key: value for key, value in labels_of(self.nodes[node]).items() if key.startswith(prefix)}
        if current != labels:
            self.api.merge(f"{NODES}/{node}", {"metadata": {"labels": {**dict.fromkeys(current), **labels}}})

    def advertise(self, node, resource, count):
        """Do a device plugin's work. As in a kubelet, a resource that was once there stays, at 0."""
        if self.nodes[node]["status"]["allocatable"].get(resource, "0") != str(count):
            amount = {resource: str(count)}
            self.api.merge(f"{NODES}/{node}/status", {"status": {"capacity": amount, "allocatable": amount}})

    def report(self, crd, item, status):
        """Set the status, unless only its times would change."""

        def timeless(value):
            if isinstance(value, dict):
                return {key: timeless(inner) for key, inner in value.items() if not key.startswith("last") and inner}
            return [timeless(inner) for inner in value] if isinstance(value, list) else value

        if timeless({key: item.get("status", {}).get(key) for key in status}) != timeless(status):
            self.api.merge(
                crd.at(item["metadata"]["name"], item["metadata"].get("namespace")) + "/status", {"status": status}
            )

    def keep(self, crd, namespace, item):
        """Apply an object, unless it is there as it was last applied."""
        digest = hashlib.sha256(json.dumps(item).encode()).hexdigest()
        live = self.find(crd, namespace, item["metadata"]["name"])
        if not live or live["metadata"].get("annotations", {}).get("lab/digest") != digest:
            item["metadata"].setdefault("annotations", {})["lab/digest"] = digest
            self.api.apply(crd.at(item["metadata"]["name"], namespace), item)

    def expose(self, owner, namespace, workload, labels, port_name, port):
        spec = {"selector": {"lab/workload": workload}, "ports": [{"name": port_name, "port": port}]}
        self.keep(SERVICE, namespace, SERVICE.new(workload, {**owned_by(owner), "labels": labels}, spec=spec))

    def run(self, owner, namespace, workloads):
        """Make these the owner's only workloads. Return whether all have rolled out."""
        for workload in workloads:
            self.keep(workload.kind, namespace, _workload(workload, owner))
        own = [
            item
            for item in self.items(DAEMON_SET)
            if item["metadata"].get("ownerReferences") == owned_by(owner)["ownerReferences"]
        ]
        for item in own:
            if item["metadata"]["name"] not in {workload.name for workload in workloads}:
                self.api.request("DELETE", DAEMON_SET.at(item["metadata"]["name"], namespace))
        counts = ("numberReady", "updatedNumberScheduled", "desiredNumberScheduled")
        ready = [len({item["status"].get(key, 0) for key in counts}) == 1 for item in own]
        return len(own) == len(workloads) and all(ready)


def _workload(workload, owner):
    labels = {"lab/workload": workload.name, **workload.labels}
    env = [{"name": name, "value": value} for name, value in workload.env.items()]
    folders = ["/run/hardware", *map(str, workload.folders)]
    mounts = [{"name": f"folder-{number}", "mountPath": folder} for number, folder in enumerate(folders)]
    pod = {
        "nodeSelector": workload.selector,
        "tolerations": workload.tolerations,
        "automountServiceAccountToken": False,
        "containers": [
            {"name": "main", "image": workload.image, "env": env, "command": workload.command, "volumeMounts": mounts}
        ],
        "volumes": [{"name": mount["name"], "hostPath": {"path": mount["mountPath"]}} for mount in mounts],
    }
    if workload.gate:
        gate = dict(zip(("name", "image"), workload.gate, strict=True))
        gate["command"] = ["sh", "-c", "until [ -e /run/hardware/driver ]; do sleep 0.5; done"]
        pod["initContainers"] = [{**gate, "volumeMounts": mounts}]
    selector = {"matchLabels": {"lab/workload": workload.name}}
    spec = {"selector": selector, "template": {"metadata": {"labels": labels}, "spec": pod}}
    if workload.on_delete:
        spec["updateStrategy"] = {"type": "OnDelete"}
    return workload.kind.new(workload.name, {**owned_by(owner), "labels": labels}, spec=spec)
