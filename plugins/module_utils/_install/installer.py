"""Installing an addon once, by Helm or OLM, and leaving anyone else's copy as it is."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property

from .._base.data import dig, lacking, merged, without_paths
from .._base.task import Error, Json, Supply, Task
from .._base.text import listing
from .._inventory.distribution import PLATFORM_MONITORING, USER_WORKLOAD
from .._kube.converge import converge, is_ours, remove, surplus
from .._kube.kinds import NAMESPACE, PROMETHEUS, SCC, SECRET, title
from .addons import Addon
from .cluster import Cluster
from .helm import HelmProvider
from .olm import OlmProvider
from .provider import US, Installed, Provider, Request, Wanted
from .site import Site

NAMESPACES = "namespaces"


def secrets_owner(addon: Addon) -> str:
    return f"{addon.name}.secrets"


class Installer:
    def __init__(self, cluster: Cluster, task: Task, site: Site) -> None:
        client = cluster.client
        self.cluster, self.client, self.task, self.site = cluster, client, task, site
        self.olm, self._helm = OlmProvider(client, task, site), HelmProvider(client, task, site)
        self._found: dict[str, Installed | None] = {}

    @cached_property
    def openshift(self) -> bool:
        return self.site.distribution == "openshift" if self.site.distribution else self.client.serves(SCC)

    def provider(self, addon: Addon) -> Provider:
        return self.olm if addon.package and self.openshift else self._helm

    def find(self, addon: Addon) -> Installed | None:
        if addon.name not in self._found:
            self._found[addon.name] = self.provider(addon).find(addon) or self._someone_elses(addon)
        return self._found[addon.name]

    def _someone_elses(self, addon: Addon) -> Installed | None:
        workload = self.cluster.workloads.find(addon)
        return Installed(workload.manager, workload.namespace, workload.version(addon)) if workload else None

    def target(self, addon: Addon, request: Request, pin: str | None = None) -> Installed:
        """Where the addon will be, and at which version. Only its variable moves an installed version."""
        installed = self.find(addon)
        if installed and not installed.ours:
            return installed
        if installed and request.namespace not in (None, installed.namespace):
            raise Error(
                f"{addon.name} is installed in {installed.namespace}, and cannot move to {request.namespace}. "
                "Put the namespace back, or uninstall it first."
            )
        source = addon.package if addon.package and self.openshift else addon
        version = request.version or (installed and installed.version) or pin or source.pin
        return Installed(US, installed.namespace if installed else request.namespace or source.namespace, version)

    def ensure(
        self, addon: Addon, request: Request, values: Json, pin: str | None = None, first: Sequence[Json] = ()
    ) -> Installed:
        """Converge the addon with our `values` under the user's. `first` are objects that it needs to start."""
        target = self.target(addon, request, pin)
        if not target.ours:
            if request.values or request.version not in (None, target.version):
                self.task.warn(
                    f"{addon.name} in {target.namespace} is someone else's ({target.owner}), so it is used as it "
                    "is. Its version and values variables have no effect."
                )
            return target
        # Through JSON, as Helm stores them, so that equal values compare equal.
        layers = merged(self.site.images.values(addon, target.version or ""), values, request.values)
        wanted = Wanted(addon, target.namespace, target.version, json.loads(json.dumps(layers, default=str)))
        secrets = self._pull_secrets(target.namespace)
        stale = surplus(self.client, secrets_owner(addon), [SECRET], set(map(title, secrets)))
        self._note_losses(wanted, request, stale)

        def prepare() -> None:
            self._ensure_namespace(wanted)
            self._remove_secrets(stale)
            converge(self.client, self.task, secrets_owner(addon), secrets)
            converge(self.client, self.task, addon.name, first)

        self.provider(addon).apply(wanted, self.find(addon), prepare)
        return target

    def remove(self, addon: Addon) -> None:
        """Remove our copy of the addon, if there is one, and the pull secrets that were copied for it."""
        installed = self.provider(addon).find(addon)
        if installed and installed.ours:
            self.provider(addon).remove(addon)
        self._remove_secrets(surplus(self.client, secrets_owner(addon), [SECRET]))

    def _remove_secrets(self, copies: list[Json]) -> None:
        names = [f"{item['metadata']['namespace']}/{item['metadata']['name']}" for item in copies]
        self.task.disrupts(f"delete the Secret {listing(names)}", Supply.PULL_SECRETS, names)
        remove(self.client, self.task, copies)

    def _note_losses(self, wanted: Wanted, request: Request, stale_secrets: list[Json]) -> None:
        """Tell the task what would go only because a variable is not set."""
        addon, installed = wanted.addon, self.find(wanted.addon)
        dropped = lacking(installed.values, wanted.values) if installed and installed.deployed else {}
        self.note_dropped_values(addon, request, dropped)
        if not self.site.images.pull_secrets_given:
            names = [item["metadata"]["name"] for item in stale_secrets]
            kept = {name: self._source_of(name) for name in names}
            for path in addon.pull_secrets:
                named = dig(dropped, *path.split("."), default=[])
                for item in [named] if isinstance(named, str) else named:
                    name = item["name"] if isinstance(item, dict) else item
                    kept.setdefault(name, name)
            if kept:
                self.task.omits("gpuready_pull_secrets", f"the pull secrets of {addon.name}", list(kept.values()), [])

    def note_dropped_values(self, addon: Addon, request: Request, dropped: Json) -> None:
        users_own = without_paths(dropped, [*addon.optional_values, *addon.images, *addon.pull_secrets])
        if users_own and request.unset_variable:
            self.task.omits(
                request.unset_variable, f"{listing(users_own)} from the values of {addon.name}", users_own, {}
            )

    def _source_of(self, copy: str) -> str:
        namesakes = self.client.items(SECRET, fields=f"metadata.name={copy}", metadata_only=True)
        home = next((item["metadata"]["namespace"] for item in namesakes if not is_ours(item)), "<namespace>")
        return f"{home}/{copy}"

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
        labels = {"pod-security.kubernetes.io/enforce": "privileged"} if wanted.addon.privileged else {}
        # A namespace belongs to one Prometheus, and only that of users' workloads takes our scrapes and rules.
        if (
            self.openshift
            and wanted.addon.joins_platform_monitoring
            and self.client.items_if_allowed(PROMETHEUS, USER_WORKLOAD)
        ):
            labels[PLATFORM_MONITORING] = "false"
        if not live or (labels and is_ours(live)):
            converge(self.client, self.task, NAMESPACES, [NAMESPACE.new(wanted.namespace, metadata={"labels": labels})])
