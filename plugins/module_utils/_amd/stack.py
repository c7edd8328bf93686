"""Converging AMD's operator and its settings. Everything is planned and checked before the first write."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._base.data import dig
from .._base.pools import Pool, refuse_shared_nodes
from .._base.task import Error, Json, Result, Supply, Task
from .._base.text import listing
from .._install.cluster import Cluster
from .._install.installer import Installer
from .._install.provider import Installed, Request
from .._inventory.cards import AMD
from .._inventory.nodes import Node
from .._kube.converge import config_maps_named_in, converge, is_ours
from .._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, title
from .._kube.node_labels import Relabelling, relabel
from .._kube.obstacles import require_ready
from .._nfd.install import require_rules
from .._ready.workloads import operator_obstacles
from . import exporter_config, losses, objects, versions
from .addons import AMD_OPERATOR, CERT_MANAGER, KMM
from .settings import DEFAULT_POOL, AmdPool, Settings


def apply(cluster: Cluster, task: Task, settings: Settings) -> Result:
    client, installer = cluster.client, Installer(cluster, task, settings.site)
    if not installer.find(AMD_OPERATOR) and (plugin := cluster.workloads.bare_plugin(AMD)):
        task.warn(f"{plugin.title} already offers the AMD GPUs, so no operator is installed beside it.")
        return {"operator": None, "pools": {}}
    rules = require_rules(client, task)
    nodes = [node for node in cluster.nodes if node.has(AMD) or node.unknown_cards()]
    pin = versions.first_operator((card for node in nodes for card in node.cards(AMD)), installer.openshift)
    operator = installer.target(AMD_OPERATOR, settings.operator, pin)
    live = list(client.items(DEVICE_CONFIG))
    ours = {config["metadata"]["name"]: config for config in live if is_ours(config)}
    theirs = [config for config in live if not is_ours(config)]
    members = _members(task, settings, nodes, theirs, bool(ours))

    wanted, summary = [objects.feature_rule(settings, rules, operator.namespace)], {}
    for pool, held in members:
        cards = (card for node in held for card in node.cards(AMD))
        asked = settings.exporter_version_of(pool), settings.device_plugin_version
        pins = versions.pins(operator.release(pin), cards, ours.get(pool.name), *asked)
        wanted += objects.pool_objects(settings, pool, operator.namespace, pins, installer.openshift)
        summary[pool.name] = {"nodes": len(held), "exporter": pins.exporter, "device_plugin": pins.device_plugin}
        if settings.exporter_enabled:
            _check_exporter(task, settings.exporter_config(pins.exporter, task.warn))
    if members:
        task.drives_nodes = True
        losses.note(client, task, settings, nodes, list(ours.values()), wanted)

    _install(installer, settings, operator, pin, live)
    if members:
        prune = (DEVICE_CONFIG, CONFIG_MAP, rules)
        converge(client, task, AMD_OPERATOR.name, wanted, prune, spare=config_maps_named_in(theirs))
        relabel(client, task, list(_to_new_drivers(nodes, ours, wanted)))
    return {"operator": operator.as_json(), "pools": summary}


def _to_new_drivers(nodes: list[Node], live: dict[str, Json], wanted: list[Json]) -> Iterator[Relabelling]:
    """Without its upgradePolicy, the operator leaves each node at the version that it got first."""
    configs = [item for item in wanted if item["kind"] == DEVICE_CONFIG.name]
    for node in nodes:
        config = objects.config_for(node, configs)
        driver = dig(config, "spec", "driver", default={})
        if driver.get("enable") and not dig(driver, "upgradePolicy", "enable"):
            label, version = objects.version_label(config), driver["version"]
            moves = dig(live, config["metadata"]["name"], "spec", "driver", "version") != version
            if moves and node.labels.get(label, version) != version:
                yield Relabelling(node.name, {label: node.labels[label]}, {label: version}, {})


def _check_exporter(task: Task, config: Json) -> None:
    if exporter_config.profiles(config):
        task.warn("ProfilerMetrics is on. The profiler's helper has crashed and filled disks with core dumps.")
    if "GPU_GFX_ACTIVITY" not in (dig(config, "GPUConfig", "Fields") or ["GPU_GFX_ACTIVITY"]):
        task.breaks_metrics = (
            "The AMD exporter's Fields lack GPU_GFX_ACTIVITY, on which our series and alerts are built."
        )
        task.disrupts("leave GPU_GFX_ACTIVITY out of the exporter's Fields", Supply.GPU_SERIES)


def _members(
    task: Task, settings: Settings, nodes: list[Node], theirs: list[Json], have_ours: bool
) -> list[tuple[AmdPool, list[Node]]]:
    extra = set(settings.extra_pci_ids)
    for node in nodes:
        if not node.has(AMD) and not extra & set(node.unknown_cards()):
            cards = listing(node.unknown_cards())
            task.warn(f"AMD device {cards} is not a known GPU. If it is one, add it to amd_gpu_extra_pci_ids.")
    nodes = [node for node in nodes if node.has(AMD) or extra & set(node.unknown_cards())]
    if theirs and not settings.pools and not have_ours:
        task.warn(f"Using {listing(map(title, theirs))} as it is. Set amd_gpu_pools to manage other nodes.")
        return []
    pools = settings.pools or [DEFAULT_POOL]
    others = [Pool(f"someone else's {title(config)}", objects.selector_of(config)) for config in theirs]
    refuse_shared_nodes(pools, others, {node.name: objects.labelled(node) for node in nodes})
    if outside := [
        node.name for node in nodes if not any(pool.selects(objects.labelled(node)) for pool in (*pools, *others))
    ]:
        task.warn(f"No pool selects {listing(outside)}, so their GPUs will not be offered.")
    return [(pool, [node for node in nodes if pool.selects(objects.labelled(node))]) for pool in pools]


def _install(installer: Installer, settings: Settings, operator: Installed, pin: str, configs: list[Json]) -> None:
    values: Json = {}
    if operator.ours and installer.openshift:
        installer.ensure(KMM, Request(), {})
    elif operator.ours:
        version, installed = operator.release(pin), installer.find(AMD_OPERATOR)
        # KMM stays once it is there: a driver that it loaded can only be unloaded by it.
        bundled = bool(installed and dig(installed.values, "kmm", "enabled"))
        needed = bundled or objects.needs_kmm(version, settings)
        bundled = bundled or (needed and not installer.find(KMM))
        values = objects.chart_values(version, settings, own_kmm=bundled, any_kmm=needed)
        if installed and installed.version != operator.version:
            _refuse_upgrade_in_flight(configs)
        if dig(settings.operator.values, "kmm", "enabled", default=bundled):
            _install_cert_manager(installer, settings.cert_manager_version)
    installer.ensure(AMD_OPERATOR, settings.operator, values, pin)


def _refuse_upgrade_in_flight(configs: list[Json]) -> None:
    """The chart's pre-upgrade hook fails on these states, and says only that a Job failed."""
    for config in configs:
        states = dig(config, "status", "nodeModuleStatus", default={})
        if busy := [
            node for node, state in states.items() if re.search("Started|In-Progress", state.get("status", ""))
        ]:
            raise Error(
                f"The AMD GPU operator cannot be upgraded while {title(config)} has driver work "
                f"open on {listing(busy)}. "
                "Let it finish. With the driver off, set its driver.upgradePolicy.enable to false."
            )


def _install_cert_manager(installer: Installer, version: str | None) -> None:
    request = Request(CERT_MANAGER.spell(version) if version else None)
    changes = len(installer.task.changes)
    placed = installer.ensure(CERT_MANAGER, request, {"crds": {"enabled": True}})
    if len(installer.task.changes) > changes and not installer.task.check:
        require_ready(
            installer.client,
            installer.task,
            lambda watcher: operator_obstacles(watcher, CERT_MANAGER, placed.namespace),
            installer.site.timeout,
        )
