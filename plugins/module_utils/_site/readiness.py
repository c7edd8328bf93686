"""Everything that must hold before GPUs can be used."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from .._base.task import Task
from .._base.text import listing
from .._inventory.nodes import Node
from .._kube.obstacles import Check, Obstacle
from .._kube.watch import Watcher
from .components import COMPONENTS


def check_for(vendors: Collection[str]) -> Check:
    def check(watcher: Watcher) -> Iterator[Obstacle]:
        for component in COMPONENTS:
            if not component.vendor or component.vendor.name in vendors:
                yield from component.obstacles(watcher)

    return check


def list_not_ready(task: Task, nodes: Sequence[Node]) -> list[str]:
    names = [node.name for node in nodes if node.vendors and not node.ready]
    if names:
        task.warn(f"Not waiting for {listing(names)}: NotReady.")
    return names
