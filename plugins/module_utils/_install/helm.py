"""The Helm provider."""

from __future__ import annotations

import json
import time
from collections.abc import Callable

from .._base.data import merged
from .._base.task import Change, Error, Json, Task
from .._kube.client import Client
from .._kube.converge import OWNER, gitops_tool, removed_paths
from .._kube.kinds import CRD
from .._kube.lease import exclusively
from .._kube.pods import is_true
from .._kube.watch import Watcher
from . import releases
from .addons import Addon
from .helm_program import Helm, helm_for
from .provider import US, Installed, Wanted
from .site import Site

_WEBHOOK_SECONDS = 120


class HelmProvider:
    def __init__(self, client: Client, task: Task, site: Site) -> None:
        self._client, self._task, self._site = client, task, site

    def find(self, addon: Addon) -> Installed | None:
        release = releases.find(self._client, addon.name)
        if not release:
            return None
        objects = release.objects(self._client)
        tracker = next(filter(None, (gitops_tool(item) for item in objects.values() if item)), None)
        missing = [name for name, item in objects.items() if not item]
        missing += [f"{CRD.name} {kind.crd}" for kind in addon.kinds if not self._client.serves(kind)]
        faults = [f"status {release.status}"] if release.status != "deployed" else []
        faults += [f"{name} is missing" for name in missing]
        return Installed(
            tracker or US, release.namespace, release.version, release.values, faults, release.status == "deployed"
        )

    def apply(self, wanted: Wanted, installed: Installed | None, prepare: Callable[[], None]) -> None:
        addon = wanted.addon
        before = _summary(installed.version, installed.values, installed.faults) if installed else {}
        if installed and (installed.version, installed.values, installed.faults) == (wanted.version, wanted.values, []):
            prepare()
            return
        subject = f"Helm release {wanted.namespace}/{addon.release}"
        after = _summary(wanted.version, wanted.values, [])
        removes = removed_paths(installed.values, wanted.values) if installed else ()
        change = Change("update" if installed else "create", subject, before, after, not self._task.check, removes)
        if self._task.check:
            prepare()
        else:
            self._task.progress(f"Installing {addon.chart} {wanted.version}")
            with helm_for(self._client.connection, self._site.helm_proxy_env()) as helm:
                repository = self._site.chart_repository or addon.repository
                chart = helm.pull(repository, addon.chart, wanted.version or addon.pin)
                prepare()
                with exclusively(self._client, self._task, addon.name, wanted.namespace, self._site.timeout):
                    self._install(helm, chart, wanted)
        self._task.record(change)

    def _install(self, helm: Helm, chart: str, wanted: Wanted) -> None:
        addon = wanted.addon
        release = releases.find(self._client, addon.name)
        if release and release.status not in ("deployed", "failed"):
            self._task.warn(f"Helm release {release.name} was left {release.status} by an earlier run. Recovering it.")
            release.mark_failed(self._client)
        if not release and releases.exists(self._client, addon.release, wanted.namespace):
            raise Error(
                f"Helm release {wanted.namespace}/{addon.release} is someone else's, and none of its workloads "
                "exist. Repair it or remove it."
            )
        upgrading = bool(release and release.version != wanted.version)
        if not release or upgrading or not all(map(self._client.serves, addon.kinds)):
            self._apply_crds(helm, chart)
        arguments = [
            *("upgrade", "--install", addon.release, chart, "--namespace", wanted.namespace),
            *("--values", "-", "--reset-values", "--labels", f"{OWNER}={addon.name}"),
            f"--timeout={self._site.timeout}s",
        ]
        if upgrading:
            # The server's OpenAPI document lags behind CRDs that have just been updated.
            arguments.append("--disable-openapi-validation")
        if helm.version >= (4,):
            # Helm 4's server-side apply rejects the nulls and stray fields in vendors' charts.
            arguments.append("--server-side=false")
        deadline = time.monotonic() + _WEBHOOK_SECONDS
        while True:
            try:
                helm.run(*arguments, stdin=json.dumps(wanted.values))
                return
            except Error as error:
                # cert-manager's webhook is Ready a little before it can be called.
                if "failed calling webhook" not in str(error) or time.monotonic() > deadline:
                    raise Error(f"Cannot install {addon.chart} {wanted.version}: {error}") from None
                time.sleep(2)

    def remove(self, addon: Addon) -> None:
        release = releases.find(self._client, addon.name)
        if release:
            subject = f"Helm release {release.namespace}/{release.name}"
            self._task.record(Change("delete", subject, _summary(release.version, release.values, []), {}))
            if not self._task.check:
                options = [f"--timeout={self._site.timeout}s"]
                if not addon.delete_hooks:
                    options.append("--no-hooks")
                with helm_for(self._client.connection) as helm:
                    helm.run("uninstall", release.name, "--namespace", release.namespace, *options)

    def _apply_crds(self, helm: Helm, chart: str) -> None:
        """Helm never updates or restores a chart's crds/, and Helm 4 uses new ones before they are served."""
        crds = helm.own_crds(chart)
        for crd in crds:
            live = self._client.get(CRD, crd["metadata"]["name"])
            if not (live and gitops_tool(live)):
                self._client.apply({key: value for key, value in crd.items() if key != "status"})
        with Watcher(self._client) as watcher:
            views = [watcher.objects(CRD, fields=f"metadata.name={crd['metadata']['name']}") for crd in crds]
            watcher.until(lambda: all(is_true(item, "Established") for view in views for item in view), 60)


def _summary(version: str | None, values: Json, faults: list[str]) -> Json:
    return merged({"version": version, "values": values}, {"faults": faults} if faults else {})
