"""What the installer and its providers say to each other."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from .._base.task import Json, Params, Result
from .._base.text import release_number, require_name
from .._kube.tolerations import TOLERATIONS_SPEC
from .addons import Addon

US = "gpuready"
OPERANDS_SPEC = {
    "tolerations": TOLERATIONS_SPEC,
    "wait": {"type": "bool", "default": True},
}
RELEASE_SPEC = {
    "version": {"type": "str"},
    "namespace": {"type": "str"},
    "values": {"type": "dict"},
}


@dataclass(frozen=True)
class Request:
    """What the user's variables say about one addon."""

    version: str | None = None
    namespace: str | None = None
    values: Json = field(default_factory=dict)
    # The name of the variable for `values`, where there is one and it is not set.
    unset_variable: str | None = None

    @classmethod
    def from_params(cls, params: Params, addon: Addon, role: str) -> Request:
        if params["version"]:
            release_number(params["version"])
        if params["namespace"]:
            require_name(f"{role}_namespace", params["namespace"])
        version = addon.spell(params["version"]) if params["version"] else None
        unset_variable = f"{role}_values" if params["values"] is None else None
        return cls(version, params["namespace"], params["values"] or {}, unset_variable)


@dataclass(frozen=True)
class Installed:
    owner: str
    namespace: str
    version: str | None
    values: Json = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    # Whether `values` took effect. After a failed install they did not.
    deployed: bool = False

    def release(self, fallback: str) -> str:
        """Its version as vX.Y.Z. Someone else's may run from a digest or a moving tag."""
        number = re.match(r"v?(\d+\.\d+\.\d+)", self.version or "")
        return f"v{number[1] if number else fallback.lstrip('v')}"

    @property
    def ours(self) -> bool:
        return self.owner == US

    def as_json(self) -> Result:
        return {"owner": self.owner, "namespace": self.namespace, "version": self.version}


@dataclass(frozen=True)
class Wanted:
    addon: Addon
    namespace: str
    version: str | None
    values: Json


class Provider(Protocol):
    def find(self, addon: Addon) -> Installed | None:
        """The copy that we installed, if there is one."""

    def apply(self, wanted: Wanted, installed: Installed | None, prepare: Callable[[], None]) -> None:
        """Install or update. `prepare` makes the namespace, and is called once the source is known to be there."""

    def remove(self, addon: Addon) -> None: ...
