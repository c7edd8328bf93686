"""Removing what is ours, in an order that leaves every finalizer an operator to finish it."""

from __future__ import annotations

from .._amd.objects import config_maps_of
from .._base.task import Json, Task
from .._base.text import listing
from .._install import components, nfd
from .._install.components import COMPONENTS, Component
from .._install.installer import NAMESPACES, Installer, secrets_owner
from .._install.site import Site
from .._inventory.disruption import refuse_disruption
from .._inventory.nodes import parse_node
from .._kube import kinds, node_labels
from .._kube.client import Client, in_parallel
from .._kube.converge import OWNER, annotations_of, is_ours, labels_of, remove, surplus
from .._kube.kinds import Kind, title
from .._metrics import autoscaling
from .._metrics import stack as metrics
from .._nvidia.stack import relabel_plans
from .._probe.launch import marks
from .._rdma import stack as rdma

# The kinds of our own objects, which go before their component.
_OBJECTS: dict[str, tuple[Kind, ...]] = {
    components.ADAPTER.name: (kinds.CLUSTER_ROLE_BINDING,),
    components.NETWORK_OPERATOR.name: rdma.KINDS,
    components.NVIDIA_OPERATOR.name: (kinds.CLUSTER_POLICY, kinds.CONFIG_MAP, kinds.RESOURCE_QUOTA),
    components.AMD_OPERATOR.name: (kinds.DEVICE_CONFIG, kinds.CONFIG_MAP),
    components.NFD.name: (kinds.NFD_INSTANCE,),
}
# Someone else's object of one of these kinds would stop working without the component, or could never be deleted.
_DEPENDANTS: dict[str, tuple[Kind, ...]] = {
    components.PROMETHEUS_STACK.name: (kinds.PROMETHEUS, kinds.SERVICE_MONITOR, kinds.PROMETHEUS_RULE),
    components.NETWORK_OPERATOR.name: (kinds.NIC_POLICY,),
    components.NVIDIA_OPERATOR.name: (kinds.CLUSTER_POLICY,),
    components.AMD_OPERATOR.name: (kinds.DEVICE_CONFIG,),
    components.KMM.name: (kinds.KMM_MODULE, kinds.DEVICE_CONFIG),
    components.CERT_MANAGER.name: (kinds.CERTIFICATE,),
    components.NFD.name: (kinds.DEVICE_CONFIG, kinds.CLUSTER_POLICY, kinds.NIC_POLICY),
}
# What an operator makes for one of these goes with it. With any other owner, such as an Ingress, it is someone else's.
_POLICIES = {kinds.DEVICE_CONFIG.name, kinds.CLUSTER_POLICY.name, kinds.NIC_POLICY.name}
# What Kubernetes and OpenShift put in every namespace, and what only records the past.
_FURNITURE = {"default", "builder", "deployer", "kube-root-ca.crt", "openshift-service-ca.crt"}
_RECORDS = {"Event", "Lease", "Endpoints", "PackageManifest", "PodMetrics", "InstallPlan"}


def uninstall(client: Client, task: Task, site: Site, allow_disruption: bool) -> Json:
    installer = Installer(client, task, site)
    nodes = [parse_node(item) for item in client.items(kinds.NODE)]
    refuse_disruption(client, {"remove the GPUs' plugins and drivers": [node.name for node in nodes]}, allow_disruption)
    node_labels.relabel(client, task, relabel_plans(nodes, []))
    marks.unlabel(client, task, nodes)
    remove(
        client, task, [*surplus(client, autoscaling.OWNER, [kinds.HPA]), *surplus(client, metrics.OWNER, metrics.KINDS)]
    )
    removal = _Removal(installer)
    for component in reversed(COMPONENTS.values()):
        removal.take_out(component)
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

    def _ours(self, item: Json) -> bool:
        notes = annotations_of(item)
        release = notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name")
        made = any(owner["kind"] in _POLICIES for owner in item["metadata"].get("ownerReferences", []))
        return is_ours(item) or release in self._releases or made

    def take_out(self, component: Component) -> None:
        client, provider = self._client, self._installer.provider(component)
        installed = provider.find(component)
        if installed and installed.ours:
            self._releases.add((installed.namespace, component.release))
        theirs = [
            item for kind in _DEPENDANTS.get(component.name, ()) for item in client.items(kind) if not self._ours(item)
        ]
        needed = config_maps_of(theirs)
        if not (theirs and component is components.NFD):
            rules = [kind] if not theirs and (kind := nfd.rule_kind(client)) else []
            own = surplus(client, component.name, [*_OBJECTS.get(component.name, ()), *rules], needed)
            remove(client, self._task, own)
        if installed and installed.ours and theirs:
            self._releases.discard((installed.namespace, component.release))
            self.kept.append(f"{component.name} stays, since someone else's {listing(map(title, theirs), 3)} needs it.")
            return
        if installed and installed.ours:
            # The chart's own ClusterPolicy goes while the operator still runs.
            policies = client.items(kinds.CLUSTER_POLICY) if component is components.NVIDIA_OPERATOR else ()
            remove(client, self._task, [item for item in policies if not is_ours(item)])
            provider.remove(component)
        remove(client, self._task, surplus(client, secrets_owner(component), [kinds.SECRET]))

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
        furniture = (
            metadata["name"] in _FURNITURE or metadata["name"].startswith("system:") or "olm.copiedFrom" in labels
        )
        leaving = "deletionTimestamp" in metadata or bool(metadata.get("ownerReferences")) or item["kind"] in _RECORDS
        # After a real run, an object that still has our label was kept on purpose.
        planned = self._task.check and (OWNER in labels or self._ours(item) or item["kind"] == kinds.CSV.name)
        return furniture or leaving or planned
