"""Waiting until nothing stands in the way, or until what does is not going to move."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._base.findings import Finding, describe
from .._base.task import Error, Task
from .._base.text import plural
from .client import Client
from .watch import Watcher

_PROGRESS_SECONDS = 10
# A change passes from an operator to its DaemonSets and their pods, and each step looks ready until the next begins.
_STEADY_SECONDS = 3


@dataclass(frozen=True)
class Obstacle:
    """`patience` is the seconds that it may last. Without a `node`, it is the whole cluster's."""

    node: str | None
    cause: str
    evidence: str
    # Where there is more to say than the cause's own fix.
    fix: str = ""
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


def settle(watcher: Watcher, task: Task, check: Check, timeout: float, after_change: bool = False) -> list[Finding]:
    """Wait, and return the faults of single nodes. A fault of the whole cluster is an error."""
    start = spoke = last_unsettled = time.monotonic()
    first_seen: dict[object, float] = {}
    steady_seconds = _STEADY_SECONDS if after_change else 0

    while True:
        obstacles = list(check(watcher))
        now = time.monotonic()
        first_seen = {item.key: first_seen.get(item.key, now) for item in obstacles}
        late = now - start >= timeout
        lasting = [item for item in obstacles if late or now - first_seen[item.key] >= item.patience]
        if any(item.node for item in lasting):
            obstacles = [item for item in obstacles if not item.behind_nodes]
            lasting = [item for item in lasting if not item.behind_nodes]
        if fatal := [item.finding().as_json() for item in lasting if not item.node]:
            headline = f"The cluster is not ready after {timeout:g} s" if late else "The cluster cannot become ready"
            raise Error(f"{headline}:\n{describe(fatal)}", findings=fatal)
        if len(lasting) < len(obstacles):
            last_unsettled = now
        elif late or now - last_unsettled >= steady_seconds:
            return [item.finding() for item in lasting]
        if len(lasting) < len(obstacles) and now - spoke > _PROGRESS_SECONDS:
            spoke, settled = now, set(lasting)
            pending = [item for item in obstacles if item not in settled]
            task.progress(f"Waiting for {plural(len(pending), 'thing')}. {pending[0].evidence}")
        # On a large cluster one look takes a while, and changes never stop.
        time.sleep(min(len(obstacles) / 2000, 2))
        watcher.wait(1)


def require_ready(client: Client, task: Task, check: Check, timeout: float, after_change: bool = False) -> None:
    with Watcher(client) as watcher:
        findings = [finding.as_json() for finding in settle(watcher, task, check, timeout, after_change)]
    if findings:
        nodes = {node for finding in findings for node in finding["nodes"]}
        raise Error(f"{plural(len(nodes), 'node')} cannot be used:\n{describe(findings)}", findings=findings)


def no_obstacles(_watcher: Watcher) -> Iterable[Obstacle]:
    return ()
