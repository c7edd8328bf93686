"""Who uses what a change would take away."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from .._base.data import dig
from .._base.task import Disruption, Json, Supply
from .._inventory.occupancy import limits_of, node_of, wants_gpus
from .._inventory.rdma import is_rdma, networks_of
from .._kube import kinds, pods
from .._kube.client import Client
from .._kube.converge import is_ours, root_owner
from .._kube.kinds import title
from . import releases

_GPU_METRIC = re.compile("gpu|dcgm", re.IGNORECASE)


class _Pod(NamedTuple):
    """The little that is kept of a pod, since a cluster may have 100,000."""

    name: str
    node: str | None
    gpus: bool
    adapters: bool
    networks: list[str]


class Users:
    """`deleted` holds the titles of what the same run deletes. That is nobody's loss."""

    def __init__(self, client: Client, deleted: Collection[str]) -> None:
        self._client, self._deleted = client, deleted

    def of(self, disruption: Disruption) -> list[str]:
        supply, where = disruption.supply, disruption.where
        if supply is Supply.GPUS:
            return [pod.name for pod in self._pods if pod.gpus and pod.node in where]
        if supply is Supply.ADAPTERS:
            return [pod.name for pod in self._pods if pod.adapters and pod.node in where]
        if supply is Supply.NETWORKS:
            return [pod.name for pod in self._pods if not where.isdisjoint(pod.networks)]
        if supply is Supply.PULL_SECRETS:
            return [user for secret in sorted(where) for user in self._pulling_with(*secret.split("/"))]
        if supply is Supply.METRICS_API:
            return [title(item) for item in self._autoscalers if _custom_metrics(item)]
        triggered = [
            item
            for item in self._client.items(kinds.SCALED_OBJECT)
            if _GPU_METRIC.search(json.dumps(item["spec"].get("triggers")))
        ]
        scaled = [item for item in self._autoscalers if _GPU_METRIC.search(json.dumps(_custom_metrics(item)))]
        return [title(item) for item in (*scaled, *triggered)]

    @cached_property
    def _pods(self) -> list[_Pod]:
        return [
            _Pod(
                pods.name_of(pod),
                node_of(pod),
                wants_gpus(pod["spec"]),
                any(map(is_rdma, limits_of(pod["spec"]))),
                networks_of(pod),
            )
            for pod in self._client.items(kinds.POD, fields=pods.ACTIVE)
        ]

    @cached_property
    def _autoscalers(self) -> list[Json]:
        return [item for item in self._client.items(kinds.HPA) if title(item) not in self._deleted]

    def _pulling_with(self, namespace: str, secret: str) -> list[str]:
        """Our own releases and operands stop naming the secret in the same run."""
        running = self._client.items(kinds.POD, namespace, fields=pods.ACTIVE)
        accounts = self._client.items(kinds.SERVICE_ACCOUNT, namespace)
        naming = [
            item
            for item in (*running, *accounts)
            if {"name": secret} in item.get("spec", item).get("imagePullSecrets", [])
        ]
        roots: dict[str, bool] = {}
        users = []
        for item in naming:
            owner = next((link["uid"] for link in item["metadata"].get("ownerReferences", [])), item["metadata"]["uid"])
            if owner not in roots:
                roots[owner] = self._is_installed_by_us(root_owner(self._client, item))
            if not roots[owner]:
                users.append(title(item))
        return users

    def _is_installed_by_us(self, item: Json) -> bool:
        return is_ours(item) or releases.release_of(item) in self._our_releases or item["kind"] == kinds.CSV.name

    @cached_property
    def _our_releases(self) -> set[tuple[str, str]]:
        return releases.ours(self._client.items)


def _custom_metrics(autoscaler: Json) -> list[Json]:
    metrics = dig(autoscaler, "spec", "metrics", default=[])
    return [item[item["type"].lower()]["metric"] for item in metrics if item["type"] in ("Pods", "Object")]
