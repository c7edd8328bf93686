"""The one interface of everything that site.yml brings up. A component is what one role manages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from .._base.data import merged
from .._base.task import Json, Params, Result, Task
from .._inventory.cards import Vendor
from .._kube.connection import Access
from .._kube.obstacles import Check, require_ready
from .addons import Addon
from .cluster import Cluster, open_cluster
from .guard import guarded
from .provider import Request
from .site import Site


class HasSite(Protocol):
    @property
    def site(self) -> Site: ...


S = TypeVar("S", bound=HasSite)


class Download(NamedTuple):
    """A chart to render for its images, and the objects of ours that name images too."""

    addon: Addon
    version: str
    values: Json
    objects: Sequence[Json] = ()

    @classmethod
    def of(cls, addon: Addon, request: Request, values: Json, objects: Sequence[Json] = ()) -> Download:
        return cls(addon, request.version or addon.pin, merged(values, request.values), objects)


@dataclass(frozen=True)
class Component(Generic[S]):
    """`S` is its settings. No field has a default, so that leaving one out is a type error."""

    role: str
    # Checks the role's options. It needs no cluster.
    parse: Callable[[Params], S]
    # What it installs. Each addon says what it needs, what we make for it and who depends on it.
    addons: tuple[Addon, ...]
    # Whether site.yml runs it. The names are those of gpuready_vendors, if that is set.
    is_needed: Callable[[Cluster, S, Sequence[str]], bool]
    # Makes the cluster match, and tells the task what that takes from workloads. It is rehearsed first.
    converge: Callable[[Cluster, Task, S], Result]
    # The role's own wait after converging. What it returns is added to the result.
    wait: Callable[[Cluster, Task, S, Result], Result]
    # What keeps GPUs from being usable. site.yml waits for all components' obstacles at once.
    obstacles: Check
    # The vendor whose GPUs it serves. Its obstacles count only where gpuready_vendors allows that vendor.
    vendor: Vendor | None
    # Whether training needs it. If not, site.yml runs it after that wait, and its failure does not stop the probe.
    essential: bool
    # For uninstall.yml: removes what it owns beside its addons, and tells the task what workloads lose.
    remove: Callable[[Cluster, Task], None]
    # For the mirror list. The names are the vendors to list for.
    downloads: Callable[[S, Sequence[str]], Iterable[Download]]

    def run(self, params: Params, task: Task) -> Result:
        """The whole of its module."""
        settings = self.parse(params)
        with open_cluster(Access.from_params(params)) as cluster:
            result = guarded(
                cluster, task, lambda own: self.converge(cluster, own, settings), params["allow_disruption"]
            )
            if params["wait"] and not task.check:
                result.update(self.wait(cluster, task, settings, result))
        return result


def always(_cluster: Cluster, _settings: object, _vendors: Sequence[str]) -> bool:
    return True


def wait_until_usable(obstacles: Check) -> Callable[[Cluster, Task, HasSite, Result], Result]:
    def wait(cluster: Cluster, task: Task, settings: HasSite, _result: Result) -> Result:
        require_ready(cluster.client, task, obstacles, settings.site.timeout, after_change=bool(task.changes))
        return {}

    return wait
