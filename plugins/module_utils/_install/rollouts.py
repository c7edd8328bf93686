"""What the cluster remembers of rollouts, which site.yml and uninstall.yml must know too."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .._base.data import dig
from .._base.task import Change, Error, Task
from .._inventory.nodes import Node
from .._kube import node_labels
from .._kube.client import Client, in_parallel
from .._kube.converge import OWNER, remove
from .._kube.kinds import CONFIG_MAP, NODE

FORMAT_VERSION = 1
# No variable may move it, or a run with other variables would miss it.
NAMESPACE, NAME = "kube-system", "gpuready-rollout"
MANAGER = "gpuready-rollout"
# On a node: its part in the last rollout, and the labels by which we keep an operator from changing its driver.
ENTRY, PINS = "gpuready.cluster/rollout", "gpuready.cluster/rollout-labels"
NVIDIA_DRIVER, AMD_DRIVER, RDMA_DRIVER = "NVIDIA driver", "amdgpu driver", "RDMA driver"
MIG_PROFILE, PARTITIONS = "MIG profile", "partition profile"


@dataclass
class Record:
    # It counts up whenever a rollout starts after one that succeeded.
    number: int = 0
    # Whether nodes or shared objects are held. A rollout that has stopped is neither open nor finished.
    open: bool = False
    finished: bool = True
    # While a bad change is being taken back: why, and what changed.
    stopping: str = ""
    stopping_for: list[str] = field(default_factory=list)
    # What each field of a shared object was. An item has its `path` in the API, `keys`, `value` and `hold`.
    originals: list[dict[str, Any]] = field(default_factory=list)
    # Changes that failed on a node, such as "NVIDIA driver 580.65.06", each with the reason.
    refused: dict[str, str] = field(default_factory=dict)


def stored(text: str, what: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
        version = fields.pop("version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Error(f"{what} is damaged. Put it back as it was, or remove it.") from None
    if version != FORMAT_VERSION:
        raise Error(f"{what} has format version {version}. Upgrade this collection.")
    return fields


def read(client: Client) -> Record:
    text = dig(client.get(CONFIG_MAP, NAME, NAMESPACE), "data", "record.json")
    return Record(**stored(text, f"ConfigMap {NAMESPACE}/{NAME}")) if text else Record()


def write(client: Client, record: Record) -> None:
    data = {"record.json": json.dumps({"version": FORMAT_VERSION, **asdict(record)})}
    client.apply(CONFIG_MAP.new(NAME, NAMESPACE, metadata={"labels": {OWNER: "rollout"}}, data=data))


def remove_all(client: Client, task: Task, nodes: Sequence[Node]) -> None:
    """The cordons of a rollout go with its annotations."""

    def forget(node: Node) -> None:
        task.record(Change("annotate", f"Node {node.name}", {ENTRY: node.annotations[ENTRY]}, {}))
        if not task.check:
            client.apply(NODE.new(node.name, metadata={"uid": node.uid}), manager=MANAGER)

    in_parallel(forget, [node for node in nodes if ENTRY in node.annotations])
    plans = (node_labels.plan(node.name, node.labels, node.annotations, PINS, {}) for node in nodes)
    node_labels.relabel(client, task, list(filter(None, plans)))
    remove(client, task, filter(None, [client.get(CONFIG_MAP, NAME, NAMESPACE)]))
