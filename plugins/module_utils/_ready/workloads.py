"""What keeps Deployments and DaemonSets from running."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .._base.data import contains
from .._base.task import Json
from .._install.addons import Addon
from .._install.workloads import parse_workload
from .._inventory.nodes import Node
from .._kube import pods
from .._kube.converge import annotations_of, labels_of
from .._kube.kinds import CONTROLLER_REVISION, DEPLOYMENT, EVENT, POD, title
from .._kube.obstacles import Obstacle
from .._kube.selectors import required_terms, selects
from .._kube.tolerations import untolerated
from .._kube.watch import Watcher

_REVISION = "controller-revision-hash"
# Seconds that each kind of trouble may last. Operands crash while what they need is still starting, and a cluster
# autoscaler needs minutes to make room.
_PATIENCE = {"crash-loop": 180, "unschedulable": 180, "container-start": 30, "image-pull": 0, "evicted": 60}
_SKIP_LABELS = ("nvidia.com/gpu-driver-upgrade.skip", "nvidia.com/ofed-driver-upgrade.skip")
_PASSING_PULL_ERRORS = ("QPS exceeded", "timeout", "Too Many Requests", "Unavailable", "Bad Gateway", "reset by", "EOF")


def troubled(pod: Json, node: str | None) -> Obstacle | None:
    trouble = pods.trouble(pod)
    if not trouble:
        return None
    # A registry that answers no is final. One that does not answer may come back.
    passing = trouble.cause == "image-pull" and any(word in trouble.evidence for word in _PASSING_PULL_ERRORS)
    return Obstacle(node, trouble.cause, trouble.evidence, patience=90 if passing else _PATIENCE[trouble.cause])


def operator_obstacles(watcher: Watcher, addon: Addon, namespace: str) -> Iterator[Obstacle]:
    """The addon's Deployment, and the others of its Helm release, have rolled out."""
    deployments = [(item, parse_workload(item)) for item in watcher.objects(DEPLOYMENT, namespace=namespace)]
    releases = {workload.helm_release for __, workload in deployments if workload.belongs_to(addon)} - {None}
    for item, workload in deployments:
        if (workload.belongs_to(addon) or workload.helm_release in releases) and not _rolled_out(item):
            yield _deployment_obstacle(watcher, item)


