"""What site.yml would do with the same variables: judged before the first node, and written after the last."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._base.task import Error, Params, Supply, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.guard import Rehearsal, judge
from .._kube.client import Client
from .._kube.watch import Watcher
from .._nvidia.losses import RENAMING
from .._site.components import COMPONENTS

ROLES = ("amd_gpu", "nvidia_gpu", "rdma_network")


class Site:
    def __init__(self, client: Client, roles: Mapping[str, Params], vendors: Sequence[str], allowed: bool) -> None:
        """`allowed` is gpuready_allow_disruption, for what is not rolled."""
        self._client, self._vendors, self._allowed = client, vendors, allowed
        self._components = [component for component in COMPONENTS if component.role in ROLES]
        self._settings = {component.role: component.parse(roles[component.role]) for component in self._components}
        self.timeout: float = self._settings[ROLES[0]].site.timeout
        self.has_changes = False

    def rehearse(self, cluster: Cluster, task: Task) -> dict[str, Any]:
        """Return the settings of the roles whose objects are ours to write."""
        rehearsals = {}
        for component in self._components:
            if component.is_needed(cluster, self._settings[component.role], self._vendors):
                rehearsal = rehearsals[component.role] = Rehearsal()
                component.converge(cluster, rehearsal, self._settings[component.role])
                rehearsal.disruptions = [item for item in rehearsal.disruptions if not item.rolls_to]
                for warning in rehearsal.warnings:
                    task.warn(warning)
        judge(cluster, list(rehearsals.values()), self._allowed, rolling=True)
        if at_once := [
            item.what
            for rehearsal in rehearsals.values()
            for item in rehearsal.disruptions
            if item.supply in (Supply.GPUS, Supply.ADAPTERS) and item.what != RENAMING
        ]:
            raise Error(
                f"These variables would {listing(dict.fromkeys(at_once))} in a way that cannot go node by node. A "
                "rollout moves a driver from one named version to another, and changes layouts. Make any other change, "
                "such as an operator's upgrade, with site.yml by itself."
            )
        self.has_changes = any(rehearsal.changes for rehearsal in rehearsals.values())
        return {role: self._settings[role] for role, rehearsal in rehearsals.items() if rehearsal.drives_nodes}

    def converge(self, task: Task, roles: Collection[str], behind: Collection[str]) -> None:
        """The nodes in `behind` keep their labels."""
        with Watcher(self._client) as watcher:
            cluster = Cluster(self._client, watcher)
            self.rehearse(cluster, Task())
            task.leaves_alone = frozenset(behind)
            for component in self._components:
                if component.role in roles:
                    component.converge(cluster, task, self._settings[component.role])
