"""The steps of a node that is out of service. Each can be repeated, so a run may be killed anywhere."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._base.task import Change, Error
from .._base.text import listing
from .._install import rollouts
from .._inventory.nodes import read_nodes
from .._kube.client import ApiError
from .._kube.obstacles import Obstacle, settle
from .._kube.watch import Watcher
from .._probe.launch.settings import Settings as ProbeSettings
from .._site.readiness import check_for
from . import gate
from .entries import Entry, Step, in_words
from .gate import Reading
from .levers.base import Context, Lever
from .members import Member, with_partners

# Anything short of a proven fault must show this often.
_TRIES = 2


class Steps:
    def __init__(self, context: Context, record: rollouts.Record, probe: ProbeSettings) -> None:
        self._context, self._record, self._probe = context, record, probe
        self._entries, self._task = context.entries, context.task
        # Within this run: partners that failed, each node's failed tries at its step, and its partners in them.
        self.distrusted: set[str] = set()
        self.skipped: set[str] = set()
        self._tries: Counter[tuple[str, str]] = Counter()
        self._tried: dict[str, set[str]] = defaultdict(set)

    def _to(self, item: Member, step: Step, remark: str, **fields: object) -> None:
        self._entries.save(item.node, replace(self._entries[item.name], step=step, **fields))  # type: ignore[arg-type]
        self._tried.pop(item.name, None)
        self._task.progress(f"{item.name}: {remark}")

    def _new_entry(self, item: Member, step: Step) -> Entry:
        others = sorted(item.node.cordoned_by - {rollouts.MANAGER}) if item.node.cordoned else []
        broken = bool(item.entry and item.entry.broken and item.node.cordoned)
        return Entry(self._record.number, step, item.goal, item.previous, int(time.time()), others, broken)

    def take_out(self, item: Member, back: bool) -> None:
        entry = self._new_entry(item, "restoring" if back else "draining")
        if back and item.entry:
            entry = replace(entry, goal=item.entry.goal, before=item.entry.before, after=item.entry.after)
        self._entries.save(item.node, entry)
        self._task.progress(f"{item.name}: cordoned")

    def leave_out(self, item: Member, why: str) -> None:
        self.skipped.add(item.name)
        self._entries.save(item.node, replace(self._new_entry(item, "skipped"), why=why))

    def give_back_untouched(self, item: Member) -> None:
        if self._entries[item.name].broken:
            self._to(item, "failed", "stays cordoned")
        else:
            self._entries.forget(item.node)

    def turn_to(self, item: Member, step: Step) -> None:
        """The variables have changed since the node was cordoned, or the rollout has stopped."""
        if step == "restoring":
            self._to(item, step, "being put back")
        else:
            self._to(item, step, "going on with other variables", goal=item.goal, previous=item.previous)

    def change(self, batch: Sequence[Member], back: bool) -> None:
        """Only now do the shared objects name the new values. A node that joins or reboots at another time is held."""
        shared, values = self._context.shared, {}
        for item in batch:
            entry = self._entries[item.name]
            own = entry.previous if back else entry.goal
            values[item.name] = {lever: own[lever.title] for lever in item.levers if lever.title in own}
        fields = {
            field: setting
            for item in batch
            for lever, value in values[item.name].items()
            for field, setting in lever.naming(item.node, value).items()
        }
        try:
            shared.set(fields)
            trouble = self._until_usable(batch, values)
        finally:
            shared.restore()
        for item in batch:
            entry, why = self._entries[item.name], trouble.get(item.name)
            old, new = (entry.goal, entry.previous) if back else (entry.previous, entry.goal)
            self._task.record(Change("roll", f"Node {item.name}", dict(old), dict(new)))
            if not why:
                self._to(item, "reproving" if back else "proving", f"usable with {listing(in_words(new))}")
            elif back:
                self._fail(item, why)
            else:
                self._stop(item, Reading("faulty", {}, why))

    def _until_usable(self, batch: Sequence[Member], values: dict[str, dict[Lever, str]]) -> dict[str, str]:
        """Return what is wrong with each node that does not get there."""
        arrived: set[str] = set()
        vendors = {vendor.name for item in batch for vendor in item.node.vendors}

        def check(watcher: Watcher) -> Iterator[Obstacle]:
            for lever in {lever for item in batch for lever in item.levers}:
                lever.refresh()
            for node in (node for node in read_nodes(watcher) if node.name in values):
                if not node.cordoned:
                    self._entries.cordon_again(node)
                steps = (lever.advance(node, value) for lever, value in values[node.name].items())
                obstacle = next(filter(None, steps), None)
                if not node.ready:
                    obstacle = Obstacle(node.name, "operand-not-ready", f"{node.name} is NotReady.")
                if obstacle:
                    arrived.discard(node.name)
                    yield obstacle
                else:
                    arrived.add(node.name)
            # Until then a node lacks its GPUs by right.
            for obstacle in check_for(vendors)(watcher) if arrived else ():
                if obstacle.node in arrived or not (obstacle.node or obstacle.behind_nodes):
                    yield obstacle

        try:
            findings = settle(self._context.watcher, self._task, check, self._context.timeout, after_change=True)
        except ApiError:
            raise
        except Error as error:
            return dict.fromkeys(values, " ".join(str(error).split()))
        return {node: f"{item.cause}: {item.evidence}" for item in findings for node in item.nodes}

    def probe(self, batch: Sequence[Member], members: Sequence[Member]) -> bool:
        """Return whether that has told anything. A node without GPUs is proven by being usable."""
        with_gpus = [item for item in batch if item.node.vendors]
        ready, partners = with_partners(with_gpus, members, self.distrusted, self._tried)
        readings = {item.name: Reading("healthy", {}, "") for item in batch if not item.node.vendors}
        if ready:
            own, others = [item.name for item in ready], {name for names in partners.values() for name in names}
            self._task.progress(f"Probing {listing(own)}{f' beside {listing(sorted(others))}' * bool(others)}")
            alone = [name for name in own if not partners[name]]
            scans = [item.node.scan for item in members if item.node.scan]
            relaid = any(not lever.keeps_speed for item in ready for lever in item.levers)
            readings.update(gate.probe(self._probe, self._task, [*own, *sorted(others)], alone, scans, relaid))
            self.distrusted.update(name for name in others if readings[name].state == "faulty")
        # A partner that was held back from the batch is judged at its own turn.
        judged = [item for item in batch if item.name in partners or not item.node.vendors]
        for item in judged:
            self._judge(item, readings, partners.get(item.name, []))
        return any(readings[item.name].state != "deferred" for item in judged)

    def _judge(self, item: Member, readings: dict[str, Reading], partners: list[str]) -> None:
        entry, reading = self._entries[item.name], readings[item.name]
        comparable = entry.step == "proving" and all(lever.keeps_speed for lever in item.levers)
        fallen = gate.slower(entry.before, reading.figures, self._probe.policy.backend) if comparable else ""
        if reading.state == "healthy" and fallen:
            reading = Reading("suspect", reading.figures, f"{fallen}.")
        if reading.state == "healthy":
            self._passed(item, entry, reading, partners)
            return
        self._tried[item.name].update(partners)
        if reading.state == "deferred":
            return
        self._tries[item.name, entry.step] += 1
        if reading.state != "faulty" and self._tries[item.name, entry.step] < _TRIES:
            self._task.progress(f"{item.name}: to be probed again. {reading.why}")
        elif entry.step == "proving":
            self._stop(item, reading)
        elif entry.step == "reproving":
            self._fail(item, reading.why)
        elif all(readings[name].state == "untested" for name in (item.name, *partners)) and partners:
            self._record.stopping = self._record.stopping or f"The probe cannot do its work. {reading.why}"
            rollouts.write(self._context.client, self._record)
        else:
            self.skipped.add(item.name)
            why = f"Before any change it was {reading.state}. {reading.why}".strip()
            self._to(item, "skipped", f"skipped. {why}", before=reading.figures, why=why)

    def _passed(self, item: Member, entry: Entry, reading: Reading, partners: list[str]) -> None:
        if entry.step == "draining":
            self._to(item, "changing", "passed, and is being changed", before=reading.figures, partners=partners)
        elif entry.step == "proving":
            self._to(item, "done", "passed, and is given back", after=reading.figures, broken=False)
        else:
            self._to(item, "rolled-back", "passed as it was, and is given back", restored=reading.figures, broken=False)

    def _fail(self, item: Member, why: str) -> None:
        self.skipped.add(item.name)
        why = f"{self._entries[item.name].why} It could not be restored, and stays cordoned. {why}".strip()
        self._to(item, "failed", why, why=why, broken=True)

    def _stop(self, item: Member, reading: Reading) -> None:
        """The record comes first, so that no other node is changed after a kill."""
        record, changes = self._record, self._entries[item.name].changes
        if not record.stopping:
            record.stopping, record.stopping_for = f"{listing(changes)} failed on {item.name}: {reading.why}", changes
        record.refused.update(dict.fromkeys(changes, f"{item.name}: {reading.why}"[:500]))
        rollouts.write(self._context.client, record)
        self._to(
            item, "restoring", f"failed, and is being put back. {reading.why}", after=reading.figures, why=reading.why
        )
