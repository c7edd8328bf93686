"""The RDMA adapters and networks, as a component."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._base.task import Supply, Task
from .._install.cluster import Cluster
from .._install.component import Component, Download, always, wait_until_usable
from .._kube.converge import surplus
from . import losses, objects, readiness, stack
from .addons import EFA_PLUGIN, KINDS, NETWORK_OPERATOR
from .settings import Settings, parse


def _remove(cluster: Cluster, task: Task) -> None:
    task.disrupts("remove the adapters' plugins", Supply.ADAPTERS, cluster.node_names)
    networks = losses.network_names(surplus(cluster.client, NETWORK_OPERATOR.name, KINDS))
    task.disrupts("remove the RDMA networks", Supply.NETWORKS, networks)


def _downloads(settings: Settings, _vendors: Sequence[str]) -> Iterator[Download]:
    if settings.mode == "efa":
        yield Download.of(EFA_PLUGIN, settings.efa_plugin, {})
    elif settings.mode != "none":
        release = f"v{settings.operator.version or NETWORK_OPERATOR.pin}"
        policy = objects.policy(settings, settings.mode, release, openshift=False, multus=True, driver=None)
        yield Download.of(NETWORK_OPERATOR, settings.operator, objects.chart_values("kubernetes"), [policy])


COMPONENT = Component(
    role="rdma_network",
    parse=parse,
    addons=(NETWORK_OPERATOR, EFA_PLUGIN),
    is_needed=always,
    converge=stack.apply,
    wait=wait_until_usable(readiness.obstacles),
    obstacles=readiness.obstacles,
    vendor=None,
    essential=True,
    remove=_remove,
    downloads=_downloads,
)
