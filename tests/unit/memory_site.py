"""site.yml and uninstall.yml on a cluster in memory: two AMD nodes, and two NVIDIA nodes with InfiniBand."""

from unit.builders import params
from unit.memory import MemoryClient, MemoryHelm

from plugins.module_utils._base.task import Task
from plugins.module_utils._install import helm, releases
from plugins.module_utils._install.cluster import Cluster
from plugins.module_utils._install.guard import guarded
from plugins.module_utils._install.site import Site
from plugins.module_utils._kube import kinds
from plugins.module_utils._kube.watch import Watcher
from plugins.module_utils._site import plan, removal
from plugins.module_utils._site.components import COMPONENTS
from plugins.modules import removal as removal_module
from plugins.plugin_utils._roles import MODULES

DEVICES = {"amd": ["1002:74a1:1200", "1002:73ff:0300"], "nvidia": ["10de:2330:0302", "15b3:1021:0207"]}
FILES = {"counters.csv": "DCGM_FI_DEV_GPU_UTIL, gauge, Busy"}


def pod(name, node, limits=(), namespace="train", metadata=None, **spec):
    container = {"name": "main", "image": "train", "resources": {"limits": dict.fromkeys(limits, "1")}}
    spec = {"nodeName": node, "containers": [container], **spec}
    return kinds.POD.new(name, namespace, metadata=metadata, spec=spec, status={"phase": "Running"})


def deployment(name, namespace, image="serve", metadata=None, **spec):
    template = {"spec": {**pod(name, None, ["nvidia.com/gpu"])["spec"], **spec}}
    template["spec"]["containers"][0]["image"] = image
    return kinds.DEPLOYMENT.new(name, namespace, metadata=metadata, spec={"template": template})


def _node(name, vendor, pool):
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    yield kinds.NODE.new(name, metadata={"labels": {"pool": pool}}, spec={}, status=status)
    elements = [
        {"attributes": dict(zip(("vendor", "device", "class"), text.split(":"), strict=True))}
        for text in DEVICES[vendor]
    ]
    features = {
        "instances": {"pci.device": {"elements": elements}},
        "flags": {"kernel.loadedmodule": {"elements": {"amdgpu": {}, "nvidia": {}}}},
    }
    labels = {"nfd.node.kubernetes.io/node-name": name}
    yield kinds.NODE_FEATURE.new(name, "nfd", metadata={"labels": labels}, spec={"features": features})


class MemorySite:
    def __init__(self, monkeypatch):
        self.client = MemoryClient()
        self.helm = MemoryHelm(self.client)
        self.warnings = []
        monkeypatch.setattr(helm, "helm_for", self.helm)
        for vendor in DEVICES:
            for pool in ("a", "b"):
                self.client.add(*_node(f"{vendor}-{pool}", vendor, pool))
        self.client.add(kinds.SECRET.new("registry", "default", type="Opaque", data={"a": "Yg=="}))
        self.client.add(deployment("inference", "serving"))

    def _roles(self, variables):
        roles = {}
        for component in COMPONENTS:
            module, given = MODULES[component.role], {}
            for option in module.ARGUMENT_SPEC:
                for name in (f"{component.role}_{option}", f"gpuready_{option}"):
                    if name in variables:
                        given[option] = variables[name]
            roles[component.role] = {**params(module, **given), "files": FILES}
        return roles

    def converge(self, variables, check=False):
        """Return the changes."""
        task, roles = Task(check=check, warn=self.warnings.append), self._roles(variables)
        allowed = variables.get("gpuready_allow_disruption", False)
        with Watcher(self.client) as watcher:
            idle = plan.make(Cluster(self.client, watcher), task, roles, roles, [], allowed).idle
        for component in COMPONENTS:
            if component.role not in idle:
                with Watcher(self.client) as watcher:
                    cluster, settings = Cluster(self.client, watcher), component.parse(roles[component.role])
                    guarded(cluster, task, lambda own: component.converge(cluster, own, settings), allowed)  # noqa: B023
        return task.changes

    def uninstall(self, allow_disruption=False):
        with Watcher(self.client) as watcher:
            cluster, site = Cluster(self.client, watcher), Site.from_params(params(removal_module))
            return guarded(cluster, Task(), lambda own: removal.uninstall(cluster, own, site), allow_disruption)

    def values(self, addon):
        release = releases.find(self.client, addon)
        return release and release.values