def _rolled_out(deployment: Json) -> bool:
    status, replicas = deployment["status"], deployment["spec"]["replicas"]
    counts = (status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas"))
    return status.get("observedGeneration") == deployment["metadata"]["generation"] and set(counts) == {replicas}


def _deployment_obstacle(watcher: Watcher, deployment: Json) -> Obstacle:
    if pods.is_true(deployment, "ReplicaFailure"):
        return _refused(deployment, pods.condition(deployment, "ReplicaFailure")["message"])
    wanted = _images(deployment["spec"]["template"])
    for pod in watcher.objects(POD, namespace=deployment["metadata"]["namespace"]):
        # A pod of the revision that is being replaced may be the very fault that this run repairs.
        current = contains(labels_of(pod), deployment["spec"]["selector"].get("matchLabels")) and _same(pod, wanted)
        if current and (obstacle := troubled(pod, None)):
            return obstacle
    return Obstacle(None, "rollout", f"{title(deployment)} has not rolled out.")


def _images(pod: Json) -> set[str]:
    return {container["image"].rpartition("/")[2] for container in pod["spec"]["containers"]}


def _same(pod: Json, images: set[str]) -> bool:
    return images <= _images(pod) and "deletionTimestamp" not in pod["metadata"]


def _refused(workload: Json, message: str) -> Obstacle:
    return Obstacle(None, "pods-refused", f"{title(workload)} cannot create pods: {message}", patience=15)


def owned_by(items: Iterable[Json], owner: Json) -> list[Json]:
    uid = owner["metadata"]["uid"]
    return [item for item in items if any(link["uid"] == uid for link in item["metadata"].get("ownerReferences", []))]


class DaemonSets:
    """The DaemonSets of one operator, judged node by node."""

    def __init__(self, watcher: Watcher, daemon_sets: Sequence[Json]) -> None:
        self._watcher, self._daemon_sets = watcher, daemon_sets
        self._pods: dict[tuple[str, str], Json] = {}
        self._events: dict[tuple[str, str], dict[str, str]] = {}
        self._proven: dict[str, bool] = defaultdict(bool)
        self._revisions: dict[str, list[str | None]] = {}
        owners = {item["metadata"]["uid"]: item for item in daemon_sets}
        for namespace in {item["metadata"]["namespace"] for item in daemon_sets}:
            for pod in watcher.view(POD, _slim, namespace=namespace):
                if pod["owner"] in owners and "deletionTimestamp" not in pod["metadata"]:
                    self._pods[pod["owner"], pod["spec"].get("nodeName", "")] = pod
                    self._proven[pod["owner"]] |= pod["ready"] and self._is_current(pod, owners[pod["owner"]])

    def _is_current(self, pod: Json, daemon_set: Json) -> bool:
        """After a change that was undone, a pod of an older generation has the right template and is never replaced."""
        if pod["generation"] == _generation(daemon_set):
            return True
        uid, namespace = daemon_set["metadata"]["uid"], daemon_set["metadata"]["namespace"]
        if uid not in self._revisions:
            self._revisions[uid] = [
                labels_of(revision).get(_REVISION)
                for revision in owned_by(self._watcher.objects(CONTROLLER_REVISION, namespace=namespace), daemon_set)
                if revision["data"]["spec"]["template"] == {**daemon_set["spec"]["template"], "$patch": "replace"}
            ]
        return pod["revision"] in self._revisions[uid]

    def on(self, node: Node) -> list[Json]:
        """The pods that the node has."""
        return list(filter(None, (self._pods.get((item["metadata"]["uid"], node.name)) for item in self._daemon_sets)))

    def obstacle(self, node: Node, must_run: bool = True) -> Obstacle | None:
        """The most telling reason why the node lacks a ready pod. With `must_run`, a taint is one too."""
        found = (self._obstacle(item, node, must_run) for item in self._daemon_sets if _selects(item, node))
        return min(filter(None, found), key=lambda item: (item.patience, item.behind_nodes), default=None)

    def _obstacle(self, daemon_set: Json, node: Node, must_run: bool) -> Obstacle | None:
        uid, name = daemon_set["metadata"]["uid"], title(daemon_set)
        pod = self._pods.get((uid, node.name))
        if not pod:
            tolerations = daemon_set["spec"]["template"]["spec"].get("tolerations", [])
            if taint := untolerated(tolerations, node.taints):
                evidence = f"{name} does not tolerate the taint {taint['key']}:{taint['effect']}."
                return Obstacle(node.name, "taint", evidence, patience=30) if must_run else None
            return self._not_created(daemon_set) or Obstacle(node.name, "no-pod", f"{name} has no pod there.")
        if not self._is_current(pod, daemon_set) and daemon_set["spec"]["updateStrategy"]["type"] != "OnDelete":
            return Obstacle(None, "rollout", f"{name} has not rolled out to {node.name}.", behind_nodes=True)
        if pod["ready"]:
            return None
        # An image that runs nowhere is no node's fault.
        trouble = pods.trouble(pod)
        nowhere = trouble and trouble.cause == "image-pull" and not self._proven[uid]
        init = pods.stuck_init_container(pod)
        state = f"is waiting in init container {init}" if init else "is not ready"
        waiting = Obstacle(node.name, "operand-not-ready", f"Pod {pods.name_of(pod)} {state}.")
        if not init and (message := self._event(pod, "FailedCreatePodSandBox")):
            waiting = Obstacle(node.name, "no-sandbox", f"Pod {pods.name_of(pod)} has no sandbox: {message}")
        return troubled(pod, None if nowhere else node.name) or waiting

    def _not_created(self, daemon_set: Json) -> Obstacle | None:
        message = (
            None if daemon_set["status"].get("currentNumberScheduled") else self._event(daemon_set, "FailedCreate")
        )
        return _refused(daemon_set, message) if message else None

    def _event(self, item: Json, reason: str) -> str | None:
        namespace = item["metadata"]["namespace"]
        if (namespace, reason) not in self._events:
            events = self._watcher.objects(EVENT, namespace=namespace, fields=f"reason={reason}")
            self._events[namespace, reason] = {event["involvedObject"].get("uid"): event["message"] for event in events}
        return self._events[namespace, reason].get(item["metadata"]["uid"])


def _generation(daemon_set: Json) -> str | None:
    return annotations_of(daemon_set).get("deprecated.daemonset.template.generation")


def _slim(pod: Json) -> Json:
    """There are several of these for each node, so a ready one keeps next to nothing."""
    metadata, ready = pod["metadata"], pods.is_true(pod, "Ready")
    return {
        "metadata": {
            key: metadata[key] for key in ("name", "namespace", "uid", "deletionTimestamp") if key in metadata
        },
        "spec": {"nodeName": pod["spec"].get("nodeName") or _pinned_node(pod)},
        "status": {} if ready else pod["status"],
        "owner": next((owner["uid"] for owner in metadata.get("ownerReferences", [])), None),
        "generation": labels_of(pod).get("pod-template-generation"),
        "revision": labels_of(pod).get(_REVISION),
        "ready": ready,
    }


def _pinned_node(pod: Json) -> str:
    return next(
        (field["values"][0] for term in required_terms(pod["spec"]) for field in term.get("matchFields", [])), ""
    )


def _selects(daemon_set: Json, node: Node) -> bool:
    spec = daemon_set["spec"]["template"]["spec"]
    terms = required_terms(spec) or [{}]
    return contains(node.labels, spec.get("nodeSelector", {})) and any(selects(term, node.labels) for term in terms)


def held_up_by_nodes(obstacle: Obstacle | None, nodes: Iterable[Node]) -> bool:
    """Whether the obstacle is only a rollout, which one of these nodes keeps from ever finishing: it is down, or
    is labelled to keep its driver.
    """
    stuck = (not node.ready or any(node.labels.get(label) == "true" for label in _SKIP_LABELS) for node in nodes)
    return bool(obstacle and obstacle.behind_nodes and any(stuck))
