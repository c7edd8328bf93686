"""Rehearsing a whole site.yml on one look at the cluster: what it would change, and whether the guard allows that."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .._base.task import Error, Params, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.guard import Rehearsal, judge
from .._install.rollouts import PINS
from .._inventory.cards import VENDORS
from .._nfd import component as nfd
from .components import COMPONENTS
from .readiness import check_for, list_not_ready


class Plan(NamedTuple):
    # The roles that have nothing to do.
    idle: list[str]
    # Whether the GPUs are usable already, and no role is about to change that.
    ready: bool
    # Whether they are, and no role has anything to do.
    done: bool
    will_change: bool


def make(
    cluster: Cluster,
    task: Task,
    roles: Mapping[str, Params],
    chosen: Collection[str],
    vendors: Sequence[str],
    allow_disruption: bool,
) -> Plan:
    """`chosen` are the roles that the play's tags let run. `vendors` is empty where they are to be detected."""
    idle, rehearsals = [], {}
    for component in COMPONENTS:
        settings = component.parse(roles[component.role])
        if not component.is_needed(cluster, settings, vendors):
            idle.append(component.role)
        elif component.role in chosen:
            rehearsal = rehearsals[component.role] = Rehearsal()
            try:
                component.converge(cluster, rehearsal, settings)
            except Error:
                if component.essential:
                    raise
                rehearsal.proves = True  # The role meets the error again, at a point where it does not stop the probe.
    judge(cluster, list(rehearsals.values()), allow_disruption)
    _refuse_broken_metrics(rehearsals)
    if pinned := [node.name for node in cluster.nodes if PINS in node.annotations]:
        task.warn(f"A rollout has left {listing(pinned)} with another driver. Only playbooks/rollout.yml moves them.")
    busy = {role for role, rehearsal in rehearsals.items() if rehearsal.changes or rehearsal.proves}
    if nfd.COMPONENT.role in rehearsals and not task.check and any(nfd.COMPONENT.obstacles(cluster.watcher)):
        busy.add(nfd.COMPONENT.role)
    for role, rehearsal in rehearsals.items():
        if role not in busy:
            idle.append(role)
            rehearsal.repeat_to(task)
    if task.check:
        _say_what_is_unknown(cluster, task, idle)

    changing = any(component.essential and component.role in busy for component in COMPONENTS)
    ready = not (changing or task.check or any(check_for(vendors or VENDORS)(cluster.watcher)))
    if ready:
        list_not_ready(task, cluster.nodes)
    will_change = any(rehearsal.changes for rehearsal in rehearsals.values())
    return Plan(idle, ready, done=ready and not busy, will_change=will_change)


def _refuse_broken_metrics(rehearsals: Mapping[str, Rehearsal]) -> None:
    reasons = [rehearsal.breaks_metrics for rehearsal in rehearsals.values() if rehearsal.breaks_metrics]
    if reasons and "gpu_metrics" in rehearsals and rehearsals["gpu_metrics"].proves:
        raise Error(f"{' '.join(reasons)} Add it, or set gpu_metrics_enabled: false. Nothing was written.")


def _say_what_is_unknown(cluster: Cluster, task: Task, idle: Collection[str]) -> None:
    if not any(node.scan for node in cluster.nodes):
        by_hardware = [
            component
            for component in COMPONENTS
            if component.essential and component.role in idle and component is not nfd.COMPONENT
        ]
        addons = [addon.title for component in by_hardware for addon in component.addons]
        if addons:
            task.warn(
                "NFD has not scanned the nodes yet, so this plan is not whole. For the GPUs and RDMA adapters that "
                f"it then finds, a real run also installs: {listing(addons)}. gpuready_vendors and "
                "rdma_network_mode put them in the plan."
            )
