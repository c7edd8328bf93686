"""Converging the adapter and the HPAs. A workload itself is never written, so its replica count is never reset."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._base.data import dig
from .._base.task import Error, Json, Task
from .._install.components import ADAPTER
from .._install.installer import Installer
from .._install.provider import Request
from .._install.site import Site
from .._inventory.occupancy import wants_gpus
from .._kube import kinds
from .._kube.client import Client
from .._kube.converge import annotations_of, converge, is_ours, remove, surplus
from .._kube.kinds import title
from . import adapter, chain, monitoring
from .workloads import Workload

OWNER = "gpu-autoscale"


@dataclass(frozen=True)
class Settings:
    site: Site
    adapter: Request
    workloads: dict[Workload, Json]
    params: Json


def parse(params: Json) -> Settings:
    workloads: dict[Workload, Json] = {}
    for options in params["workloads"]:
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
        workloads[workload] = {**options, "target": target}
    if not 2 <= params["window"] <= 3600:
        raise Error("gpu_autoscale_window must be from 2 to 3600 seconds.")
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/\S*)?", params["prometheus_url"] or "http://x"):
        raise Error("gpu_autoscale_prometheus_url must be like http://prometheus.monitoring.svc:9090.")
    return Settings(Site.from_params(params), Request.from_params(params, ADAPTER, "gpu_autoscale"), workloads, params)


def apply(client: Client, task: Task, settings: Settings) -> Json:
    params, installer = settings.params, Installer(client, task, settings.site)
    installed = installer.find(ADAPTER)
    if not settings.workloads:
        remove(client, task, surplus(client, OWNER, [kinds.HPA]))
        if installed and installed.ours:
            installer.provider(ADAPTER).remove(ADAPTER)
        remove(client, task, surplus(client, ADAPTER.name, [kinds.CLUSTER_ROLE_BINDING]))
        return {"rules": []}
    for workload in settings.workloads:
        _require_scalable(client, workload)
    rules = [
        adapter.rule(metric, params["window"])
        for metric in sorted({item["metric"] for item in settings.workloads.values()})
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
    if not params["wait"] or task.check:
        return {"rules": rules}
    question = chain.Question(params["monitoring"], list(settings.workloads), recorded=True)
    return {"rules": rules, **chain.prove(client, task, question, chain.patience(task, settings.site.timeout))}


def _require_scalable(client: Client, workload: Workload) -> None:
    if not wants_gpus(workload.read(client)["spec"]["template"]["spec"]):
        raise Error(f"{workload} requests no GPU, so it has no GPU metrics to scale on.")
    for kind in (kinds.SCALED_OBJECT, kinds.HPA):
        for other in client.items(kind, workload.namespace):
            if workload.is_target_of(other) and not is_ours(other):
                raise Error(f"{workload} already has {title(other)}, and two autoscalers would fight. Remove one.")


def _install_adapter(installer: Installer, settings: Settings) -> None:
    client, params = installer.client, settings.params
    found = monitoring.find(client, params["monitoring"])
    # With --check, the monitoring may be one that this run would install.
    url = (
        params["prometheus_url"]
        or (found and found.url(client))
        or (installer.task.check and not found and "http://prometheus")
    )
    if not url:
        raise Error(
            "Autoscaling needs a Prometheus to ask. Set gpu_metrics_install: true, or gpu_autoscale_prometheus_url."
        )
    namespace = installer.target(ADAPTER, settings.adapter).namespace
    access = [adapter.openshift_access(ADAPTER.release, namespace)] if installer.openshift else []
    installer.ensure(
        ADAPTER, settings.adapter, adapter.values(url, params["window"], installer.openshift), first=access
    )
