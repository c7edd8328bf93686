"""What every module shares: its error, its context, and the record of what it changed."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from .masking import masked

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# A Kubernetes object or Helm values.
Json = dict[str, Any]
# A module's options as Ansible gives them, and its result as Ansible takes it.
Params = dict[str, Any]
Result = dict[str, Any]


class Error(Exception):
    """A failure that the user can act on. Its text says what, where, why and what to do."""

    def __init__(self, message: str, **result: Any) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class Change:
    action: str
    subject: str
    before: Json
    after: Json
    validated: bool = True
    # What an update takes out of the object, in words.
    removes: tuple[str, ...] = ()

    def as_json(self) -> Result:
        removes = {"removes": list(self.removes)} if self.removes else {}
        return {"action": self.action, "object": self.subject, "validated": self.validated, **removes}


@dataclass(frozen=True)
class Omission:
    """A variable that is not set, though the cluster shows that it was. Going on would remove `what`."""

    variable: str
    what: str
    keep: object
    remove: object


class Supply(Enum):
    """What a change can take from workloads."""

    GPUS = "GPUs"
    ADAPTERS = "adapters"
    NETWORKS = "networks"
    PULL_SECRETS = "pull secrets"
    METRICS_API = "the metrics API"
    GPU_SERIES = "the GPUs' series"


@dataclass(frozen=True)
class Disruption:
    """`where` names nodes for GPUs and adapters, and is namespace/name for networks and pull secrets."""

    what: str
    supply: Supply
    where: frozenset[str]
    # Where a rollout can make it node by node: what the nodes get, such as "NVIDIA driver 580.65.06".
    rolls_to: str | None = None


@dataclass
class Task:
    check: bool = False
    diff: bool = False
    warn: Callable[[str], None] = lambda message: None
    progress: Callable[[str], None] = lambda message: None
    changes: list[Change] = field(default_factory=list)
    # What the guard judges, beside the changes.
    omissions: list[Omission] = field(default_factory=list)
    disruptions: list[Disruption] = field(default_factory=list)
    # Why the gpu_metrics role would fail after this task's changes.
    breaks_metrics: str | None = None
    # Whether the role has something to prove even though nothing changes.
    proves: bool = False
    # Whether it writes what a rollout holds, and the nodes that a rollout has left as they were.
    drives_nodes: bool = False
    leaves_alone: frozenset[str] = frozenset()

    def omits(self, variable: str, what: str, keep: object, remove: object) -> None:
        self.omissions.append(Omission(variable, what, keep, remove))

    def disrupts(
        self, what: str, supply: Supply, where: Collection[str] = ("cluster",), rolls_to: str | None = None
    ) -> None:
        if where:
            self.disruptions.append(Disruption(what, supply, frozenset(where), rolls_to))

    def record(self, change: Change) -> None:
        self.changes.append(change)

    def execute(self, run: Callable[[Params, Task], Result], params: Params) -> Result:
        """Run a module's function. A failure still reports what was changed before it."""
        # A large cluster is millions of small objects. By default, looking for cycles takes longer than parsing them.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            result = run(params, self)
        except Error as error:
            result = {**error.result, "failed": True, "msg": masked(str(error))}
        result["changed"] = bool(self.changes)
        if self.changes:
            result["changes"] = [change.as_json() for change in self.changes]
        if self.changes and self.diff:
            result["diff"] = [_diff(change) for change in self.changes]
        return result


def _diff(change: Change) -> Result:
    return {
        "before_header": change.subject,
        "after_header": change.subject + ("" if change.validated else " (not validated by the server)"),
        "before": _in_lines(masked(change.before)) or "",
        "after": _in_lines(masked(change.after)) or "",
    }


def _in_lines(value: Any) -> Any:
    """A file inside an object becomes its lines, or its diff would be one long escaped line."""
    if isinstance(value, dict):
        return {key: _in_lines(item) for key, item in value.items()}
    if isinstance(value, str) and "\n" in value:
        return value.splitlines()
    return value
