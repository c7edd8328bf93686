"""NVIDIA's GPUs, as a component."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._base.data import merged
from .._base.task import Supply, Task
from .._install.cluster import Cluster
from .._install.component import Component, Download, wait_until_usable
from .._inventory.cards import NVIDIA
from .._kube import node_labels
from . import objects, readiness, stack
from .addons import NVIDIA_OPERATOR
from .platforms import Found, quirks
from .settings import Settings, parse


def _remove(cluster: Cluster, task: Task) -> None:
    task.disrupts("remove the GPUs' plugins and drivers", Supply.GPUS, cluster.node_names)
    node_labels.relabel(cluster.client, task, stack.relabel_plans(cluster.bare_nodes, []))


def _downloads(settings: Settings, vendors: Sequence[str]) -> Iterator[Download]:
    if NVIDIA.name in vendors:
        spec, __ = objects.plan(settings, quirks("kubernetes", Found("", host_driver=False)), "any")
        yield Download.of(NVIDIA_OPERATOR, settings.operator, merged(objects.CHART_VALUES, spec))


COMPONENT = Component(
    role="nvidia_gpu",
    parse=parse,
    addons=(NVIDIA_OPERATOR,),
    is_needed=lambda cluster, settings, vendors: cluster.is_for(NVIDIA, vendors),
    converge=stack.apply,
    wait=wait_until_usable(readiness.obstacles),
    obstacles=readiness.obstacles,
    vendor=NVIDIA,
    essential=True,
    remove=_remove,
    downloads=_downloads,
)
