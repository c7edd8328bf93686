"""Telling a node that has lost GPUs from one whose device plugin or kubelet is only restarting.

The probe's account may list nodes and pods but not watch them, so this asks again.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from ...._base.task import Json, Task
from ...._base.text import listing
from ...._inventory.nodes import Node, parse_node
from ...._kube import pods
from ...._kube.client import Client, in_parallel
from ...._kube.kinds import NODE, POD
from ...._kube.obstacles import Obstacle
from ...._ready.gpus import missing_gpus

_POLL_SECONDS = 2
# After a reboot the plugin waits for the driver, which an operator may have to build.
_SLOWEST_START = timedelta(minutes=15)
# The kubelet reports a plugin's GPUs some seconds after it has registered.
_SLOWEST_REPORT = timedelta(seconds=30)


def wait_for_gpus(client: Client, task: Task, nodes: Sequence[Node], short: Mapping[str, Obstacle]) -> list[Node]:
    """Give each node in `short` its obstacle's patience. Return `nodes` as they are then."""
    current, start = {node.name: node for node in nodes}, time.monotonic()

    def read(name: str) -> None:
        for item in client.items(NODE, fields=f"metadata.name={name}"):
            current[name] = replace(parse_node(item), scan=current[name].scan)

    waiting = [name for name, obstacle in short.items() if obstacle.patience]
    if waiting:
        task.progress(f"Waiting to see whether the GPUs of {listing(waiting)} come back")
    while waiting:
        time.sleep(_POLL_SECONDS)
        in_parallel(read, waiting)
        waited = time.monotonic() - start
        waiting = [
            name
            for name in waiting
            if current[name].vendors and missing_gpus(current[name]) and waited < short[name].patience
        ]
    return list(current.values())


def restarting_plugin(client: Client, node: str) -> str | None:
    there = client.items(POD, fields=f"spec.nodeName={node},{pods.ACTIVE}")
    return next(
        (pods.name_of(pod) for pod in there if "device-plugin" in pod["metadata"]["name"] and _in_flux(pod)), None
    )


def _in_flux(pod: Json) -> bool:
    if "deletionTimestamp" in pod["metadata"]:
        return True
    changed = pods.condition(pod, "Ready").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
    age = datetime.now(timezone.utc) - datetime.strptime(changed, "%Y-%m-%dT%H:%M:%S%z")
    if pods.is_true(pod, "Ready"):
        return age < _SLOWEST_REPORT
    trouble = pods.trouble(pod)
    # A plugin crashes on a card that has fallen off the bus.
    return age < _SLOWEST_START and not (trouble and trouble.cause == "crash-loop")
