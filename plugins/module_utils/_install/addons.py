"""An addon is one thing that Helm or OLM installs. Each component's package describes its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from .._base.task import Json
from .._kube.client import Client
from .._kube.kinds import Kind

NAME_LABEL = "app.kubernetes.io/name"


class Package(NamedTuple):
    """How OpenShift installs an addon."""

    name: str
    catalog: str
    # It may hold {minor}, the first two numbers of the version.
    channel: str
    namespace: str
    # Whether its CSV wants an OperatorGroup that targets its own namespace, or one for all.
    own_namespace: bool
    # Red Hat's own operators are numbered by OpenShift's release, so theirs is the catalog's to choose.
    pin: str | None = None
    # What stands before the version in the name of its CSV.
    version_prefix: str = "v"


class Addon(NamedTuple):
    name: str
    # What its makers call it.
    title: str
    repository: str
    chart: str
    pin: str
    namespace: str
    release: str
    # Kinds that come with it.
    kinds: tuple[Kind, ...]
    # The image of its main workload, without registry and tag, and the labels that this workload carries.
    image: str
    labels: dict[str, str]
    # Other addons that it cannot work without.
    needs: tuple[Addon, ...]
    # The kinds of the objects that we make for it. They are removed before it, in this order.
    objects: tuple[Kind, ...]
    # Anyone's objects that would stop working without it, or could never be deleted.
    dependants: Callable[[Client], Iterable[Json]]
    # The kinds of our objects that those rely on too, and that stay while there are any.
    shared_objects: tuple[Kind, ...] = ()
    # The kind for which its operator makes operands.
    policy: Kind | None = None
    # Values that we set only at times. Any other that a release has, and a run lacks, was the user's.
    optional_values: tuple[str, ...] = ()
    package: Package | None = None
    privileged: bool = True
    # On OpenShift, its operator gives its namespace to the platform's Prometheus, unless a label says no.
    joins_platform_monitoring: bool = False
    # Values that name an image or its place, to upstream's. They may hold {version}.
    images: Mapping[str, str] = {}
    # Values that take pull secrets, to their form: "names", "references", or "first" for one name.
    pull_secrets: Mapping[str, str] = {}
    # AMD's delete hooks destroy other people's objects, so hooks run at removal only where this says so.
    delete_hooks: bool = False

    def spell(self, version: str) -> str:
        """The version as the chart's repository writes it."""
        prefix = "v" if self.pin.startswith("v") else ""
        return prefix + version.strip().lstrip("vV")


def objects_of(*kinds: Kind) -> Callable[[Client], Iterable[Json]]:
    return lambda client: (item for kind in kinds for item in client.items(kind))
