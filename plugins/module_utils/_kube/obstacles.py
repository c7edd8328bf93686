"""Waiting until nothing stands in the way, or until what does is not going to move."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._base.findings import Finding, describe
from .._base.task import Error, Json, Task
from .._base.text import plural
from .client import Client, connect
from .watch import Watcher

_PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class Obstacle:
    """`patience` is the seconds that it may last. Without a `node`, it is the whole cluster's."""

    node: str | None
    cause: str
    evidence: str
    fix: str
    patience: float = math.inf
    # A rolling update stops at a broken node, and is not worth waiting for then.
    behind_nodes: bool = False

    @property
    def key(self) -> object:
        return self.node, self.cause, self.patience

    def finding(self) -> Finding:
        return Finding(
            "node" if self.node else "cluster", (self.node,) if self.node else (), self.cause, self.evidence, self.fix
        )


Check = Callable[[Watcher], Iterable[Obstacle]]


def settle(watcher: Watcher, task: Task, check: Check, timeout: float) -> list[Finding]:
    """Wait, and return the faults of single nodes. A fault of the whole cluster is an error."""
    start = spoke = time.monotonic()
    first_seen: dict[object, float] = {}
    while True:
        obstacles = list(check(watcher))
        now = time.monotonic()
        first_seen = {item.key: first_seen.get(item.key, now) for item in obstacles}
        late = now - start >= timeout
        lasting = [item for item in obstacles if late or now - first_seen[item.key] >= item.patience]
        if any(item.node for item in lasting):
            obstacles, lasting = ([item for item in items if not item.behind_nodes] for items in (obstacles, lasting))
        if fatal := [item.finding().as_json() for item in lasting if not item.node]:
            headline = f"The cluster is not ready after {timeout:g} s" if late else "The cluster cannot become ready"
            raise Error(f"{headline}:\n{describe(fatal)}", findings=fatal)
        if len(lasting) == len(obstacles):
            return [item.finding() for item in lasting]
        if now - spoke > _PROGRESS_SECONDS:
            spoke, settled = now, set(lasting)
            pending = [item for item in obstacles if item not in settled]
            task.progress(f"Waiting for {plural(len(pending), 'thing')}. {pending[0].evidence}")
        # On a large cluster one look takes a while, and changes never stop.
        time.sleep(min(len(obstacles) / 2000, 2))
        watcher.wait(1)


def require_ready(client: Client, task: Task, check: Check, timeout: float) -> None:
    with Watcher(client) as watcher:
        findings = [finding.as_json() for finding in settle(watcher, task, check, timeout)]
    if findings:
        nodes = {node for finding in findings for node in finding["nodes"]}
        raise Error(f"{plural(len(nodes), 'node')} cannot be used:\n{describe(findings)}", findings=findings)


def apply_and_wait(params: Json, task: Task, apply: Callable[[Client, Task], Json], check: Check) -> Json:
    """Connect, converge, and wait unless the options say otherwise."""
    with connect(params) as client:
        result = apply(client, task)
        if params["wait"] and not task.check:
            require_ready(client, task, check, params["timeout"])
    return result
