"""AMD's GPUs, as a component."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._base.task import Supply, Task
from .._install.cluster import Cluster
from .._install.component import Component, Download, wait_until_usable
from .._install.provider import Request
from .._inventory.cards import AMD
from . import objects, readiness, stack, versions
from .addons import AMD_OPERATOR, CERT_MANAGER, KMM
from .settings import DEFAULT_POOL, Settings, parse


def _is_needed(cluster: Cluster, settings: Settings, vendors: Sequence[str]) -> bool:
    return cluster.is_for(AMD, vendors) or bool(settings.extra_pci_ids)


def _remove(cluster: Cluster, task: Task) -> None:
    task.disrupts("remove the GPUs' plugins and drivers", Supply.GPUS, cluster.node_names)


def _downloads(settings: Settings, vendors: Sequence[str]) -> Iterator[Download]:
    if AMD.name not in vendors:
        return
    # The configuration names no image, and may suit only one of the two exporters.
    bare = replace(settings, exporter_layers={})
    # Without a cluster the cards are unknown, so this covers MI50 as well as the rest.
    for cards in (["66a1"], []):
        version = settings.operator.version or versions.first_operator(cards)
        kmm, built = objects.needs_kmm(version, settings), []
        for pool in settings.pools or [DEFAULT_POOL]:
            pins = versions.pins(
                version, cards, None, settings.exporter_version_of(pool), settings.device_plugin_version
            )
            built += objects.pool_objects(bare, pool, "any", pins, openshift=False)
        request = replace(settings.operator, version=version)
        yield Download.of(AMD_OPERATOR, request, objects.chart_values(version, settings, kmm, kmm), built)
        if kmm:
            yield Download.of(
                CERT_MANAGER, Request(CERT_MANAGER.spell(settings.cert_manager_version or CERT_MANAGER.pin)), {}
            )


COMPONENT = Component(
    role="amd_gpu",
    parse=parse,
    addons=(CERT_MANAGER, KMM, AMD_OPERATOR),
    is_needed=_is_needed,
    converge=stack.apply,
    wait=wait_until_usable(readiness.obstacles),
    obstacles=readiness.obstacles,
    vendor=AMD,
    essential=True,
    remove=_remove,
    downloads=_downloads,
)
