"""Removing what is ours, in an order that leaves every finalizer an operator to finish it."""

from __future__ import annotations

from .._base.task import Json, Result, Task
from .._base.text import listing
from .._install import rollouts
from .._install.addons import Addon
from .._install.cluster import Cluster
from .._install.installer import NAMESPACES, Installer
from .._install.releases import release_of
from .._install.site import Site
from .._kube import kinds
from .._kube.client import in_parallel
from .._kube.converge import (
    OWNER,
    config_maps_named_in,
    is_ours,
    labels_of,
    remove,
    root_owner,
    surplus,
)
from .._kube.kinds import Kind, title
from .._patrol import sites as patrol_sites
from .._probe.health import labels as probe_labels
from .components import ADDONS, COMPONENTS

# What an operator makes for one of these goes with it. With any other owner, such as an Ingress, it is someone else's.
_POLICIES = {addon.policy.name for addon in ADDONS.values() if addon.policy}
# What Kubernetes and OpenShift put in every namespace, and what only records the past.
_IN_EVERY_NAMESPACE = {"default", "builder", "deployer", "kube-root-ca.crt", "openshift-service-ca.crt"}
_RECORDS = {"Event", "Lease", "Endpoints", "PackageManifest", "PodMetrics", "InstallPlan"}


def uninstall(cluster: Cluster, task: Task, site: Site) -> Result:
    client = cluster.client
    patrol_sites.remove_all(client, task, cluster.bare_nodes)
    rollouts.remove_all(client, task, cluster.bare_nodes)
    for component in reversed(COMPONENTS):
        component.remove(cluster, task)
    probe_labels.remove_all(client, task, cluster.bare_nodes)
    removal = _Removal(Installer(cluster, task, site))
    for addon in reversed(ADDONS.values()):
        removal.take_out(addon)
    empty = list(filter(removal.holds_nothing, surplus(client, NAMESPACES, [kinds.NAMESPACE])))
    in_parallel(lambda namespace: remove(client, task, [namespace]), empty)
    for reason in removal.kept:
        task.warn(reason)
    return {"kept": removal.kept}


class _Removal:
    def __init__(self, installer: Installer) -> None:
        self._installer, self._client, self._task = installer, installer.client, installer.task
        self.kept: list[str] = []
        # The Helm releases that go, by namespace and name. With --check their objects are still there.
        self._releases: set[tuple[str, str]] = set()
        # The addons that have had their turn, with others' objects that depend on each.
        self._in_use: list[tuple[Addon, list[Json]]] = []

    def _ours(self, item: Json) -> bool:
        made = any(owner["kind"] in _POLICIES for owner in item["metadata"].get("ownerReferences", []))
        return is_ours(item) or release_of(item) in self._releases or made or self._is_operand(item)

    def _is_operand(self, item: Json) -> bool:
        """Of one of our objects, by way of others: a DeviceConfig has a KMM Module, and that has DaemonSets."""
        return bool(item["metadata"].get("ownerReferences")) and is_ours(root_owner(self._client, item))

    def take_out(self, addon: Addon) -> None:
        client, installed = self._client, self._installer.provider(addon).find(addon)
        release = (installed.namespace, addon.release) if installed and installed.ours else None
        if release:
            self._releases.add(release)
        theirs = [item for item in addon.dependants(client) if not self._ours(item)]
        theirs += [item for other, items in self._in_use if addon in other.needs for item in items]
        self._in_use.append((addon, theirs))

        own_kinds = addon.objects if theirs else (*addon.objects, *addon.shared_objects)
        remove(client, self._task, surplus(client, addon.name, own_kinds, config_maps_named_in(theirs)))
        if release and theirs:
            self._releases.discard(release)
            self.kept.append(f"{addon.name} stays, since someone else's {listing(map(title, theirs), 3)} needs it.")
            return
        if release and addon.policy:
            # The chart's own policy goes while the operator still runs.
            remove(client, self._task, [item for item in client.items(addon.policy) if not is_ours(item)])
        self._installer.remove(addon)

    def holds_nothing(self, namespace: Json) -> bool:
        name = namespace["metadata"]["name"]

        def others(kind: Kind) -> list[str]:
            # In short pages, since even the metadata of a NodeFeature is large.
            items = self._client.items(kind, name, metadata_only=True, limit=50)
            return [title(item) for item in items if not self._disposable(item)]

        left = [item for items in in_parallel(others, self._client.namespaced_kinds()) for item in items]
        if left:
            self.kept.append(f"Namespace {name} stays, since it holds {listing(left, 3)}.")
        return not left

    def _disposable(self, item: Json) -> bool:
        metadata, labels = item["metadata"], labels_of(item)
        standard = (
            metadata["name"] in _IN_EVERY_NAMESPACE
            or metadata["name"].startswith("system:")
            or "olm.copiedFrom" in labels
        )
        leaving = "deletionTimestamp" in metadata or bool(metadata.get("ownerReferences")) or item["kind"] in _RECORDS
        # After a real run, an object that still has our label was kept on purpose.
        planned = self._task.check and (OWNER in labels or self._ours(item) or item["kind"] == kinds.CSV.name)
        return standard or leaving or planned
