"""What going from the live DeviceConfigs to the wanted ones would take away. The guard judges it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence

from .._base.data import dig, lacking, without_paths
from .._base.task import Json, Supply, Task
from .._base.text import listing
from .._install.rollouts import AMD_DRIVER, PARTITIONS
from .._inventory.cards import AMD, AMD_BY_ID, AMD_GPU_LABEL
from .._inventory.nodes import Node
from .._kube.client import Client
from .._kube.converge import our_spec
from .._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, title
from .._kube.tolerations import untolerated
from .objects import OPTIONAL_FIELDS, PARTITION_LABEL, PROFILES, alias, config_for, selector_of
from .settings import DEFAULT_POOL, Settings


def note(
    client: Client, task: Task, settings: Settings, nodes: list[Node], live: list[Json], wanted: list[Json]
) -> None:
    """`wanted` holds the feature rule first, then each pool's objects."""
    configs = [item for item in wanted if item["kind"] == DEVICE_CONFIG.name]
    profiles = _live_profiles(client, live)
    _note_omissions(task, settings, live, configs, profiles)
    _note_cards(client, task, settings, nodes, wanted[0])

    unoffered, reloaded, recut = [], defaultdict(list), defaultdict(list)
    for node in nodes:
        before, after = config_for(node, live), config_for(node, configs)
        if _plugin(before, node) and _plugin(before, node) != _plugin(after, node):
            unoffered.append(node.name)
        old, new = _driver(before), _driver(after)
        if old != new:
            reloaded[f"{AMD_DRIVER} {new[-1]}" if old and new and old[:-1] == new[:-1] else None].append(node.name)
        name = node.labels.get(PARTITION_LABEL, "")
        if name in settings.partition_profiles and (layout := settings.partition_profiles[name]) != profiles.get(name):
            recut[f"{PARTITIONS} {alias(name, layout)}" if name in profiles else None].append(node.name)
    task.disrupts(f"remove the AMD device plugin of {listing(unoffered)}", Supply.GPUS, unoffered)
    for what, changes in (("reload the amdgpu driver", reloaded), ("repartition GPUs", recut)):
        for rolls_to, names in changes.items():
            task.disrupts(what, Supply.GPUS, names, rolls_to)
    if _switched_on(live, "metricsExporter") and not _switched_on(configs, "metricsExporter"):
        task.disrupts("remove the AMD exporter", Supply.GPU_SERIES)


def _plugin(config: Json, node: Node) -> str | None:
    """The DeviceConfig whose device plugin runs on the node."""
    section = dig(config, "spec", "devicePlugin", default={})
    runs = not untolerated(section.get("devicePluginTolerations", []), node.taints)
    return config["metadata"]["name"] if config and runs and section.get("enableDevicePlugin", True) else None


def _driver(config: Json) -> tuple[str, str, str] | None:
    spec = dig(config, "spec", "driver", default={})
    return (config["metadata"]["name"], spec.get("image"), spec.get("version")) if spec.get("enable") else None


def _switched_on(configs: Sequence[Json], section: str) -> bool:
    return any(dig(config, "spec", section, "enable") for config in configs)


def _live_profiles(client: Client, live: Sequence[Json]) -> Json:
    for config in live:
        if name := dig(config, "spec", "configManager", "config", "name"):
            text = dig(
                client.get(CONFIG_MAP, name, config["metadata"]["namespace"]), "data", "config.json", default="{}"
            )
            return json.loads(text).get(PROFILES, {})
    return {}


def _note_omissions(task: Task, settings: Settings, live: list[Json], wanted: list[Json], profiles: Json) -> None:
    pools = [{"name": config["metadata"]["name"], "selector": _own_selector(config)} for config in live]
    wanted_by_title = {title(config): config for config in wanted}
    narrowed = [
        config for config in live if selector_of(config) != selector_of(wanted_by_title.get(title(config), config))
    ]
    named = [config for config in live if config["metadata"]["name"] != DEFAULT_POOL.name]
    if "pools" in settings.unset and (named or narrowed):
        task.omits("amd_gpu_pools", listing(map(title, named or narrowed)), pools, [])

    for option, section, what, keep, remove in (
        ("driver_enabled", "driver", "the operator's amdgpu driver", True, False),
        ("test_runner_enabled", "testRunner", "the test runner", True, False),
        ("partition_profiles", "configManager", "the partition manager", profiles, {}),
    ):
        if option in settings.unset and _switched_on(live, section) and not _switched_on(wanted, section):
            task.omits(f"amd_gpu_{option}", what, keep, remove)

    for config in live:
        if "spec" in settings.unset and title(config) in wanted_by_title:
            dropped = without_paths(lacking(our_spec(config), wanted_by_title[title(config)]["spec"]), OPTIONAL_FIELDS)
            if dropped:
                task.omits("amd_gpu_spec", f"fields of {title(config)}", dropped, {})


def _own_selector(config: Json) -> dict[str, str]:
    return {key: value for key, value in selector_of(config).items() if key != AMD_GPU_LABEL}


def _note_cards(client: Client, task: Task, settings: Settings, nodes: list[Node], rule: Json) -> None:
    """A card that our table lacks is a GPU only while the rule lists it."""
    live = client.request("GET", client.path(rule)) if client.kind(rule["apiVersion"], rule["kind"]) else {}
    dropped = _listed_cards(live) - _listed_cards(rule) - AMD_BY_ID.keys()
    if dropped and "extra_pci_ids" in settings.unset:
        task.omits("amd_gpu_extra_pci_ids", f"the GPUs with PCI ID {listing(sorted(dropped))}", sorted(dropped), [])
    affected = [node.name for node in nodes if not dropped.isdisjoint(node.cards(AMD))]
    task.disrupts(f"stop treating {listing(sorted(dropped))} as GPUs", Supply.GPUS, affected)


def _listed_cards(rule: Json) -> set[str]:
    return {
        pci_id
        for entry in dig(rule, "spec", "rules", default=[])
        for alternative in entry.get("matchAny", [])
        for feature in alternative["matchFeatures"]
        for pci_id in dig(feature, "matchExpressions", "device", "value", default=[])
    }
