"""One run of a rollout: look at every node, take the next step, and in the end lift the holds."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from .._base.task import Change, Error, Params, Result, Task
from .._base.text import listing
from .._install import rollouts
from .._install.cluster import Cluster, open_cluster
from .._inventory.nodes import read_nodes
from .._kube import node_labels
from .._kube.lease import exclusively
from .._probe.launch.settings import Settings as ProbeSettings
from . import jobs, result
from .entries import Entries, in_words
from .levers.base import Context, Lever
from .levers.finding import levers_of
from .members import Member, member, next_nodes, spare_partner, to_probe
from .settings import Settings
from .shared import Fields, Shared
from .site import Site
from .steps import Steps

# A killed run's lease is stale by then.
_LEASE_SECONDS = 15
_PROGRESS_SECONDS = 60


def run(
    settings: Settings,
    probe: ProbeSettings,
    roles: Mapping[str, Params],
    vendors: Sequence[str],
    allow_disruption: bool,
    task: Task,
) -> Result:
    with open_cluster(probe.kubernetes.access) as cluster:
        site = Site(cluster.client, roles, vendors, allow_disruption)
        if task.check:
            return {"plan": Run(cluster, site, settings, probe, task).plan()}
        with exclusively(cluster.client, task, "rollout", rollouts.NAMESPACE, _LEASE_SECONDS):
            return {"rollout": Run(cluster, site, settings, probe, task).perform()}


class Run:
    def __init__(self, cluster: Cluster, site: Site, settings: Settings, probe: ProbeSettings, task: Task) -> None:
        client = self._client = cluster.client
        self._site, self._settings, self._task, self._watcher = site, settings, task, cluster.watcher
        self._record = rollouts.read(client)
        self._shared, self._entries = Shared(client, self._record), Entries(client, cluster.nodes)
        context = Context(client, cluster.watcher, self._shared, self._entries, task, site.timeout)
        self._levers = list(levers_of(context, site.rehearse(cluster, task)))
        self._steps = Steps(context, self._record, probe)
        self._said = "", 0.0

    def _look(self) -> list[Member]:
        self._watcher.wait(0)
        for lever in self._levers:
            lever.refresh()
        pods, members = jobs.by_node(self._watcher), []
        for node in read_nodes(self._watcher):
            entry = self._entries.get(node.name)
            if entry and entry.rollout != self._record.number and not entry.broken:
                entry = None
            members.append(member(node, entry, self._levers, self._record, pods[node.name]))
        return members

    @staticmethod
    def _excuse(item: Member) -> str | None:
        excuses = (lever.excuse(item.node) for lever in item.levers)
        return next(filter(None, excuses), None) if item.node.ready else "It is NotReady."

    def _waiting(self, members: Sequence[Member]) -> list[Member]:
        return [item for item in members if item.needs_a_turn and item.name not in self._steps.skipped]

    def plan(self) -> list[str]:
        members = self._look()
        waiting = [item for item in self._waiting(members) if not self._excuse(item)]
        for item in (*(item for item in members if item.in_flight), *waiting):
            self._task.record(Change("roll", f"Node {item.name}", dict(item.previous), dict(item.goal)))
        skipped = [f"Skipped: {item.name}. {why}" for item in self._waiting(members) if (why := self._excuse(item))]
        return [*result.plan(members, waiting, self._settings.wave), *skipped] or ["There is nothing to roll."]

    def perform(self) -> result.Rollout:
        name, why = self._client.connection.cluster_name, ""
        try:
            if self._record.stopping:
                stopped_for, why = set(self._record.stopping_for), self._roll()
                wanted = {change for item in self._look() for change in in_words(item.goal)}
                why = why if stopped_for and stopped_for <= wanted else ""
            if not why and (self._record.open or self._waiting(self._look())):
                why = self._roll()
            elif not why and self._site.has_changes:
                self._task.warn("No node has anything to roll. site.yml makes these variables' other changes.")
        except Error as error:
            raise Error(str(error), rollout=result.build(name, self._look(), str(error))) from None
        return result.build(name, self._look(), why)

    def _roll(self) -> str:
        """Return why it has stopped, if it has."""
        record = self._record
        if not record.open:
            members = self._look()
            self._holds(members)  # What cannot be held is refused before anything is written.
            retrying = record.finished and all(item.step == "skipped" for item in self._waiting(members))
            record.number += record.finished and not retrying
            record.open, record.finished = True, False
            rollouts.write(self._client, record)
        # A run that was killed in mid-change has left a new value in the shared objects.
        self._shared.restore()
        while True:
            started, members = time.monotonic(), self._look()
            if self._turn_around(members) or self._take_out(members):
                continue
            out = [item for item in members if item.in_flight]
            if not out:
                return self._close(members)
            if not self._step(out, members):
                self._wait(out, time.monotonic() - started)

    def _turn_around(self, members: Sequence[Member]) -> bool:
        """Bring the nodes that are out in line with a stop, other variables, or their own failure."""
        turned = False
        for item in members:
            if not (item.entry and item.in_flight) or item.step in ("restoring", "reproving"):
                continue
            back = bool(self._record.stopping) or item.goes_back
            unneeded = back and (item.arrived if item.goes_back else self._is_untouched(item))
            # The jobs of a node that has gone down never end, and it would keep its place in the wave.
            if item.step == "draining" and (unneeded or not item.node.ready):
                self._steps.give_back_untouched(item)
            elif back:
                self._steps.turn_to(item, "restoring")
            elif item.goal != item.entry.goal:
                self._steps.turn_to(item, "draining" if item.step == "draining" else "changing")
            else:
                continue
            turned = True
        return turned

    @staticmethod
    def _is_untouched(item: Member) -> bool:
        return all(lever.running(item.node) == item.previous[lever.title] for lever in item.levers)

    def _take_out(self, members: Sequence[Member]) -> bool:
        waiting, wave = [item for item in self._waiting(members) if not self._excuse(item)], self._settings.wave
        room = max(wave - sum(item.in_flight for item in members), 0)
        if self._record.stopping:
            # These joined or rebooted while the bad value was in the shared objects.
            chosen = [item for item in waiting if item.arrived and not item.entry and not item.goes_back][:room]
        else:
            chosen = (
                next_nodes(members, waiting, wave) or spare_partner(members, waiting, self._steps.distrusted)[:room]
            )
        for item in chosen:
            self._steps.take_out(item, back=bool(self._record.stopping) or item.goes_back)
        return bool(chosen)

    def _step(self, out: Sequence[Member], members: Sequence[Member]) -> bool:
        """Return whether anything was done."""
        idle = [item for item in out if not item.jobs]
        for step in ("restoring", "changing"):
            batch = [
                item for item in idle if item.step == step and not item.jobs_among(jobs.on(self._client, item.name))
            ]
            if batch:
                self._shared.set(self._holds(members), hold=True)
                self._steps.change(batch, back=step == "restoring")
                return True
        due = to_probe(members)
        return any(
            self._steps.probe(batch, members)
            for step in ("reproving", "proving", "draining")
            if (batch := [item for item in due if item.step == step])
        )

    def _holds(self, members: Sequence[Member]) -> Fields:
        nodes = [item.node for item in members]
        return {field: value for lever in self._used(members) for field, value in lever.holds(nodes).items()}

    def _used(self, members: Sequence[Member]) -> list[Lever]:
        titles = {title for item in members for title in (*item.goal, *(item.entry.goal if item.entry else ()))}
        return [lever for lever in self._levers if lever.title in titles]

    def _wait(self, out: Sequence[Member], spent: float) -> None:
        reasons = []
        for item in out:
            late = self._settings.deadline and time.time() - self._entries[item.name].since >= self._settings.deadline
            refusals = [jobs.evict(self._client, pod) for pod in item.jobs if late and not pod.stays]
            awaited = listing([pod.name for pod in item.jobs], 3) or "an idle partner"
            reasons.append(f"{item.name} waits for {awaited}. {next(filter(None, refusals), '')}".strip())
        text = " ".join(reasons[:5])
        if text != self._said[0] or time.monotonic() - self._said[1] > _PROGRESS_SECONDS:
            self._said = text, time.monotonic()
            self._task.progress(text)
        # On a large cluster one look takes a while.
        time.sleep(min(max(1, 4 * spent), 30))

    def _close(self, members: Sequence[Member]) -> str:
        record, why = self._record, self._record.stopping
        for item in () if why else self._waiting(members):
            self._steps.leave_out(item, self._excuse(item) or "")
        members = self._look()
        nodes, levers = [item.node for item in members], self._used(members)
        why = why or _why_not_forward(members)
        behind = [item.name for item in members if item.goal and not item.arrived]
        for lever in levers:
            lever.conclude(nodes, forward=not why)
        pins = (
            node_labels.plan(
                node.name,
                node.labels,
                node.annotations,
                rollouts.PINS,
                {key: value for lever in self._levers for key, value in lever.pins(node, not why).items()},
            )
            for node in nodes
        )
        node_labels.relabel(self._client, Task(), list(filter(None, pins)))
        self._shared.restore(with_holds=True)
        if not why:
            self._site.converge(self._task, {lever.role for lever in levers}, behind)
            for change in {
                change for item in members if item.entry and item.step == "done" for change in item.entry.changes
            }:
                record.refused.pop(change, None)
        record.open, record.finished, record.stopping, record.stopping_for, record.originals = (
            False,
            not why,
            "",
            [],
            [],
        )
        rollouts.write(self._client, record)
        return why


def _why_not_forward(members: Sequence[Member]) -> str:
    """The shared objects get a new value only if some node has passed with it."""

    def changes(item: Member) -> list[str]:
        return in_words({title: value for title, value in item.goal.items() if value != item.previous[title]})

    asked = {change for item in members for change in changes(item)}
    proven = {change for item in members if item.is_proven for change in changes(item)}
    return f"No node could be proven with {listing(sorted(asked - proven))}." if asked - proven else ""
