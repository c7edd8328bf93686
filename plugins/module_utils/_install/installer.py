"""Installing a component once, and leaving anyone else's copy as it is."""

from __future__ import annotations

import json

from .._base.data import merged
from .._base.task import Error, Json, Task
from .._kube.client import Client
from .components import Component
from .helm import HelmProvider
from .provider import US, Installed, Provider, Request, Site, Wanted
from .survey import Survey


class Installer:
    def __init__(self, client: Client, task: Task, site: Site) -> None:
        self.client, self.task, self.site = client, task, site
        self.survey = Survey(client)
        self._provider: Provider = HelmProvider(client, task, site)
        self._found: dict[str, Installed | None] = {}

    def find(self, component: Component) -> Installed | None:
        if component.name not in self._found:
            self._found[component.name] = self._provider.find(component) or self._someone_elses(component)
        return self._found[component.name]

    def _someone_elses(self, component: Component) -> Installed | None:
        workload = self.survey.find(component)
        return Installed(workload.manager, workload.namespace, workload.version(component)) if workload else None

    def target(self, component: Component, request: Request, pin: str | None = None) -> Installed:
        """Where the component will be, and at which version. Only its variable moves an installed version."""
        installed = self.find(component)
        if installed and not installed.ours:
            return installed
        if installed and request.namespace not in (None, installed.namespace):
            raise Error(
                f"{component.name} is installed in {installed.namespace}, and cannot move to {request.namespace}. "
                "Put the namespace back, or uninstall it first."
            )
        version = request.version or (installed and installed.version) or pin or component.pin
        return Installed(US, installed.namespace if installed else request.namespace or component.namespace, version)

    def ensure(self, component: Component, request: Request, values: Json, pin: str | None = None) -> Installed:
        """Converge the component with our `values` under the user's."""
        target = self.target(component, request, pin)
        if target.ours and target.version:
            # Through JSON, as Helm stores them, so that equal values compare equal.
            stored = json.loads(json.dumps(merged(values, request.values), default=str))
            wanted = Wanted(component, target.namespace, target.version, stored)
            self._provider.apply(wanted, self.find(component))
        elif request.values or request.version not in (None, target.version):
            self.task.warn(
                f"{component.name} in {target.namespace} is someone else's ({target.owner}), so it is used as it is. "
                "Its version and values variables have no effect."
            )
        return target
