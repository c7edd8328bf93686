"""Installing a component once, by Helm or OLM, and leaving anyone else's copy as it is."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property

from .._base.data import merged
from .._base.task import Error, Json, Task
from .._kube.client import Client
from .._kube.converge import converge, is_ours
from .._kube.kinds import NAMESPACE, SCC, SECRET
from .components import Component
from .helm import HelmProvider
from .olm import OlmProvider
from .provider import US, Installed, Provider, Request, Wanted
from .site import Site
from .survey import Survey

NAMESPACES = "namespaces"


def secrets_owner(component: Component) -> str:
    return f"{component.name}.secrets"


class Installer:
    def __init__(self, client: Client, task: Task, site: Site) -> None:
        self.client, self.task, self.site = client, task, site
        self.survey = Survey(client)
        self.olm, self._helm = OlmProvider(client, task, site), HelmProvider(client, task, site)
        self._found: dict[str, Installed | None] = {}

    @cached_property
    def openshift(self) -> bool:
        return self.site.distribution == "openshift" if self.site.distribution else self.client.serves(SCC)

    def provider(self, component: Component) -> Provider:
        return self.olm if component.package and self.openshift else self._helm

    def find(self, component: Component) -> Installed | None:
        if component.name not in self._found:
            self._found[component.name] = self.provider(component).find(component) or self._someone_elses(component)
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
        source = component.package if component.package and self.openshift else component
        version = request.version or (installed and installed.version) or pin or source.pin
        return Installed(US, installed.namespace if installed else request.namespace or source.namespace, version)

    def ensure(
        self, component: Component, request: Request, values: Json, pin: str | None = None, first: Sequence[Json] = ()
    ) -> Installed:
        """Converge the component with our `values` under the user's. `first` are objects that it needs to start."""
        target = self.target(component, request, pin)
        if not target.ours:
            if request.values or request.version not in (None, target.version):
                self.task.warn(
                    f"{component.name} in {target.namespace} is someone else's ({target.owner}), so it is used as it "
                    "is. Its version and values variables have no effect."
                )
            return target
        # Through JSON, as Helm stores them, so that equal values compare equal.
        layers = merged(self.site.images.values(component, target.version or ""), values, request.values)
        wanted = Wanted(component, target.namespace, target.version, json.loads(json.dumps(layers, default=str)))
        secrets = self._pull_secrets(target.namespace)

        def prepare() -> None:
            self._ensure_namespace(wanted)
            converge(self.client, self.task, secrets_owner(component), secrets, prune=[SECRET])
            converge(self.client, self.task, component.name, first)

        self.provider(component).apply(wanted, self.find(component), prepare)
        return target

    def _pull_secrets(self, namespace: str) -> list[Json]:
        copies = []
        for home, __, name in (secret.rpartition("/") for secret in self.site.images.pull_secrets):
            if home not in ("", namespace):
                source = self.client.get(SECRET, name, home)
                if not source:
                    raise Error(f"gpuready_pull_secrets names {home}/{name}, but there is no such Secret.")
                copies.append(SECRET.new(name, namespace, type=source["type"], data=source["data"]))
        return copies

    def _ensure_namespace(self, wanted: Wanted) -> None:
        live = self.client.get(NAMESPACE, wanted.namespace)
        labels = {"pod-security.kubernetes.io/enforce": "privileged"} if wanted.component.privileged else {}
        if not live or (labels and is_ours(live)):
            converge(self.client, self.task, NAMESPACES, [NAMESPACE.new(wanted.namespace, metadata={"labels": labels})])
