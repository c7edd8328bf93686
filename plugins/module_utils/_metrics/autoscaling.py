"""Converging the adapter and the HPAs. A workload itself is never written, so its replica count is never reset."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._base.data import dig
from .._base.options import typed
from .._base.task import Error, Params, Result, Supply, Task
from .._base.text import listing
from .._install import releases
from .._install.cluster import Cluster
from .._install.component import Component, Download, always
from .._install.installer import Installer
from .._install.provider import Request
from .._install.site import Site
from .._inventory.occupancy import wants_gpus
from .._kube import kinds
from .._kube.client import Client
from .._kube.converge import annotations_of, converge, is_ours, remove, surplus
from .._kube.kinds import title
from .._kube.obstacles import no_obstacles
from . import adapter, chain, monitoring
from .addons import ADAPTER
from .workloads import Scaling, Workload

OWNER = "gpu-autoscale"


@dataclass(frozen=True)
class Settings:
    site: Site
    adapter: Request
    workloads: dict[Workload, Scaling]
    workloads_given: bool
    monitoring: str | None
    window: int
    prometheus_url: str | None


def parse(params: Params) -> Settings:
    workloads: dict[Workload, Scaling] = {}
    for options in params["workloads"] or ():
        workload, target = Workload.from_params(options), options["target"].strip().removesuffix("%")
        number = re.fullmatch(r"(\d+(\.\d+)?)(m|[kMGT]|[KMGT]i)?", target)
        if workload in workloads:
            raise Error(f"gpu_autoscale_workloads has {workload} twice.")
        if (
            not number
            or not float(number[1])
            or (options["metric"] == "gpu_utilization" and not 1 <= float(number[1]) <= 100)
        ):
            raise Error(
                f"The target of {workload} is {target}. Write a percentage from 1 to 100, watts, "
                f"or a size such as 40Gi."
            )
        # A GPU's load cannot wake a workload that has no pods.
        if not 1 <= options["min_replicas"] <= options["max_replicas"]:
            raise Error(f"The min_replicas of {workload} must be at least 1, and at most its max_replicas.")
        workloads[workload] = typed(Scaling, options, target=target)
    if not 2 <= params["window"] <= 3600:
        raise Error("gpu_autoscale_window must be from 2 to 3600 seconds.")
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/\S*)?", params["prometheus_url"] or "http://x"):
        raise Error("gpu_autoscale_prometheus_url must be like http://prometheus.monitoring.svc:9090.")
    return typed(
        Settings,
        params,
        site=Site.from_params(params),
        adapter=Request.from_params(params, ADAPTER, "gpu_autoscale"),
        workloads=workloads,
        workloads_given=params["workloads"] is not None,
    )


def _remove(cluster: Cluster, task: Task) -> None:
    remove(cluster.client, task, surplus(cluster.client, OWNER, [kinds.HPA]))
    if releases.find(cluster.client, ADAPTER.name):
        task.disrupts("remove the metrics adapter", Supply.METRICS_API)


def _switch_off(installer: Installer, settings: Settings) -> None:
    client, task = installer.client, installer.task
    autoscalers, installed = surplus(client, OWNER, [kinds.HPA]), installer.provider(ADAPTER).find(ADAPTER)
    if not autoscalers and not (installed and installed.ours):
        return
    if not settings.workloads_given:
        what = [*map(title, autoscalers), "the metrics adapter"] if installed else list(map(title, autoscalers))
        keep = list(map(adapter.as_variable, autoscalers)) or "<its last value>"
        task.omits("gpu_autoscale_workloads", listing(what), keep, [])
    _remove(installer.cluster, task)
    installer.remove(ADAPTER)
    remove(client, task, surplus(client, ADAPTER.name, ADAPTER.objects))


def _converge(cluster: Cluster, task: Task, settings: Settings) -> Result:
    client, installer = cluster.client, Installer(cluster, task, settings.site)
    if not settings.workloads:
        _switch_off(installer, settings)
        return {"rules": []}
    task.proves = True
    for workload in settings.workloads:
        _require_scalable(client, workload)
    rules = [
        adapter.rule(metric, settings.window)
        for metric in sorted({item.metric for item in settings.workloads.values()})
    ]
    service = client.get(kinds.API_SERVICE, adapter.API_SERVICE)
    if service and annotations_of(service).get("meta.helm.sh/release-name") != ADAPTER.release:
        server = "/".join(dig(service, "spec", "service", key, default="") for key in ("namespace", "name"))
        task.warn(
            f"{server} serves the custom metrics API, so it is left alone. It needs these rules: {json.dumps(rules)}"
        )
    else:
        _install_adapter(installer, settings)
    converge(client, task, OWNER, [adapter.autoscaler(*item) for item in settings.workloads.items()], prune=[kinds.HPA])
    return {"rules": rules}


def _wait(cluster: Cluster, task: Task, settings: Settings, _result: Result) -> Result:
    if not settings.workloads:
        return {}
    question = chain.Question(settings.monitoring, list(settings.workloads), recorded=True)
    return chain.prove(cluster.client, task, question, chain.patience(task, settings.site.timeout))


def _require_scalable(client: Client, workload: Workload) -> None:
    if not wants_gpus(workload.read(client)["spec"]["template"]["spec"]):
        raise Error(f"{workload} requests no GPU, so it has no GPU metrics to scale on.")
    for kind in (kinds.SCALED_OBJECT, kinds.HPA):
        for other in client.items(kind, workload.namespace):
            if workload.is_target_of(other) and not is_ours(other):
                raise Error(f"{workload} already has {title(other)}, and two autoscalers would fight. Remove one.")


def _install_adapter(installer: Installer, settings: Settings) -> None:
    client = installer.client
    found = monitoring.find(client, settings.monitoring)
    url = settings.prometheus_url or (found.url(client) if found else None)
    if not url and not found and installer.task.check:
        url = "http://prometheus"  # The monitoring may be one that this run would install.
    if not url:
        raise Error(
            "Autoscaling needs a Prometheus to ask. Set gpu_metrics_install: true, or gpu_autoscale_prometheus_url."
        )
    namespace = installer.target(ADAPTER, settings.adapter).namespace
    access = [adapter.openshift_access(ADAPTER.release, namespace)] if installer.openshift else []
    installer.ensure(ADAPTER, settings.adapter, adapter.values(url, settings.window, installer.openshift), first=access)


def _downloads(settings: Settings, _vendors: Sequence[str]) -> Iterator[Download]:
    if settings.workloads:
        yield Download.of(ADAPTER, settings.adapter, {})


COMPONENT = Component(
    role="gpu_autoscale",
    parse=parse,
    addons=(ADAPTER,),
    is_needed=always,
    converge=_converge,
    wait=_wait,
    obstacles=no_obstacles,
    vendor=None,
    essential=False,
    remove=_remove,
    downloads=_downloads,
)
