"""Converging NVIDIA's operator and its settings. Everything is planned and checked before the first write."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from .._base.data import dig, lacking, merged, without_paths
from .._base.pools import refuse_shared_nodes
from .._base.task import Error, Json, Result, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.installer import Installer
from .._inventory import distribution
from .._inventory.cards import NVIDIA, pci_labels
from .._inventory.nodes import Node
from .._kube import node_labels
from .._kube.client import Client
from .._kube.converge import converge, is_ours, our_spec, remove, surplus
from .._kube.kinds import CLUSTER_POLICY, CONFIG_MAP, RESOURCE_QUOTA, title
from .._nfd.install import require_rules
from . import counters, losses, objects, versions
from .addons import NVIDIA_OPERATOR
from .objects import LABEL_RECORD
from .platforms import Found, Platform, quirks
from .settings import NvidiaPool, Settings

_FOUND = "gpuready-first-install"


def apply(cluster: Cluster, task: Task, settings: Settings) -> Result:
    client, installer = cluster.client, Installer(cluster, task, settings.site)
    installed = installer.find(NVIDIA_OPERATOR)
    if not installed and (plugin := cluster.workloads.bare_plugin(NVIDIA)):
        task.warn(f"{plugin.title} already offers the NVIDIA GPUs, so no operator is installed beside it.")
        return {"operator": None, "driver": None}
    pin = versions.first_operator(cluster.nodes, installer.openshift)
    operator, policies = installer.target(NVIDIA_OPERATOR, settings.operator, pin), list(client.items(CLUSTER_POLICY))
    by_chart = operator.ours and not installer.openshift
    theirs = [
        item for item in policies if not (is_ours(item) or (by_chart and item["metadata"]["name"] == "cluster-policy"))
    ]
    if theirs or not (operator.ours or installer.openshift):
        what = title(theirs[0]) if theirs else f"The operator in {operator.namespace}"
        task.warn(f"{what} is someone else's, so it is used as it is. The nvidia_gpu variables have no effect.")
        return {"operator": operator.as_json() if installed else None, "driver": None}
    require_rules(client, task)
    task.drives_nodes = True
    nodes = [node for node in cluster.nodes if node.has(NVIDIA)]
    _require_labels(nodes)
    refuse_shared_nodes(settings.pools, [], {node.name: node.labels for node in nodes})

    if installer.openshift:
        before = our_spec(policies[0]) if policies else {}
    else:
        before = installed.values if installed else {}
    found, record = _first_install(client, nodes, operator.namespace, before)
    platform = quirks(settings.site.distribution or distribution.detect(cluster.nodes), found)
    settings = _with_driver_settled(settings, platform, before)
    release = operator.release(NVIDIA_OPERATOR.pin)
    settings = _for_old_cards(task, settings, platform, nodes, release, first_install=not before)
    settings = _with_counters_settled(task, settings, release)
    spec, needed = objects.plan(settings, platform, operator.namespace)
    needed += record
    relabellings = relabel_plans([node for node in cluster.nodes if node.name not in task.leaves_alone], settings.pools)

    def policy() -> Json:
        """It starts from the example in the CSV, which an install or upgrade replaces."""
        csv = installer.olm.csv(NVIDIA_OPERATOR)
        return objects.cluster_policy(csv, merged(spec, settings.operator.values), settings)

    if installer.openshift:
        after = policy()["spec"]
        ours_beside_a_version = ["driver.repository", "driver.image"]
        dropped = without_paths(lacking(before, after), ours_beside_a_version)
        installer.note_dropped_values(NVIDIA_OPERATOR, settings.operator, dropped)
    else:
        after = merged(settings.site.images.values(NVIDIA_OPERATOR, ""), spec, settings.operator.values)
    upgrading = bool(installed and installed.version != operator.version)
    losses.note_settings(task, settings, nodes, before, after, upgrading)
    losses.note_pools(task, settings, nodes, before, relabellings)

    installer.ensure(NVIDIA_OPERATOR, settings.operator, merged(objects.CHART_VALUES, spec), pin, needed)
    if installer.openshift:
        converge(client, task, NVIDIA_OPERATOR.name, [*([] if operator.ours else needed), policy()])
    node_labels.relabel(client, task, relabellings)
    remove(client, task, surplus(client, NVIDIA_OPERATOR.name, (CONFIG_MAP, RESOURCE_QUOTA), set(map(title, needed))))
    return {"operator": operator.as_json(), "driver": "operator" if after["driver"]["enabled"] else "host"}


def _with_driver_settled(settings: Settings, platform: Platform, before: Json) -> Settings:
    """Only nvidia_gpu_driver_enabled puts the operator's driver in place of the nodes' own, and only its variable moves
    its version.
    """
    managed = dig(before, "driver", "enabled", default=platform.spec["driver"]["enabled"])
    enabled = dig(settings.operator.values, "driver", "enabled", default=settings.driver_enabled)
    if enabled is None and settings.driver_version and not managed:
        raise Error(
            "nvidia_gpu_driver_version is set, but the nodes have a driver of their own. Remove it, or set "
            "nvidia_gpu_driver_enabled: true to have the operator's driver replace theirs."
        )
    if enabled is None and (settings.driver_version or not managed):
        settings = replace(settings, driver_enabled=managed)
    if "driver_version" in settings.unset:
        settings = replace(settings, driver_version=dig(before, "driver", "version"))
    return settings


def _for_old_cards(
    task: Task, settings: Settings, platform: Platform, nodes: Sequence[Node], release: str, first_install: bool
) -> Settings:
    managed = platform.spec["driver"]["enabled"] if settings.driver_enabled is None else settings.driver_enabled
    chosen = dig(settings.operator.values, "driver", "version", default=settings.driver_version)
    ignored = versions.ignored_by_driver(nodes, chosen, release) if managed else []
    if ignored and first_install and not chosen and "driver_version" in settings.unset:
        return replace(settings, driver_version=versions.LAST_DRIVER_BEFORE_TURING)
    if ignored:
        task.warn(
            f"Drivers after 580 ignore the cards of {listing(ignored)}. Set nvidia_gpu_driver_version: "
            f"{versions.LAST_DRIVER_BEFORE_TURING}."
        )
    return settings


def _with_counters_settled(task: Task, settings: Settings, release: str) -> Settings:
    if not settings.counters:
        return settings
    for warning in settings.counters_warnings:
        task.warn(warning)
    own_exporter = bool(dig(settings.operator.values, "dcgmExporter", "version"))
    return replace(settings, counters=counters.for_release(settings.counters, release, own_exporter, task.warn))


def _require_labels(nodes: Sequence[Node]) -> None:
    def mislabelled(node: Node) -> bool:
        own = [key for key in node.labels if key.startswith("feature.node.kubernetes.io/pci-") and NVIDIA.pci_id in key]
        return bool(own) and set(own).isdisjoint(pci_labels(NVIDIA))

    if unseen := [node.name for node in nodes if mislabelled(node)]:
        raise Error(
            f"NVIDIA's operator would not see {listing(unseen)}: NFD gives them no label {pci_labels(NVIDIA)[0]}. "
            "Set NFD's sources.pci.deviceLabelFields to [vendor], or add that label with a NodeFeatureRule."
        )


def _first_install(client: Client, nodes: Sequence[Node], namespace: str, before: Json) -> tuple[Found, list[Json]]:
    data = client.get(CONFIG_MAP, _FOUND, namespace).get("data")
    if not data and nodes:
        # The first GPU nodes may have joined after the operator, and then the driver that they run is its own.
        own_driver = any(node.driver_loaded(NVIDIA) for node in nodes) and not dig(before, "driver", "enabled")
        first = Found(nodes[0].os_image, own_driver)
        data = {"nodes.json": json.dumps(first._asdict())}
    if not data:
        return Found("", host_driver=False), []
    stored = json.loads(data["nodes.json"])
    return Found(stored["os_image"], stored["host_driver"]), [CONFIG_MAP.new(_FOUND, namespace, data=data)]


def relabel_plans(nodes: Sequence[Node], pools: Sequence[NvidiaPool]) -> list[node_labels.Relabelling]:
    plans = []
    for node in nodes:
        pool = next((pool for pool in pools if pool.selects(node.labels)), None)
        # A node whose cards are not seen just now keeps what it has.
        wanted = objects.node_labels(pool) if pool and (node.has(NVIDIA) or LABEL_RECORD in node.annotations) else {}
        if plan := node_labels.plan(node.name, node.labels, node.annotations, LABEL_RECORD, wanted):
            if objects.MIG_LABEL in plan.labels:
                plan.labels[objects.MIG_STATE] = None  # Or the last profile's `success` would pass for this one's.
            plans.append(plan)
    return plans
