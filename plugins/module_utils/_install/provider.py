"""What the installer and its providers say to each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from .._base.task import Error, Json, Task
from .._base.text import release_number, require_name
from .._kube.client import Client
from .._kube.converge import converge, is_ours
from .._kube.kinds import NAMESPACE
from .._kube.tolerations import TOLERATIONS_SPEC
from .components import Component

US = "gpuready"
TIMEOUT_SPEC = {"timeout": {"type": "int", "default": 1200}}
SITE_SPEC = {
    "chart_repository": {"type": "str"},
    **TIMEOUT_SPEC,
}
OPERANDS_SPEC = {
    "tolerations": TOLERATIONS_SPEC,
    "allow_disruption": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
}
RELEASE_SPEC = {
    "version": {"type": "str"},
    "namespace": {"type": "str"},
    "values": {"type": "dict", "default": {}},
}


@dataclass(frozen=True)
class Site:
    """The settings that hold for every component."""

    chart_repository: str | None
    timeout: int

    @classmethod
    def from_params(cls, params: Json) -> Site:
        if params["timeout"] < 1:
            raise Error("gpuready_timeout must be at least 1 second.")
        if not (params["chart_repository"] or "oci://").startswith(("oci://", "https://", "http://")):
            raise Error("gpuready_chart_repository must start with https://, http:// or oci://.")
        return cls(**{name: params[name] for name in SITE_SPEC})


@dataclass(frozen=True)
class Request:
    """What the user's variables say about one component."""

    version: str | None = None
    namespace: str | None = None
    values: Json = field(default_factory=dict)

    @classmethod
    def from_params(cls, params: Json, component: Component, role: str) -> Request:
        if params["version"]:
            release_number(params["version"])
        if params["namespace"]:
            require_name(f"{role}_namespace", params["namespace"])
        return cls(params["version"] and component.spell(params["version"]), params["namespace"], params["values"])


@dataclass(frozen=True)
class Installed:
    owner: str
    namespace: str
    version: str | None
    values: Json = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @property
    def ours(self) -> bool:
        return self.owner == US

    def as_json(self) -> Json:
        return {"owner": self.owner, "namespace": self.namespace, "version": self.version}


@dataclass(frozen=True)
class Wanted:
    component: Component
    namespace: str
    version: str
    values: Json


class Provider(Protocol):
    def find(self, component: Component) -> Installed | None:
        """The copy that we installed, if there is one."""

    def apply(self, wanted: Wanted, installed: Installed | None) -> None: ...


def ensure_namespace(client: Client, task: Task, wanted: Wanted) -> None:
    live = client.get(NAMESPACE, wanted.namespace)
    if not live or is_ours(live):
        labels = {"pod-security.kubernetes.io/enforce": "privileged"} if wanted.component.privileged else {}
        if labels or not live:
            converge(client, task, "namespaces", [NAMESPACE.new(wanted.namespace, metadata={"labels": labels})])
