"""Each node's part in a rollout.

It is written to the node in one request with its cordon, so a kill cannot part them.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Literal

from .._install import rollouts
from .._inventory.nodes import Node
from .._kube.client import Client
from .._kube.kinds import NODE
from .._probe.health.cordons import QUARANTINE

Step = Literal["draining", "changing", "proving", "restoring", "reproving", "done", "rolled-back", "failed", "skipped"]
IN_FLIGHT = ("draining", "changing", "proving", "restoring", "reproving")
Figures = dict[str, float]
# A lever's title to a value.
Values = dict[str, str]


def in_words(values: Values) -> list[str]:
    """As a record's `refused` names them, such as "NVIDIA driver 580.65.06"."""
    return [f"{title} {value}" for title, value in values.items()]


@dataclass
class Entry:
    rollout: int
    step: Step
    goal: Values
    previous: Values
    # When it was cordoned, in seconds since 1970.
    since: int = 0
    # The field managers of a cordon that it had before ours.
    cordoned_by: list[str] = field(default_factory=list)
    # It could not be restored, and stays cordoned until it passes.
    broken: bool = False
    partners: list[str] = field(default_factory=list)
    before: Figures = field(default_factory=dict)
    after: Figures = field(default_factory=dict)
    restored: Figures = field(default_factory=dict)
    why: str = ""

    @property
    def in_flight(self) -> bool:
        return self.step in IN_FLIGHT

    @property
    def changes(self) -> list[str]:
        return in_words(self.goal)


def parse(text: str, node: str) -> Entry:
    return Entry(**rollouts.stored(text, f"The annotation {rollouts.ENTRY} of {node}"))


class Entries(dict[str, Entry]):
    """By node name. They are read once, since only the holder of the rollout's lease writes them."""

    def __init__(self, client: Client, nodes: Iterable[Node]) -> None:
        marked = (node for node in nodes if rollouts.ENTRY in node.annotations)
        super().__init__({node.name: parse(node.annotations[rollouts.ENTRY], node.name) for node in marked})
        self._client = client

    def save(self, node: Node, entry: Entry) -> None:
        """The server keeps a cordon for as long as any field manager claims it, so someone else's outlasts ours."""
        self[node.name] = entry
        text = json.dumps({"version": rollouts.FORMAT_VERSION, **asdict(entry)})
        cordon = {"spec": {"unschedulable": True}} if entry.in_flight or entry.broken else {}
        metadata = {"uid": node.uid, "annotations": {rollouts.ENTRY: text}}
        self._client.apply(NODE.new(node.name, metadata=metadata, **cordon), manager=rollouts.MANAGER)

    def forget(self, node: Node) -> None:
        del self[node.name]
        self._client.apply(NODE.new(node.name, metadata={"uid": node.uid}), manager=rollouts.MANAGER)

    def cordon_again(self, node: Node) -> None:
        """NVIDIA's driver pod uncordons its node when it starts, whoever had cordoned it."""
        for manager in self[node.name].cordoned_by[:1]:
            item = NODE.new(node.name, metadata={"uid": node.uid}, spec={"unschedulable": True})
            # An apply takes away whatever else its manager had applied, such as a quarantine's annotation.
            if QUARANTINE in node.annotations:
                item["metadata"]["annotations"] = {QUARANTINE: node.annotations[QUARANTINE]}
                self._client.apply(item, manager=manager)
            else:
                self._client.merge(item, {"spec": item["spec"]}, manager)
        self.save(node, self[node.name])
