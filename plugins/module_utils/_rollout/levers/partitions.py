"""AMD's partition layouts. Nodes name a profile in one ConfigMap, and a change to it would reach them all at once.

So each layout gets a second name with its digest, and nodes move between those.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._amd import objects
from ..._amd.objects import PARTITION_LABEL, PROFILES, alias, profile_of
from ..._amd.settings import Settings
from ..._base.data import dig
from ..._base.task import Error, Json
from ..._install import rollouts
from ..._inventory.nodes import Node
from ..._kube.client import ApiError
from ..._kube.converge import is_ours
from ..._kube.kinds import CONFIG_MAP, DEVICE_CONFIG, NODE, POD
from ..._kube.obstacles import Obstacle
from ..shared import Field, Fields
from .amd_driver import restart_operands
from .base import Context, Lever, waiting

_STATE = f"{PARTITION_LABEL}-state"
_FILE = ("data", "config.json")
# The manager says `failure` while a GPU is still open or its file is still the old one, and tries again.
_FAILURE_SECONDS = 300


class Partitions(Lever):
    title, role, keeps_speed = rollouts.PARTITIONS, "amd_gpu", False
    # AMD's way to get its own operands off the GPUs.
    taint = {"key": "amd-dcm", "value": "up", "effect": "NoExecute"}  # noqa: RUF012

    def __init__(self, context: Context, settings: Settings) -> None:
        self._context, self._wanted = context, settings.partition_profiles
        self._configs: list[Json] = []
        # By DeviceConfig: its file, the profiles that were in it, and the second names that it has now.
        self._files: dict[str, tuple[Field, Json, Json]] = {}
        for config in filter(is_ours, context.watcher.objects(DEVICE_CONFIG)):
            name, metadata = dig(config, "spec", "configManager", "config", "name"), config["metadata"]
            if name and (item := context.client.get(CONFIG_MAP, name, metadata["namespace"])) and is_ours(item):
                before = json.loads(context.shared.original(item, *_FILE)).get(PROFILES, {})
                names = json.loads(dig(item, *_FILE)).get(PROFILES, {})
                names = {name: layout for name, layout in names.items() if name != profile_of(name)}
                names.update({alias(*pair): pair[1] for pair in (*before.items(), *self._wanted.items())})
                self._files[metadata["name"]] = context.shared.field(item, *_FILE), before, names
                self._configs.append(config)

    def _before(self, node: Node) -> Json:
        config = objects.config_for(node, self._configs) if PARTITION_LABEL in node.labels else {}
        return self._files[config["metadata"]["name"]][1] if config else {}

    @staticmethod
    def _alias_in(profiles: Json, node: Node) -> str | None:
        name = profile_of(node.labels.get(PARTITION_LABEL, ""))
        return alias(name, profiles[name]) if name in profiles else None

    def wanted(self, node: Node) -> str | None:
        return self._alias_in(self._wanted, node)

    def resting(self, node: Node) -> str | None:
        return self._alias_in(self._before(node), node)

    def running(self, node: Node) -> str | None:
        label = node.labels.get(PARTITION_LABEL, "")
        return self.resting(node) if label == profile_of(label) else label

    def _texts(self, forward: bool) -> Fields:
        return {
            field: objects.file_text({PROFILES: {**(self._wanted if forward else before), **names}})
            for field, before, names in self._files.values()
        }

    def holds(self, nodes: Sequence[Node]) -> Fields:
        return self._texts(forward=False)

    def advance(self, node: Node, value: str) -> Obstacle | None:
        if self.running(node) != value:
            self._patch(node, {PARTITION_LABEL: value, _STATE: None}, tainted=True)
            return waiting(node, f"{node.name} has not taken up {self.title} {value}.")
        if self.taint not in ({key: item.get(key) for key in ("key", "value", "effect")} for item in node.taints):
            return None
        state = node.labels.get(_STATE)
        if state == "success":
            self._patch(node, {}, tainted=False)
        evidence = f"The {self.title} {value} on {node.name} is at {state or 'its start'}."
        if state == "failure":
            return Obstacle(node.name, "partition-failed", evidence, patience=_FAILURE_SECONDS)
        return waiting(node, evidence)

    def _patch(self, node: Node, labels: dict[str, str | None], tainted: bool) -> None:
        """Taints are one list, so this must not overtake another writer. The next call tries again."""
        live = self._context.client.get(NODE, node.name)
        taints = [item for item in live["spec"].get("taints", []) if item["key"] != "amd-dcm"]
        metadata = {"labels": labels, "resourceVersion": live["metadata"]["resourceVersion"]}
        try:
            self._context.client.merge(
                live, {"metadata": metadata, "spec": {"taints": taints + [self.taint] * tainted}}
            )
        except ApiError as error:
            if error.status != 409:
                raise

    def _relabel(self, node: Node, value: str) -> None:
        self._context.client.merge(NODE.new(node.name), {"metadata": {"labels": {PARTITION_LABEL: value}}})

    def conclude(self, nodes: Sequence[Node], forward: bool) -> None:
        context, renamed, behind = self._context, [], False
        for node in nodes:
            running, final = self.running(node), self.wanted(node) if forward else self.resting(node)
            if running and final and running != final:
                behind = True
                self._relabel(node, running)
            elif running and running == node.labels[PARTITION_LABEL]:
                renamed.append(node)
        if forward or behind:
            context.shared.commit(self._texts(forward))
        # A running manager may still have the old file, in which the plain name means the old layout.
        old = [
            pod
            for node in (renamed if forward else ())
            for pod in restart_operands(context, node, objects.config_for(node, self._configs), "config-manager")
        ]
        uids = {pod["metadata"]["uid"] for pod in old}
        if old:
            live = context.watcher.view(POD, _uid, namespace=old[0]["metadata"]["namespace"])
            if not context.watcher.until(lambda: uids.isdisjoint(live), context.timeout):
                raise Error("The partition manager's old pods have not ended. Run this again.")
        for node in renamed:
            self._relabel(node, profile_of(node.labels[PARTITION_LABEL]))


def _uid(item: Json) -> str:
    return item["metadata"]["uid"]
