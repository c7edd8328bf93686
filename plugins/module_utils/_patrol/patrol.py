"""One run of the patrol: choose, probe, record and signal."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from .._base.task import Change, Error, Result, Task
from .._base.text import did_you_mean, listing, natural
from .._kube.client import connect
from .._probe.launch.base import Conclusion, Launcher, NodeSelection
from .._probe.launch.kubernetes.launcher import KubernetesLauncher
from .._probe.launch.settings import Settings as ProbeSettings
from .._probe.launch.slurm.launcher import SlurmLauncher
from .._probe.plan.record import Target
from .._probe.report.schema import Report
from .._probe.runner import ProbeRunner
from . import recording, result, rotation, stores
from .history import History
from .result import Patrol
from .settings import Settings
from .sites import KubernetesSite, Site, SlurmSite

# A job took the node, before the probe started there or after.
_GAVE_WAY = ("agent-lost", "evicted", "unschedulable", "queued")


@contextlib.contextmanager
def _opened(settings: Settings, probe: ProbeSettings, task: Task) -> Iterator[tuple[Launcher, Site]]:
    if probe.launcher == "slurm":
        yield SlurmLauncher(task, probe), SlurmSite(settings)
    elif probe.launcher == "kubernetes":
        with connect(probe.kubernetes.access) as client:
            launcher = KubernetesLauncher(client, task, probe)
            namespace = settings.namespace or probe.kubernetes.namespace or client.connection.default_namespace()
            yield launcher, KubernetesSite(client, launcher, task, settings, probe.quarantine_limit, namespace)
    else:
        raise Error(f"A patrol needs a scheduler, and ddp_probe_launcher is {probe.launcher}. Use kubernetes or slurm.")


def run(settings: Settings, probe: ProbeSettings, task: Task) -> Result:
    probe = replace(probe, yielding=True)
    with _opened(settings, probe, task) as (launcher, site):
        return Run(settings, probe, task, launcher, site).perform(int(time.time()))


class Run:
    def __init__(self, settings: Settings, probe: ProbeSettings, task: Task, launcher: Launcher, site: Site) -> None:
        self._settings, self._probe, self._task, self._launcher, self._site = settings, probe, task, launcher, site
        self._history: History = {}
        self._fleet: dict[str, Target] = {}
        self._everyone: set[str] = set()
        self._deferred: dict[str, str] = {}
        self._reset: list[str] = []

    def perform(self, now: int) -> Result:
        self._history = stores.load(self._site.store, self._site.store.read())
        self._reset = self._names_to_reset()
        self._history = {name: record for name, record in self._history.items() if name not in self._reset}
        if self._task.check:
            selection = NodeSelection()
            self._launcher.select(selection)
            self._narrow(selection)
            return {"skipped": True, "msg": f"Would probe {listing(selection.targets, 50) or 'no node'}."}
        # Finding out now that the history cannot be written spares the nodes a probe.
        with self._site.store.locked():
            pass
        own, given = recording.baseline(self._history, self._probe.policy.backend), self._probe.policy.baseline
        policy = replace(self._probe.policy, baseline=replace(given, gpus=own.gpus) if given else own)
        runner = ProbeRunner(
            replace(self._probe, policy=policy),
            self._task,
            contextlib.nullcontext(self._launcher),
            self._narrow,
        )
        report = runner.run()
        if not self._fleet:
            raise Error(next((item["evidence"] for item in report["problems"]), "There is no GPU node to patrol."))
        return {"patrol": self._record(Conclusion(report, runner.proven), now), "report": report}

    def _names_to_reset(self) -> list[str]:
        known = {name.lower(): name for name in self._history}
        wanted = [name.lower() for name in self._settings.reset]
        if wanted == ["all"] and "all" not in known:
            return list(self._history)
        if unknown := [name for name in wanted if name not in known]:
            raise Error(
                f"gpu_patrol_reset has {listing(unknown)}, of which there is no "
                f"history.{did_you_mean(unknown[0], known)}"
            )
        return [known[name] for name in wanted]

    def _narrow(self, selection: NodeSelection) -> None:
        self._everyone = {*selection.everyone, *(target.name for target in selection.available())}
        self._fleet = {name: target for name, target in selection.targets.items() if name in self._everyone}
        count = self._settings.node_count or rotation.default_count(len(self._fleet))
        chosen, alone = rotation.choose(selection.available(), self._fleet.values(), self._history, count)
        self._deferred = {name: reason for name, reason in selection.skipped.items() if name in self._fleet}
        self._deferred.update({node: item.cause for item in selection.problems for node in item.nodes})
        self._deferred.update(dict.fromkeys(alone, "no idle partner"))
        # A node that has lost a GPU needs no probe to be found faulty. With no GPU anywhere, the patrol cannot work.
        broken = (*selection.findings, *(item for item in selection.problems if item.cause == "no-gpus"))
        selection.keep({*chosen, *(node for item in broken for node in item.nodes)})
        for name in chosen:
            if name in self._history and self._history[name].failed:
                selection.targets[name] = replace(selection.targets[name], marked=True)

    def _record(self, conclusion: Conclusion, now: int) -> Patrol:
        report, night = conclusion.report, recording.Night(conclusion, self._fleet, now)
        with stores.editing(self._site.store) as history:
            for name in self._reset:
                history.pop(name, None)
                self._task.record(Change("reset", f"the history of {name}", {}, {}))
            recording.meet_and_forget(history, self._fleet, self._everyone, now)
            night.record(history)
            records = {name: history[name] for name in sorted(history, key=natural) if name in self._everyone}
            try:
                self._site.signal(records, _held(report), now)
            except Error as error:
                raise Error(
                    f"The patrol is recorded, but not all of its signals were given. {error}", report=report
                ) from None
        deferred = {**self._deferred, **night.missed}
        findings = [*report["findings"], *(finding.as_json() for finding in night.findings)]
        problems = [item for item in report["problems"] if item["cause"] not in _GAVE_WAY]
        return {
            "schema_version": result.SCHEMA_VERSION,
            "cluster": report["cluster"],
            "time": result.timestamp(now),
            "succeeded": not findings and not problems,
            "probed": [name for name in report["nodes"] if name not in night.missed],
            "deferred": sorted(deferred, key=natural),
            "overdue": [name for name, record in records.items() if record.overdue(now, self._settings.max_age)],
            "findings": findings,
            "problems": problems,
            "hints": [*report["hints"], *(hint.as_json() for hint in night.hints)],
            "nodes": result.entries(records, deferred),
        }


def _held(report: Report) -> list[str]:
    return [item["node"] for item in report["quarantine"] if item["action"] in ("cordoned", "drained", "still held")]
