"""Quarantine on Kubernetes: a cordon and an annotation. Nothing is ever evicted."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ..._base.task import Change, Json, Task
from ..._inventory.nodes import Node
from ..._kube import pods
from ..._kube.client import ApiError, Client
from ..._kube.kinds import NODE, POD
from ..report.schema import Action
from .faults import StoredFault
from .quarantine import QuarantineState

QUARANTINE = "gpuready.cluster/quarantine"
# Server-side apply records that the cordon is ours, and lifts it only while it still is.
_MANAGER = "gpuready-quarantine"


def fault_of(node: Node) -> StoredFault | None:
    return StoredFault.from_text(node.annotations.get(QUARANTINE, ""))


def taken_over(client: Client, node: Node, fault: StoredFault) -> str | None:
    """How it shows that an administrator has stepped in since we cordoned the node."""
    if node.cordoned_by != {_MANAGER}:
        return "someone has cordoned it again"
    if fault.witness:
        namespace, __, name = fault.witness.partition("/")
        if not any(client.items(POD, namespace, fields=f"metadata.name={name}", metadata_only=True)):
            return f"it has been drained, or Pod {fault.witness} was removed"
    return None


class Cordons:
    """`sentinel_pod_for` gives the pod to leave on a node that we hold."""

    action: Action = "cordoned"

    def __init__(
        self, client: Client, task: Task, nodes: Mapping[str, Node], sentinel_pod_for: Callable[[Node], Json]
    ) -> None:
        self._client, self._task, self._nodes, self._sentinel_pod_for = client, task, nodes, sentinel_pod_for
        self._faults = {name: fault for name, node in nodes.items() if (fault := fault_of(node))}

    def state(self) -> QuarantineState:
        held, theirs = {}, {}
        for name, fault in self._faults.items():
            if self._nodes[name].cordoned:
                if how := taken_over(self._client, self._nodes[name], fault):
                    theirs[name] = fault, how
                else:
                    held[name] = fault
        return QuarantineState(held, theirs, {name for name, node in self._nodes.items() if node.cordoned})

    def forget_uncordoned(self) -> None:
        """A node that someone put back by hand keeps only a stale fault."""
        for name, fault in self._faults.items():
            if not self._nodes[name].cordoned:
                self.release(name)
                self._task.record(Change("annotate", f"Node {name}", fault._asdict(), {}))

    def hold(self, node: str, fault: StoredFault) -> None:
        # `kubectl drain` writes nothing to a node that is cordoned already, but it removes this pod.
        try:
            fault = fault._replace(witness=pods.name_of(self._client.create(self._sentinel_pod_for(self._nodes[node]))))
        except ApiError as error:
            self._task.warn(f"A drain of {node} will not be noticed, and a later probe may release it. {error}")
        annotated = {"annotations": {QUARANTINE: fault.as_text()}}
        self._client.apply(NODE.new(node, metadata=annotated, spec={"unschedulable": True}), manager=_MANAGER)

    def release(self, node: str) -> None:
        self._client.apply(NODE.new(node), manager=_MANAGER)
        namespace, __, name = self._faults[node].witness.partition("/")
        if name:
            with contextlib.suppress(ApiError):  # It has ended, and holds nothing.
                self._client.delete(POD.new(name, namespace))
