"""The workloads to scale, as the variables name them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .._base.task import Error, Json, Params
from .._base.text import require_name
from .._kube.client import Client
from .._kube.converge import labels_of
from .._kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind
from .._kube.selectors import as_text, selects

KINDS = {kind.name: kind for kind in (DEPLOYMENT, STATEFUL_SET)}
WORKLOAD_SPEC = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str", "default": "default"},
    "kind": {"type": "str", "choices": list(KINDS), "default": "Deployment"},
}


class Workload(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"

    @classmethod
    def from_params(cls, given: Params) -> Workload:
        require_name("A workload's namespace", given["namespace"])
        for part in given["name"].split("."):
            require_name("A workload's name", part, 240)
        return cls(KINDS[given["kind"]], given["namespace"], given["name"])

    def read(self, client: Client) -> Json:
        item = client.get(self.kind, self.name, self.namespace)
        if not item:
            raise Error(f"There is no {self}.")
        return item

    def running_pods(self, client: Client) -> list[Json]:
        selector = self.read(client)["spec"]["selector"]
        pods = client.items(
            POD, self.namespace, labels=as_text(selector.get("matchLabels", {})), fields="status.phase=Running"
        )
        return [pod for pod in pods if selects(selector, labels_of(pod)) and "deletionTimestamp" not in pod["metadata"]]

    def is_target_of(self, autoscaler: Json) -> bool:
        target = autoscaler["spec"]["scaleTargetRef"]
        return (target.get("kind", DEPLOYMENT.name), target["name"]) == (self.kind.name, self.name)


@dataclass(frozen=True)
class Scaling:
    """How one workload is to scale."""

    min_replicas: int
    max_replicas: int
    metric: str
    target: str
    behavior: Json | None
