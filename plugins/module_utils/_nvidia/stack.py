"""Converging NVIDIA's operator and its settings. Everything is planned and checked before the first write."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._base.data import dig, merged
from .._base.pools import Pool, refuse_shared_nodes
from .._base.task import Error, Json, Task
from .._base.text import listing
from .._install import nfd
from .._install.components import NVIDIA_OPERATOR
from .._install.installer import Installer
from .._inventory import distribution
from .._inventory.cards import NVIDIA, pci_labels
from .._inventory.disruption import refuse_disruption
from .._inventory.nodes import Node, read_nodes
from .._kube import node_labels
from .._kube.client import Client
from .._kube.converge import converge, is_ours, remove, surplus
from .._kube.kinds import CLUSTER_POLICY, CONFIG_MAP, RESOURCE_QUOTA, title
from .._kube.watch import Watcher
from . import objects
from .platforms import Found, quirks
from .settings import Settings

_FOUND = "gpuready-first-install"
_RECORD = "gpuready.cluster/nvidia-labels"
# A change to one of these restarts the driver's container.
_DRIVER_KEYS = ("enabled", "version", "repository", "image", "env", "kernelModuleType", "usePrecompiled", "rdma")


def apply(client: Client, task: Task, settings: Settings) -> Json:
    installer = Installer(client, task, settings.site)
    installed = installer.find(NVIDIA_OPERATOR)
    if not installed and (plugin := installer.survey.bare_plugin(NVIDIA.name)):
        task.warn(f"{plugin.title} already offers the NVIDIA GPUs, so no operator is installed beside it.")
        return {"operator": None, "driver": None}
    operator, policies = installer.target(NVIDIA_OPERATOR, settings.operator), list(client.items(CLUSTER_POLICY))
    by_chart = operator.ours and not installer.openshift
    theirs = [
        item for item in policies if not (is_ours(item) or (by_chart and item["metadata"]["name"] == "cluster-policy"))
    ]
    if theirs or not (operator.ours or installer.openshift):
        what = title(theirs[0]) if theirs else f"The operator in {operator.namespace}"
        task.warn(f"{what} is someone else's, so it is used as it is. The nvidia_gpu variables have no effect.")
        return {"operator": operator.as_json() if installed else None, "driver": None}
    nfd.require_rules(client, task)
    with Watcher(client) as watcher:
        everyone = read_nodes(watcher)
    nodes = [node for node in everyone if node.has(NVIDIA)]
    _require_labels(nodes)
    refuse_shared_nodes(settings.pools, [], {node.name: node.labels for node in nodes})

    found, record = _first_install(client, nodes, operator.namespace)
    platform = quirks(settings.site.distribution or distribution.detect(everyone), found)
    spec, needed = objects.plan(settings, platform, operator.namespace)
    needed += record
    relabellings = relabel_plans(everyone, settings.pools)

    def policy() -> Json:
        """It starts from the example in the CSV, which an install or upgrade replaces."""
        csv = installer.olm.csv(NVIDIA_OPERATOR)
        return objects.cluster_policy(csv, merged(spec, settings.operator.values), settings)

    if installer.openshift:
        before, after = dig(next(iter(policies), {}), "spec"), policy()["spec"]
    else:
        mirrored = settings.site.images.values(NVIDIA_OPERATOR, "")
        before, after = installed and installed.values, merged(mirrored, spec, settings.operator.values)
    reloading = _reloads_driver(before, after, moving=bool(installed and installed.version != operator.version))
    disruptions = {
        "reload the NVIDIA driver": [node.name for node in nodes if reloading],
        "repartition GPUs": [item.node for item in relabellings if objects.MIG_LABEL in item.labels],
    }
    refuse_disruption(client, disruptions, settings.params["allow_disruption"])

    installer.ensure(NVIDIA_OPERATOR, settings.operator, merged(objects.CHART_VALUES, spec), first=needed)
    if installer.openshift:
        converge(client, task, NVIDIA_OPERATOR.name, [*([] if operator.ours else needed), policy()])
    node_labels.relabel(client, task, relabellings)
    remove(client, task, surplus(client, NVIDIA_OPERATOR.name, (CONFIG_MAP, RESOURCE_QUOTA), set(map(title, needed))))
    return {"operator": operator.as_json(), "driver": "operator" if after["driver"]["enabled"] else "host"}


def _require_labels(nodes: Sequence[Node]) -> None:
    def mislabelled(node: Node) -> bool:
        own = [key for key in node.labels if key.startswith("feature.node.kubernetes.io/pci-") and NVIDIA.pci_id in key]
        return bool(own) and set(own).isdisjoint(pci_labels(NVIDIA))

    if unseen := [node.name for node in nodes if mislabelled(node)]:
        raise Error(
            f"NVIDIA's operator would not see {listing(unseen)}: NFD gives them no label {pci_labels(NVIDIA)[0]}. "
            "Set NFD's sources.pci.deviceLabelFields to [vendor], or add that label with a NodeFeatureRule."
        )


def _first_install(client: Client, nodes: Sequence[Node], namespace: str) -> tuple[Found, list[Json]]:
    data = client.get(CONFIG_MAP, _FOUND, namespace).get("data")
    if not data and nodes:
        first = Found(nodes[0].os_image, any(node.driver_loaded(NVIDIA) for node in nodes))
        data = {"nodes.json": json.dumps(first._asdict())}
    if not data:
        return Found("", host_driver=False), []
    stored = json.loads(data["nodes.json"])
    return Found(stored["os_image"], stored["host_driver"]), [CONFIG_MAP.new(_FOUND, namespace, data=data)]


def _reloads_driver(before: Json | None, after: Json, moving: bool) -> bool:
    old, new = ([dig(spec, "driver", key) for key in _DRIVER_KEYS] for spec in (before, after))
    # Without a version of its own, the driver follows the operator's.
    return bool(old[0] or new[0]) and (old != new or (moving and not dig(after, "driver", "version")))


def relabel_plans(nodes: Sequence[Node], pools: Sequence[Pool]) -> list[node_labels.Relabelling]:
    plans = []
    for node in nodes:
        pool = next((pool for pool in pools if pool.selects(node.labels)), None)
        # A node whose cards are not seen just now keeps what it has.
        wanted = objects.node_labels(pool) if pool and (node.has(NVIDIA) or _RECORD in node.annotations) else {}
        if plan := node_labels.plan(node.name, node.labels, node.annotations, _RECORD, wanted):
            if objects.MIG_LABEL in plan.labels:
                plan.labels[objects.MIG_STATE] = None  # Or the last profile's `success` would pass for this one's.
            plans.append(plan)
    return plans
