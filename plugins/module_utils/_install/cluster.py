"""One look at a cluster, which every component of a run shares."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from .._inventory.cards import Vendor
from .._inventory.nodes import Node, parse_node, read_nodes
from .._kube.client import Client, connect
from .._kube.connection import Access
from .._kube.kinds import NODE
from .._kube.watch import Watcher
from .workloads import Workloads


class Cluster:
    """Each part is read when it is first asked for, and no more than once."""

    def __init__(self, client: Client, watcher: Watcher) -> None:
        self.client, self.watcher = client, watcher
        self.workloads = Workloads(client)

    @cached_property
    def nodes(self) -> list[Node]:
        return read_nodes(self.watcher)

    @cached_property
    def bare_nodes(self) -> list[Node]:
        """The nodes, where what NFD found in them does not matter."""
        return list(self.watcher.view(NODE, parse_node))

    @property
    def node_names(self) -> list[str]:
        return [node.name for node in self.bare_nodes]

    def is_for(self, vendor: Vendor, named: Sequence[str]) -> bool:
        """Whether gpuready_vendors names the vendor, or names none and a node has its GPUs."""
        return vendor.name in named if named else any(node.has(vendor) for node in self.nodes)


@contextlib.contextmanager
def open_cluster(access: Access) -> Iterator[Cluster]:
    with connect(access) as client, Watcher(client) as watcher:
        yield Cluster(client, watcher)
