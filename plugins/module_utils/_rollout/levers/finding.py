"""The levers that a cluster has, in the order that a node takes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.data import dig
from ..._kube.kinds import CLUSTER_POLICY, NIC_POLICY
from ..._nvidia.objects import driver_image
from . import driver_pods
from .amd_driver import AmdDriver
from .base import Context, Lever
from .driver_pods import DriverPods
from .mig import Mig
from .partitions import Partitions


def levers_of(context: Context, settings: Mapping[str, Any]) -> Iterator[Lever]:
    """`settings` has those roles whose objects are ours to write."""
    if rdma := settings.get("rdma_network"):
        for policy in context.watcher.objects(NIC_POLICY):
            if "ofedDriver" in policy["spec"]:
                version = dig(rdma.spec, "ofedDriver", "version") or rdma.driver_version
                yield DriverPods(context, driver_pods.RDMA, policy, version, {})
    if nvidia := settings.get("nvidia_gpu"):
        for policy in context.watcher.objects(CLUSTER_POLICY):
            if dig(policy, "spec", "driver", "enabled", default=True):
                version = dig(nvidia.operator.values, "driver", "version") or nvidia.driver_version
                yield DriverPods(context, driver_pods.GPU, policy, version and str(version), driver_image(nvidia))
            yield Mig(context, policy, nvidia)
    if amd := settings.get("amd_gpu"):
        yield AmdDriver(context, amd)
        yield Partitions(context, amd)
