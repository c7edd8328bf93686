"""Quarantine on Kubernetes: a cordon and an annotation. Nothing is ever evicted."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ..._base.task import Change, Json, Task
from ..._inventory.nodes import Node
from ..._kube import pods
from ..._kube.client import ApiError, Client
from ..._kube.kinds import NODE, POD
from ..marks import Mark
from ..quarantine import Holdings
from ..report.schema import Action

QUARANTINE = "gpuready.cluster/quarantine"
# Server-side apply records that the cordon is ours, and lifts it only while it still is.
_MANAGER = "gpuready-quarantine"


def mark_of(node: Node) -> Mark | None:
    return Mark.from_text(node.annotations.get(QUARANTINE, ""))


def taken_over(client: Client, node: Node, mark: Mark) -> str | None:
    """How it shows that an administrator has stepped in since we cordoned the node."""
    if node.cordoned_by != {_MANAGER}:
        return "someone has cordoned it again"
    if mark.witness:
        namespace, __, name = mark.witness.partition("/")
        if not any(client.items(POD, namespace, fields=f"metadata.name={name}", metadata_only=True)):
            return f"it has been drained, or Pod {mark.witness} was removed"
    return None


class Cordons:
    """`witness_for` gives the pod to leave on a node that we hold."""

    action: Action = "cordoned"

    def __init__(
        self, client: Client, task: Task, nodes: Mapping[str, Node], witness_for: Callable[[Node], Json]
    ) -> None:
        self._client, self._task, self._nodes, self._witness_for = client, task, nodes, witness_for
        self._marks = {name: mark for name, node in nodes.items() if (mark := mark_of(node))}

    def holdings(self) -> Holdings:
        held, theirs = {}, {}
        for name, mark in self._marks.items():
            if self._nodes[name].cordoned:
                if how := taken_over(self._client, self._nodes[name], mark):
                    theirs[name] = mark, how
                else:
                    held[name] = mark
        return Holdings(held, theirs, {name for name, node in self._nodes.items() if node.cordoned})

    def forget_uncordoned(self) -> None:
        """A node that someone put back by hand keeps only a stale mark."""
        for name, mark in self._marks.items():
            if not self._nodes[name].cordoned:
                self.release(name)
                self._task.record(Change("annotate", f"Node {name}", mark._asdict(), {}))

    def hold(self, node: str, mark: Mark) -> None:
        # `kubectl drain` writes nothing to a node that is cordoned already, but it removes this pod.
        try:
            mark = mark._replace(witness=pods.name_of(self._client.create(self._witness_for(self._nodes[node]))))
        except ApiError as error:
            self._task.warn(f"A drain of {node} will not be noticed, and a later probe may release it. {error}")
        annotated = {"annotations": {QUARANTINE: mark.as_text()}}
        self._client.apply(NODE.new(node, metadata=annotated, spec={"unschedulable": True}), manager=_MANAGER)

    def release(self, node: str) -> None:
        self._client.apply(NODE.new(node), manager=_MANAGER)
        namespace, __, name = self._marks[node].witness.partition("/")
        if name:
            with contextlib.suppress(ApiError):  # It has ended, and holds nothing.
                self._client.delete(POD.new(name, namespace))
