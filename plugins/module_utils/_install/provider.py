"""What the installer and its providers say to each other."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from .._base.task import Json
from .._base.text import release_number, require_name
from .._kube.tolerations import TOLERATIONS_SPEC
from .components import Component

US = "gpuready"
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

    def release(self, fallback: str) -> str:
        """Its version as vX.Y.Z. Someone else's may run from a digest or a moving tag."""
        number = re.match(r"v?(\d+\.\d+\.\d+)", self.version or fallback) or re.match(r"v?(.*)", fallback)
        return f"v{number and number[1]}"

    @property
    def ours(self) -> bool:
        return self.owner == US

    def as_json(self) -> Json:
        return {"owner": self.owner, "namespace": self.namespace, "version": self.version}


@dataclass(frozen=True)
class Wanted:
    component: Component
    namespace: str
    version: str | None
    values: Json


class Provider(Protocol):
    def find(self, component: Component) -> Installed | None:
        """The copy that we installed, if there is one."""

    def apply(self, wanted: Wanted, installed: Installed | None, prepare: Callable[[], None]) -> None:
        """Install or update. `prepare` makes the namespace, and is called once the source is known to be there."""

    def remove(self, component: Component) -> None: ...
