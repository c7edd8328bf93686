"""Where a patrol keeps its history and gives its signals, on Kubernetes and on Slurm."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from .._base.files import write_atomically
from .._base.task import Error, Task
from .._inventory.nodes import Node
from .._kube import kinds
from .._kube.client import ApiError, Client
from .._kube.converge import converge, labels_of, remove, surplus
from .._metrics import monitoring
from .._probe.launch.kubernetes.launcher import KubernetesLauncher
from . import conditions, dashboard, series
from .history import Record
from .settings import Settings
from .stores import HISTORY_OWNER, ConfigMaps, Folder, Store

OWNER = "gpu-patrol"
_KINDS = (kinds.PROMETHEUS_RULE, kinds.VM_RULE, kinds.CONFIG_MAP)


class Site(Protocol):
    @property
    def store(self) -> Store: ...

    def signal(self, records: Mapping[str, Record], held: Sequence[str], now: int) -> None: ...


class KubernetesSite:
    def __init__(
        self, client: Client, launcher: KubernetesLauncher, task: Task, settings: Settings, limit: int, namespace: str
    ) -> None:
        self._client, self._launcher, self._task, self._settings = client, launcher, task, settings
        self._limit, self._namespace = limit, namespace
        self.store = ConfigMaps(client, task, namespace)

    def signal(self, records: Mapping[str, Record], held: Sequence[str], now: int) -> None:
        wanted = conditions.wanted(records, held, self._limit, now, self._settings.max_age)
        conditions.publish(self._client, self._task, self._launcher.nodes, records, wanted)
        try:
            self._tell_prometheus(records, now)
        except ApiError as error:
            if error.status != 403:
                raise
            self._task.warn(f"The patrol's series and alerts are not up to date. {error}")

    def _tell_prometheus(self, records: Mapping[str, Record], now: int) -> None:
        client, settings = self._client, self._settings
        found = monitoring.find(client, settings.monitoring)
        if not found or not found.rules:
            self._task.progress("No monitoring that takes rules was found, so the patrol raises no alerts.")
            return
        namespaces = {
            item["metadata"]["name"]: labels_of(item) for item in client.items(kinds.NAMESPACE, metadata_only=True)
        }
        place = found.rules.place([self._namespace, found.rules.home], namespaces)
        if not place:
            raise Error(f"{found.name} would take up no rules. Widen its selectors, or set gpuready_monitoring.")
        samples = list(series.samples(records, now, settings.max_age, series.MOST_NODES_IN_RULES))
        spec = {"groups": series.rule_groups(samples, settings.max_silence)}
        rules = found.rules.kind.new("gpuready-patrol", place[0], metadata={"labels": place[1]}, spec=spec)
        # The sidecar of kube-prometheus-stack's Grafana takes up ConfigMaps with this label, in any namespace.
        metadata = {"labels": {"grafana_dashboard": "1"}}
        board = kinds.CONFIG_MAP.new(
            "gpuready-dashboard", self._namespace, metadata=metadata, data={"gpuready.json": dashboard.as_text()}
        )
        converge(client, self._task, OWNER, [rules, board])


def remove_all(client: Client, task: Task, nodes: Sequence[Node]) -> None:
    conditions.remove(client, task, nodes)
    remove(client, task, [*surplus(client, OWNER, _KINDS), *surplus(client, HISTORY_OWNER, [kinds.CONFIG_MAP])])


class SlurmSite:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, Path(settings.dir).expanduser()
        self.store = Folder(self._folder)

    def signal(self, records: Mapping[str, Record], held: Sequence[str], now: int) -> None:
        settings = self._settings
        path = Path(settings.textfile).expanduser() if settings.textfile else self._folder / "gpu_patrol.prom"
        write_atomically(path, series.text_file(list(series.samples(records, now, settings.max_age))))
        groups = [{"name": "gpuready-patrol", "rules": series.alerts(settings.max_silence)}]
        write_atomically(self._folder / "alerts.yml", json.dumps({"groups": groups}, indent=1) + "\n")
        write_atomically(self._folder / "dashboard.json", dashboard.as_text())
