"""Node Feature Discovery, as a component."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._base.findings import describe
from .._base.task import Params, Result, Task
from .._install.cluster import Cluster
from .._install.component import Component, Download, always
from .._install.installer import Installer
from .._install.provider import Request
from .._install.site import Site
from .._kube.obstacles import settle
from .._kube.watch import Watcher
from . import install, readiness
from .addons import NFD


@dataclass(frozen=True)
class Settings:
    site: Site
    request: Request


def parse(params: Params) -> Settings:
    request = Request.from_params(params, NFD, "nfd")
    install.check_values(request.values)
    return Settings(Site.from_params(params), request)


def _converge(cluster: Cluster, task: Task, settings: Settings) -> Result:
    return {"nfd": install.install(Installer(cluster, task, settings.site), settings.request).as_json()}


def _wait(cluster: Cluster, task: Task, settings: Settings, _result: Result) -> Result:
    with Watcher(cluster.client) as watcher:
        findings = settle(watcher, task, readiness.obstacles, settings.site.timeout)
    if findings:
        task.warn(f"NFD cannot scan every node:\n{describe(finding.as_json() for finding in findings)}")
    return {}


def _downloads(settings: Settings, _vendors: Sequence[str]) -> Iterable[Download]:
    return [Download.of(NFD, settings.request, install.VALUES)]


COMPONENT = Component(
    role="nfd",
    parse=parse,
    addons=(NFD,),
    is_needed=always,
    converge=_converge,
    wait=_wait,
    obstacles=readiness.obstacles,
    vendor=None,
    essential=True,
    remove=lambda cluster, task: None,
    downloads=_downloads,
)
