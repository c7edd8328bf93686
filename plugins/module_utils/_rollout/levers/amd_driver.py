"""The amdgpu driver. KMM loads a version on a node once the DeviceConfig and the node's label both name it."""

from __future__ import annotations

from collections.abc import Sequence

from ..._amd import objects
from ..._amd.settings import DEFAULT_POOL, Settings
from ..._base.data import dig
from ..._base.task import Error, Json
from ..._base.text import listing
from ..._install import rollouts
from ..._inventory.cards import AMD
from ..._inventory.nodes import Node
from ..._kube.converge import is_ours
from ..._kube.kinds import DEVICE_CONFIG, NODE, POD, title
from ..._kube.obstacles import Obstacle
from ..shared import Fields
from .base import Context, Lever

_VERSION = ("spec", "driver", "version")
_AUTOMATIC = ("spec", "driver", "upgradePolicy", "enable")


def restart_operands(context: Context, node: Node, config: Json, suffix: str = "") -> list[Json]:
    """Delete the node's pods of this DeviceConfig, and return them."""
    names = tuple(f"{name}-" for name in objects.operands(config) if name.endswith(suffix))
    here = context.client.items(POD, config["metadata"]["namespace"], fields=f"spec.nodeName={node.name}")
    found = [pod for pod in here if pod["metadata"]["name"].startswith(names)]
    for pod in found:
        context.client.delete(pod)
    return found


class AmdDriver(Lever):
    title, role = rollouts.AMD_DRIVER, "amd_gpu"

    def __init__(self, context: Context, settings: Settings) -> None:
        self._context, self._configs = context, list[Json]()
        self._wanted = {
            pool.name: dig(pool.spec, "driver", "version")
            or dig(settings.spec, "driver", "version")
            or settings.driver_version_of(pool)
            for pool in settings.pools or [DEFAULT_POOL]
        }

    def refresh(self) -> None:
        configs = self._context.watcher.objects(DEVICE_CONFIG)
        self._configs = [item for item in configs if is_ours(item) and dig(item, "spec", "driver", "enable")]

    def _config(self, node: Node) -> Json:
        return objects.config_for(node, self._configs) if node.has(AMD) else {}

    def wanted(self, node: Node) -> str | None:
        return self._wanted.get(dig(self._config(node), "metadata", "name"))

    def running(self, node: Node) -> str | None:
        return node.labels.get(objects.version_label(config)) if (config := self._config(node)) else None

    def resting(self, node: Node) -> str | None:
        return self._context.shared.original(config, *_VERSION) if (config := self._config(node)) else None

    def reboot(self, node: Node) -> str | None:
        if (self.running(node) or "").startswith(("5.", "6.0", "6.1", "6.2", "6.3")):
            return "AMD advises a reboot after leaving a driver of 6.3 or older. A node that needs one is put back."
        return None

    def holds(self, nodes: Sequence[Node]) -> Fields:
        shared = self._context.shared
        return {shared.field(item, *_AUTOMATIC): False for item in self._configs if shared.original(item, *_AUTOMATIC)}

    def naming(self, node: Node, value: str) -> Fields:
        return {self._context.shared.field(self._config(node), *_VERSION): value}

    def advance(self, node: Node, value: str) -> Obstacle | None:
        config = self._config(node)
        if self.running(node) != value:
            # They hold the module open. The operator's own upgrade deletes them too.
            restart_operands(self._context, node, config)
            labels = {objects.version_label(config): value}
            self._context.client.merge(NODE.new(node.name), {"metadata": {"labels": labels}})
        elif dig(config, "status", "nodeModuleStatus", node.name, "containerImage", default="").endswith(f"-{value}"):
            return None
        return Obstacle(node.name, "driver-install", f"KMM has not loaded {self.title} {value} on {node.name}.")

    def conclude(self, nodes: Sequence[Node], forward: bool) -> None:
        shared, fields, behind = self._context.shared, {}, []
        for node in nodes:
            if (config := self._config(node)) and (value := (forward and self.wanted(node)) or self.resting(node)):
                fields[shared.field(config, *_VERSION)] = value
                if self.running(node) not in (None, value) and shared.original(config, *_AUTOMATIC):
                    behind.append(node.name)
        if behind:
            raise Error(
                f"{listing(behind)} run another driver than {listing(map(title, self._configs))} would name, and its "
                "upgradePolicy would drain and reboot them. So the rollout stays open, with that policy off. Mend or "
                "remove those nodes and run it again, or run it with the old variables."
            )
        shared.commit(fields)
