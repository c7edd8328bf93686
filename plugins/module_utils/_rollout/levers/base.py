"""A lever is one thing that can be changed node by node, by its operator's own means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.task import Json, Task
from ..._inventory.nodes import Node
from ..._kube.client import Client
from ..._kube.obstacles import Obstacle
from ..._kube.watch import Watcher
from ..entries import Entries
from ..shared import Fields, Shared


class Context(NamedTuple):
    client: Client
    watcher: Watcher
    shared: Shared
    entries: Entries
    task: Task
    timeout: float


class Lever:
    title: str
    role: str
    # A new layout changes what a node's devices are, so its figures cannot be compared.
    keeps_speed = True
    # A taint that the node has while it changes.
    taint: Json | None = None

    def refresh(self) -> None:
        """Called whenever the watcher may have seen changes."""

    def wanted(self, node: Node) -> str | None:
        """What the variables ask for, if anything."""
        raise NotImplementedError

    def running(self, node: Node) -> str | None:
        """None where the node has nothing of this kind."""
        raise NotImplementedError

    def resting(self, node: Node) -> str | None:
        """What the shared objects say between waves, where they have a say."""
        return None

    def is_pinned(self, node: Node) -> bool:
        """Only a turn in a rollout makes it safe to take a pin off, even where the node has caught up by itself."""
        return False

    def excuse(self, node: Node) -> str | None:
        """Why the node must be left as it is."""
        return None

    def reboot(self, node: Node) -> str | None:
        """What users should know of a reboot."""
        return None

    def holds(self, nodes: Sequence[Node]) -> Fields:
        """What must be set for the whole rollout."""
        return {}

    def naming(self, node: Node, value: str) -> Fields:
        """What must be set while the node takes this value."""
        return {}

    def advance(self, node: Node, value: str) -> Obstacle | None:
        """Take the next step, and say what is being waited for. It is called until it returns None."""
        raise NotImplementedError

    def conclude(self, nodes: Sequence[Node], forward: bool) -> None:
        """Commit what is to stay, and make it safe to lift the holds.

        `forward` is whether the shared objects are to say what is wanted, and not what they said before.
        """

    def pins(self, node: Node, forward: bool) -> dict[str, str]:
        """Labels that keep the operator off a node which is left with another value than the shared one."""
        return {}


def waiting(node: Node, evidence: str) -> Obstacle:
    return Obstacle(node.name, "operand-not-ready", evidence)
