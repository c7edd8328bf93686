"""Finding components by their workloads, since Argo CD and plain manifests leave no Helm release."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from .._base.data import contains
from .._base.task import Json
from .._inventory.cards import Vendor
from .._kube.client import Client
from .._kube.converge import annotations_of, gitops_tool, labels_of
from .._kube.kinds import DAEMON_SET, DEPLOYMENT, Kind, title
from .addons import Addon


class Workload(NamedTuple):
    title: str
    namespace: str
    labels: dict[str, str]
    images: tuple[str, ...]
    helm_release: str | None
    tracker: str | None
    # The kind of the object that it belongs to.
    parent: str | None
    # A DaemonSet that selects no node.
    idle: bool

    def image(self, pattern: str) -> str | None:
        return next((name for name in self.images if re.fullmatch(rf"(.*/)?({pattern})([:@].*)?", name)), None)

    def belongs_to(self, addon: Addon) -> bool:
        return bool(self.image(addon.image)) or contains(self.labels, addon.labels)

    def version(self, addon: Addon) -> str | None:
        csv = re.search(r"\.(v?\d+\.\d+\.\d+.*)", self.labels.get("olm.owner", ""))
        tag = csv or re.search(r":([\w.-]+)$", (self.image(addon.image) or "").partition("@")[0])
        return tag[1] if tag else self.labels.get("app.kubernetes.io/version")

    @property
    def manager(self) -> str:
        olm = "OLM" if self.parent == "ClusterServiceVersion" else None
        return self.tracker or olm or ("Helm" if self.helm_release else "unknown")


def parse_workload(item: Json) -> Workload:
    return Workload(
        title=title(item),
        namespace=item["metadata"]["namespace"],
        labels=labels_of(item),
        images=tuple(container["image"] for container in item["spec"]["template"]["spec"]["containers"]),
        helm_release=annotations_of(item).get("meta.helm.sh/release-name"),
        tracker=gitops_tool(item),
        parent=next((owner["kind"] for owner in item["metadata"].get("ownerReferences", [])), None),
        idle=item.get("status", {}).get("desiredNumberScheduled") == 0,
    )


class Workloads:
    """Lists the cluster's workloads when first asked, and no more than once."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def _list(self, kind: Kind) -> list[Workload]:
        return [parse_workload(item) for item in self._client.items(kind)]

    @cached_property
    def _deployments(self) -> list[Workload]:
        return self._list(DEPLOYMENT)

    @cached_property
    def _daemon_sets(self) -> list[Workload]:
        return self._list(DAEMON_SET)

    def find(self, addon: Addon) -> Workload | None:
        """Its main workload. An operand that outlived its operator is not one."""
        found = [item for item in self._deployments if item.belongs_to(addon)]
        found = found or [item for item in self._daemon_sets if item.belongs_to(addon) and not item.parent]
        return min(found, key=lambda item: item.manager != "OLM", default=None)

    def daemon_set(self, image: str) -> Workload | None:
        """One with that image that runs somewhere, and that no operator runs."""
        return next((item for item in self._daemon_sets if item.image(image) and not (item.parent or item.idle)), None)

    def bare_plugin(self, vendor: Vendor) -> Workload | None:
        """A device plugin that no operator runs. A second one would fight it for the GPUs."""
        return self.daemon_set(vendor.plugin_image)
