"""Refusing a change that would pull GPUs from under running pods."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from .._base.task import Error
from .._base.text import listing
from .._kube.client import Client
from .occupancy import gpu_pods


def refuse_disruption(client: Client, changes: Mapping[str, Collection[str]], allowed: bool) -> None:
    """`changes` maps what would happen to the nodes that it would happen on."""
    if allowed or not any(changes.values()):
        return
    running = gpu_pods(client)
    for what, nodes in changes.items():
        if pods := [pod for node in nodes for pod in running.get(node, ())]:
            raise Error(
                f"This would {what} under running GPU pods: {listing(pods, 20)}. "
                "Stop them, or set gpuready_allow_disruption: true."
            )
