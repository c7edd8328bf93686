"""NVIDIA's MIG layouts, which are a label on each node."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.data import dig
from ..._base.task import Json
from ..._install import rollouts
from ..._inventory.cards import NVIDIA
from ..._inventory.nodes import Node
from ..._kube.kinds import NODE
from ..._kube.obstacles import Obstacle
from ..._nvidia.objects import LABEL_RECORD, MIG_LABEL, MIG_STATE, WHOLE, mig_strategy
from ..._nvidia.readiness import partitioning
from ..._nvidia.settings import Settings
from ..shared import Fields
from .base import Context, Lever, waiting


class Mig(Lever):
    title, role, keeps_speed = rollouts.MIG_PROFILE, "nvidia_gpu", False

    def __init__(self, context: Context, policy: Json, settings: Settings) -> None:
        self._context, self._policy, self._settings = context, policy, settings

    def wanted(self, node: Node) -> str | None:
        profile = next((pool.mig_profile for pool in self._settings.pools if pool.selects(node.labels)), None)
        return profile or (WHOLE if MIG_LABEL in node.annotations.get(LABEL_RECORD, "") else None)

    def running(self, node: Node) -> str | None:
        return node.labels.get(MIG_LABEL, WHOLE) if node.has(NVIDIA) else None

    def reboot(self, node: Node) -> str | None:
        if {"name": "WITH_REBOOT", "value": "true"} in dig(self._policy, "spec", "migManager", "env", default=[]):
            return "The MIG manager reboots a node where MIG is switched on or off, since it has WITH_REBOOT."
        return None

    def holds(self, nodes: Sequence[Node]) -> Fields:
        """Under `single` a node with unlike devices offers none. The way back to it must wait for the last node."""
        field = self._context.shared.field(self._policy, "spec", "mig", "strategy")
        return {field: "mixed"} if mig_strategy(self._settings) == "mixed" else {}

    def advance(self, node: Node, value: str) -> Obstacle | None:
        if self.running(node) != value:
            labels = {MIG_LABEL: value, MIG_STATE: None}
            self._context.client.merge(NODE.new(node.name), {"metadata": {"labels": labels}})
        elif MIG_STATE in node.labels or node.labels.get("nvidia.com/mig.capable") == "false":
            return partitioning(node)
        return waiting(node, f"{node.name} has not taken up {self.title} {value}.")

    def conclude(self, nodes: Sequence[Node], forward: bool) -> None:
        moved = (self._context.entries.get(node.name) for node in nodes)
        in_use = any(entry and entry.step == "done" and self.title in entry.goal for entry in moved)
        if forward or in_use:
            self._context.shared.commit(self.holds(nodes))
