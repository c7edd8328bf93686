"""Converging the scrapes and rules."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.task import Error, Json, Task
from .._install.components import PROMETHEUS_STACK
from .._install.installer import Installer
from .._install.provider import Request
from .._install.site import Site
from .._kube import kinds
from .._kube.client import Client
from .._kube.converge import converge, labels_of, remove, surplus
from . import chain, exporters, monitoring, objects

OWNER = "gpu-metrics"
KINDS = (kinds.SERVICE_MONITOR, kinds.PROMETHEUS_RULE, kinds.VM_SERVICE_SCRAPE, kinds.VM_RULE)


@dataclass(frozen=True)
class Settings:
    site: Site
    stack: Request
    params: Json


def parse(params: Json) -> Settings:
    if not 1 <= params["interval"] <= 120:
        raise Error("gpu_metrics_interval must be from 1 to 120 seconds.")
    return Settings(Site.from_params(params), Request.from_params(params, PROMETHEUS_STACK, "gpu_metrics"), params)


def apply(client: Client, task: Task, settings: Settings) -> Json:
    params, installer = settings.params, Installer(client, task, settings.site)
    if not params["enabled"]:
        remove(client, task, surplus(client, OWNER, KINDS))
        return {"monitoring": None}
    found = monitoring.find(client, params["monitoring"])
    if params["install"] and not installer.openshift:
        installed = installer.find(PROMETHEUS_STACK)
        if not found or (installed and installed.ours):
            installer.ensure(PROMETHEUS_STACK, settings.stack, {})
            found = monitoring.find(client, params["monitoring"])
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
        for item in objects.build(found, source, namespaces, params["interval"], params["alerts"])
    ]
    converge(client, task, OWNER, wanted, prune=KINDS)
    if not params["wait"] or task.check or not found.server:
        return {"monitoring": found.name}
    question = chain.Question(params["monitoring"], workloads=[], recorded=bool(found.rules))
    return {
        "monitoring": found.name,
        **chain.prove(client, task, question, chain.patience(task, settings.site.timeout)),
    }
