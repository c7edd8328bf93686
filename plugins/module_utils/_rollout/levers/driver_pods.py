"""NVIDIA's GPU driver and its RDMA driver. Each is a DaemonSet whose pods change only when they are deleted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._base.task import Error, Json
from ..._install import rollouts
from ..._inventory.nodes import Node
from ..._kube import pods
from ..._kube.kinds import DAEMON_SET, POD
from ..._kube.obstacles import Obstacle
from ..._ready.workloads import troubled
from ..shared import Fields
from .base import Context, Lever, waiting

# Where the policy names no version.
_DEFAULT = "of the operator's release"
_SYSTEM = re.compile(r"-(ubuntu|debian|rhel|rhcos|rocky|centos|sles|amzn|azl)\d.*")
_AT_REST = (None, "", "upgrade-done", "upgrade-required")


class Driver(NamedTuple):
    title: str
    role: str
    # Its section of the policy, its pods' label, and its name in the labels of the operators' upgrade library.
    section: str
    pods: str
    word: str


GPU = Driver(rollouts.NVIDIA_DRIVER, "nvidia_gpu", "driver", "app.kubernetes.io/component=nvidia-driver", "gpu")
RDMA = Driver(rollouts.RDMA_DRIVER, "rdma_network", "ofedDriver", "nvidia.com/ofed-driver", "ofed")


def _image(pod: Json) -> str:
    return pod["spec"]["containers"][0]["image"]


def _slim(pod: Json) -> Json:
    metadata = {key: value for key, value in pod["metadata"].items() if key not in ("managedFields", "annotations")}
    spec = {"nodeName": pod["spec"].get("nodeName"), "containers": [{"image": _image(pod)}]}
    return {"metadata": metadata, "spec": spec, "status": pod["status"]}


class DriverPods(Lever):
    def __init__(self, context: Context, driver: Driver, policy: Json, version: str | None, beside: Json) -> None:
        """`beside` are the fields that a version needs, where the policy lacks them."""
        self.title, self.role = driver.title, driver.role
        self._context, self._driver, self._policy, self._version, self._beside = (
            context,
            driver,
            policy,
            version,
            beside,
        )
        self._resting = str(self._original("version") or _DEFAULT)
        self._skip = f"nvidia.com/{driver.word}-driver-upgrade.skip"
        self._pods: dict[str, Json] = {}

    def _original(self, *keys: str) -> object:
        return self._context.shared.original(self._policy, "spec", self._driver.section, *keys)

    def _fields(self, values: dict[tuple[str, ...], object]) -> Fields:
        field = self._context.shared.field
        return {field(self._policy, "spec", self._driver.section, *keys): value for keys, value in values.items()}

    def refresh(self) -> None:
        found = self._context.watcher.view(POD, _slim, labels=self._driver.pods)
        self._pods = {pod["spec"]["nodeName"]: pod for pod in found if "deletionTimestamp" not in pod["metadata"]}

    def _version_in(self, image: str, node: Node) -> str:
        """The operator adds the node's system to the version, as in 580.65.06-ubuntu24.04."""
        entry = self._context.entries.get(node.name)
        known = filter(None, (self._version, self._resting, entry.goal.get(self.title) if entry else None))
        tag = image.partition("@")[2] or image.rpartition(":")[2]
        matches = [version for version in known if f"{tag}-".startswith(f"{version}-")]
        return max(matches, key=len, default=_DEFAULT if self._resting == _DEFAULT else _SYSTEM.sub("", tag))

    def wanted(self, node: Node) -> str | None:
        return self._version

    def running(self, node: Node) -> str | None:
        return self._version_in(_image(self._pods[node.name]), node) if node.name in self._pods else None

    def resting(self, node: Node) -> str:
        return self._resting

    def is_pinned(self, node: Node) -> bool:
        return self._skip in node.annotations.get(rollouts.PINS, "")

    def excuse(self, node: Node) -> str | None:
        theirs = node.labels.get(self._skip) == "true" and not self.is_pinned(node)
        return f"It has the label {self._skip}." if theirs else None

    def holds(self, nodes: Sequence[Node]) -> Fields:
        """The skip label would miss a node that joins, and leave the others due for an eviction once it is lifted."""
        label = f"nvidia.com/{self._driver.word}-driver-upgrade-state"
        for node in nodes:
            if node.labels.get(label) not in _AT_REST and not self.excuse(node):
                raise Error(
                    f"The operator is upgrading the {self.title} of {node.name} by itself ({label}="
                    f"{node.labels[label]}). Let it finish, or mend that node."
                )
        switch = ("upgradePolicy", "autoUpgrade")
        return self._fields({switch: False}) if self._original(*switch) else {}

    def naming(self, node: Node, value: str) -> Fields:
        if value == self._resting:
            return {}
        lacking: dict[tuple[str, ...], object] = {
            (key,): text for key, text in self._beside.items() if not self._original(key)
        }
        return self._fields({("version",): value, **lacking})

    def _is_offered(self, node: Node, value: str) -> bool:
        """Whether the node's DaemonSet would start this version."""
        pod = self._pods[node.name]
        owners = [link["uid"] for link in pod["metadata"].get("ownerReferences", [])]
        return all(
            self._version_in(_image(item["spec"]["template"]), node) == value
            and item["status"].get("observedGeneration") == item["metadata"]["generation"]
            for item in self._context.watcher.objects(DAEMON_SET, namespace=pod["metadata"]["namespace"])
            if item["metadata"]["uid"] in owners
        )

    def advance(self, node: Node, value: str) -> Obstacle | None:
        pod = self._pods.get(node.name)
        if not pod:
            return waiting(node, f"{node.name} has no pod of the {self.title} yet.")
        if self.running(node) != value:
            if self._is_offered(node, value):
                self._context.client.delete(POD.new(pod["metadata"]["name"], pod["metadata"]["namespace"]))
            return waiting(node, f"{node.name} does not run {self.title} {value} yet.")
        if pods.is_true(pod, "Ready"):
            return None
        return troubled(pod, node.name) or waiting(node, f"Pod {pods.name_of(pod)} is not ready.")

    def _final(self, forward: bool) -> str:
        return (forward and self._version) or self._resting

    def conclude(self, nodes: Sequence[Node], forward: bool) -> None:
        """Once it is switched on again, the operator evicts the jobs of any node whose pod is unlike its DaemonSet."""
        context, value = self._context, self._final(forward)
        context.shared.commit(self.naming(nodes[0], value))

        def offered() -> bool:
            self.refresh()
            return all(self._is_offered(node, value) for node in nodes if node.name in self._pods)

        if not context.watcher.until(offered, context.timeout):
            raise Error(f"The operator has not acted on {self.title} {value}. Read its log, and run this again.")

    def pins(self, node: Node, forward: bool) -> dict[str, str]:
        behind = self.running(node) not in (None, self._final(forward))
        entry = self._context.entries.get(node.name)
        behind = behind or (self.is_pinned(node) and not (entry and entry.step in ("done", "rolled-back")))
        return {self._skip: "true"} if behind and not self.excuse(node) else {}
