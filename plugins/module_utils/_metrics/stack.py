"""Converging the scrapes and rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._base.options import typed
from .._base.task import Error, Json, Params, Result, Supply, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.component import Component, Download, always
from .._install.installer import Installer
from .._install.provider import Request
from .._install.site import Site
from .._kube import kinds
from .._kube.client import Client
from .._kube.converge import converge, labels_of, remove, surplus
from .._kube.kinds import title
from .._kube.obstacles import no_obstacles
from . import chain, exporters, monitoring, objects
from .addons import PROMETHEUS_STACK

OWNER = "gpu-metrics"
KINDS = (kinds.SERVICE_MONITOR, kinds.PROMETHEUS_RULE, kinds.VM_SERVICE_SCRAPE, kinds.VM_RULE)


@dataclass(frozen=True)
class Settings:
    site: Site
    stack: Request
    monitoring: str | None
    enabled: bool
    install: bool
    interval: int
    alerts: bool


def parse(params: Params) -> Settings:
    if not 1 <= params["interval"] <= 120:
        raise Error("gpu_metrics_interval must be from 1 to 120 seconds.")
    stack = Request.from_params(params, PROMETHEUS_STACK, "gpu_metrics")
    return typed(Settings, params, site=Site.from_params(params), stack=stack)


def _remove(cluster: Cluster, task: Task) -> None:
    if ours := surplus(cluster.client, OWNER, KINDS):
        task.disrupts("remove our scrapes and rules", Supply.GPU_SERIES)
        remove(cluster.client, task, ours)


def _converge(cluster: Cluster, task: Task, settings: Settings) -> Result:
    client, installer = cluster.client, Installer(cluster, task, settings.site)
    if not settings.enabled:
        _remove(cluster, task)
        return {"monitoring": None}
    found = monitoring.find(client, settings.monitoring)
    if settings.install and not installer.openshift:
        installed = installer.find(PROMETHEUS_STACK)
        if not found or (installed and installed.ours):
            installer.ensure(PROMETHEUS_STACK, settings.stack, {})
            found = monitoring.find(client, settings.monitoring)
    task.proves = bool(found or task.changes)
    if not found:
        how = "Turn on user-workload monitoring" if installer.openshift else "Set gpu_metrics_install: true"
        if not (task.check and task.changes):
            task.progress(f"No monitoring was found, so the GPUs' metrics are not collected. {how} to collect them.")
        return {"monitoring": None}
    sources = exporters.find(client)
    if not sources:
        task.warn("No GPU exporter was found, so there is nothing to scrape.")
        return {"monitoring": found.name}
    if not found.rules:
        task.warn(f"{found.name} has no VMAlert beside it, so the vendor-neutral series are not recorded.")
    namespaces = {
        item["metadata"]["name"]: labels_of(item) for item in client.items(kinds.NAMESPACE, metadata_only=True)
    }
    wanted = [
        item
        for source in sources
        for item in objects.build(found, source, namespaces, settings.interval, settings.alerts)
    ]
    if not settings.monitoring:
        _note_move(client, task, wanted)
    converge(client, task, OWNER, wanted, prune=KINDS)
    return {"monitoring": found.name}


def _note_move(client: Client, task: Task, wanted: list[Json]) -> None:
    """Without gpuready_monitoring, our scrapes could move from the server that it named to the first one found."""
    names = {item["metadata"]["name"] for item in wanted}
    moved = [
        item for item in surplus(client, OWNER, KINDS, set(map(title, wanted))) if item["metadata"]["name"] in names
    ]
    if moved and len(servers := monitoring.every(client)) > 1:
        places = [server.name.partition(" ")[2] for server in servers]
        task.omits(
            "gpuready_monitoring", listing(map(title, moved)), f"<the one in use of {listing(places)}>", places[0]
        )


def _wait(cluster: Cluster, task: Task, settings: Settings, result: Result) -> Result:
    found = monitoring.find(cluster.client, settings.monitoring) if result["monitoring"] else None
    if not found or not found.server or not exporters.find(cluster.client):
        return {}
    question = chain.Question(settings.monitoring, workloads=[], recorded=bool(found.rules))
    return chain.prove(cluster.client, task, question, chain.patience(task, settings.site.timeout))


def _downloads(settings: Settings, _vendors: Sequence[str]) -> Iterator[Download]:
    if settings.install:
        yield Download.of(PROMETHEUS_STACK, settings.stack, {})


COMPONENT = Component(
    role="gpu_metrics",
    parse=parse,
    addons=(PROMETHEUS_STACK,),
    is_needed=always,
    converge=_converge,
    wait=_wait,
    obstacles=no_obstacles,
    vendor=None,
    essential=False,
    remove=_remove,
    downloads=_downloads,
)
