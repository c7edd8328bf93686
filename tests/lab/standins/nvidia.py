"""The NVIDIA GPU Operator: DaemonSets and a status for the oldest ClusterPolicy, and what they do to a node."""

import json

from .. import machines
from ..crds import CLUSTER_POLICY
from . import drivers, exporters
from .cluster import NODES, Workload, labels_of, now

OPERATOR = {"app.kubernetes.io/component": "gpu-operator"}
GPU_LABELS = [f"feature.node.kubernetes.io/pci-{kind}10de.present" for kind in ("", "0300_", "0302_")]
PLATFORM_MONITORING = "openshift.io/cluster-monitoring"
PRESENT = {"nvidia.com/gpu.present": "true"}
# A section of the spec: its DaemonSet, and the image that OLM would give it.
OPERANDS = {
    "driver": ("nvidia-driver-daemonset", "nvcr.io/nvidia/driver:595.91.07"),
    "toolkit": ("nvidia-container-toolkit-daemonset", "nvcr.io/nvidia/k8s/container-toolkit:v1.20.0"),
    "devicePlugin": ("nvidia-device-plugin-daemonset", "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"),
    "dcgmExporter": ("nvidia-dcgm-exporter", "nvcr.io/nvidia/k8s/dcgm-exporter:4.6.0-4.8.3-distroless"),
}
MIG_DEVICES = {"all-disabled": 1, "all-1g.10gb": 7, "all-3g.40gb": 2}


def reconcile(cluster, operator):
    namespace = operator["metadata"]["namespace"]
    home = cluster.api.get(f"/api/v1/namespaces/{namespace}")
    if namespace == "nvidia-gpu-operator" and PLATFORM_MONITORING not in labels_of(home):
        cluster.api.merge(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {PLATFORM_MONITORING: "true"}}})
    gpu_nodes = [name for name, node in cluster.nodes.items() if any(label in labels_of(node) for label in GPU_LABELS)]
    for node in cluster.nodes:
        cluster.label(node, PRESENT if node in gpu_nodes else {}, "nvidia.com/gpu.present")
    for policy in sorted(cluster.items(CLUSTER_POLICY), key=lambda item: item["metadata"]["creationTimestamp"])[:1]:
        # With no GPU at all it is ready too.
        operands = list(_operands(cluster, policy["spec"]))
        ready = not gpu_nodes or cluster.run(policy, namespace, operands)
        for workload in (item for item in operands if item.on_delete):
            drivers.upgrade(cluster, workload, policy["spec"]["driver"], "gpu")
        if gpu_nodes and policy["spec"]["dcgmExporter"].get("enabled", True):
            cluster.expose(
                policy, namespace, "nvidia-dcgm-exporter", {"app": "nvidia-dcgm-exporter"}, "gpu-metrics", 9400
            )
        reason = "NoGPUNodes" if not gpu_nodes else "Reconciled" if ready else "Error"
        condition = {
            "type": "Ready",
            "status": str(ready),
            "reason": reason,
            "message": "",
            "lastTransitionTime": now(),
        }
        status = {"state": "ready" if ready else "notReady", "namespace": namespace, "conditions": [condition]}
        cluster.report(CLUSTER_POLICY, policy, status)


def _operands(cluster, spec):
    for section, (name, image) in OPERANDS.items():
        settings = spec[section]
        if settings.get("enabled", True):
            is_driver = section == "driver"
            if "version" in settings:
                image = (
                    drivers.image(cluster, settings)
                    if is_driver
                    else "{repository}/{image}:{version}".format(**settings)
                )
            yield Workload(
                name=name,
                image=image,
                selector=PRESENT,
                tolerations=spec["daemonsets"].get("tolerations", []),
                gate=() if is_driver else ("driver-validation", image),
                labels={"app": name, **({"app.kubernetes.io/component": "nvidia-driver"} if is_driver else {})},
                on_delete=is_driver,
                env={"CONFIG": settings.get("config", {}).get("name", "")},
                command=exporters.command(9400) if section == "dcgmExporter" else (),
            )


def run_operands(cluster):
    for node, pod in cluster.operand_pods("nvidia-driver-daemonset").items():
        machines.load_driver(node, drivers.version_of(pod))
        cluster.label(node, {"nvidia.com/cuda.driver-version.full": drivers.version_of(pod)}, "nvidia.com/cuda.driver-")
    plugins = cluster.operand_pods("nvidia-device-plugin-daemonset")
    for name, node in cluster.nodes.items():
        cards, labels = len(machines.working_gpus(name, "10de")) * (name in plugins), labels_of(node)
        profile = labels.get("nvidia.com/mig.config", "all-disabled")
        slices = _slices(cluster, plugins[name], labels) if cards else 1
        cluster.advertise(name, "nvidia.com/gpu", cards * MIG_DEVICES.get(profile, 1) * slices)
        found = {
            "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"
            + f"-MIG-{profile[4:]}" * (MIG_DEVICES.get(profile, 1) > 1),
            "nvidia.com/gpu.replicas": str(slices),
            "nvidia.com/mig.config": profile,
            "nvidia.com/mig.config.state": "success" if profile in MIG_DEVICES else "failed",
        }
        if cards and (changed := {key: value for key, value in found.items() if labels.get(key) != value}):
            version = node["metadata"]["resourceVersion"]
            cluster.api.merge(f"{NODES}/{name}", {"metadata": {"labels": changed, "resourceVersion": version}})


def _slices(cluster, plugin, labels):
    """As the real plugin does, it goes by the ConfigMap that it was started with."""
    data = cluster.config_of(plugin)
    config = json.loads(data.get(labels.get("nvidia.com/device-plugin.config"), "{}"))
    return config["sharing"]["timeSlicing"]["resources"][0]["replicas"] if "sharing" in config else 1
