"""The AMD GPU Operator: DaemonSets and a status for each DeviceConfig, and what those operands do to a node."""

import time
from typing import NamedTuple

from .. import machines
from .cluster import labels_of, matches

FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"
DEFAULT_SELECTOR = {"feature.node.kubernetes.io/amd-gpu": "true"}


class Operand(NamedTuple):
    suffix: str
    section: str
    switch: str
    on_by_default: bool
    image: str
    tolerations: str


OPERANDS = [
    Operand(
        "device-plugin", "devicePlugin", "enableDevicePlugin", True, "devicePluginImage", "devicePluginTolerations"
    ),
    Operand(
        "node-labeller", "devicePlugin", "enableNodeLabeller", True, "nodeLabellerImage", "nodeLabellerTolerations"
    ),
    Operand("metrics-exporter", "metricsExporter", "enable", False, "image", "tolerations"),
    Operand("test-runner", "testRunner", "enable", False, "image", "tolerations"),
    Operand("device-config-manager", "configManager", "enable", False, "image", "configManagerTolerations"),
]


def reconcile(cluster, operator):
    container = operator["spec"]["containers"][0]
    watches_kmm = {"name": "KMM_WATCH_ENABLED", "value": "true"} in container.get("env", [])
    if watches_kmm and not cluster.api.get("/apis/kmm.sigs.x-k8s.io/v1beta1"):
        return  # The real controller dies without the CRDs that it watches.
    taken = {}
    for config in sorted(cluster.items["deviceconfigs"], key=lambda item: item["metadata"]["creationTimestamp"]):
        metadata = config["metadata"]
        path = f"/apis/amd.com/v1alpha1/namespaces/{metadata['namespace']}/deviceconfigs/{metadata['name']}"
        if "deletionTimestamp" in metadata:
            cluster.api.merge(path, {"metadata": {"finalizers": None}})
            continue
        error = _invalid(cluster, config, taken)
        if not error:
            if FINALIZER not in metadata.get("finalizers", []):
                cluster.api.merge(path, {"metadata": {"finalizers": [FINALIZER]}})
            for operand in OPERANDS:
                _reconcile_operand(cluster, config, operand)
        _report(cluster, config, path, error)


def _invalid(cluster, config, taken):
    metadata, spec = config["metadata"], config["spec"]
    selector = spec.get("selector", DEFAULT_SELECTOR)
    nodes = [name for name, node in cluster.nodes.items() if matches(labels_of(node), selector)]
    for node in nodes:
        if node in taken:
            return f"Validation failed: node {node} already assigned to DeviceConfig {taken[node]}"
    exporter = spec.get("metricsExporter", {})
    name = exporter.get("enable") and exporter.get("config", {}).get("name")
    if name and not cluster.find("configmaps", metadata["namespace"], name):
        return f"Validation failed: metricsExporter ConfigMap: ConfigMap {name} not found"
    taken.update(dict.fromkeys(nodes, f"{metadata['namespace']}/{metadata['name']}"))
    return ""


def _report(cluster, config, path, error):
    """Ready means reconciled and no more: it holds while no operand runs."""
    conditions = [{"type": "Ready", "status": str(not error), "reason": "OperatorReady", "message": ""}]
    if error:
        conditions.append({"type": "Error", "status": "True", "reason": "ValidationError", "message": error})
    status, generation = config.get("status", {}), config["metadata"]["generation"]
    current = [{key: item[key] for key in conditions[0]} for item in status.get("conditions", [])]
    if current != conditions or (not error and status.get("observedGeneration") != generation):
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        update = {"conditions": [{**item, "lastTransitionTime": now} for item in conditions]}
        cluster.api.merge(
            f"{path}/status", {"status": update if error else {**update, "observedGeneration": generation}}
        )


def _reconcile_operand(cluster, config, operand):
    metadata, settings = config["metadata"], config["spec"].get(operand.section, {})
    name = f"{metadata['name']}-{operand.suffix}"
    path = f"/apis/apps/v1/namespaces/{metadata['namespace']}/daemonsets/{name}"
    live = cluster.find("daemonsets", metadata["namespace"], name)
    if not settings.get(operand.switch, operand.on_by_default):
        if live:
            cluster.api.request("DELETE", path)
    elif not live or live["metadata"]["annotations"].get("lab/generation") != str(metadata["generation"]):
        cluster.api.apply(path, _daemon_set(config, operand, name))


def _daemon_set(config, operand, name):
    metadata, spec = config["metadata"], config["spec"]
    settings = spec.get(operand.section, {})
    labels = {"daemonset-name": metadata["name"], "lab/operand": operand.suffix}
    owner = {"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "name": metadata["name"], "uid": metadata["uid"]}
    driver_init = {
        "name": "driver-init",
        "image": spec.get("commonConfig", {}).get("initContainerImage", "busybox:1.36"),
        "command": ["sh", "-c", "until [ -e /hardware/driver ]; do sleep 0.5; done"],
        "volumeMounts": [{"name": "hardware", "mountPath": "/hardware"}],
    }
    pod = {
        "nodeSelector": settings.get("selector") or spec.get("selector", DEFAULT_SELECTOR),
        "tolerations": settings.get(operand.tolerations, []),
        "automountServiceAccountToken": False,
        "initContainers": [driver_init],
        "containers": [{"name": operand.suffix, "image": settings.get(operand.image, "rocm/k8s-device-plugin:latest")}],
        "volumes": [{"name": "hardware", "hostPath": {"path": "/run/hardware"}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {
            "name": name,
            "annotations": {"lab/generation": str(metadata["generation"])},
            "ownerReferences": [{**owner, "controller": True}],
        },
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }


def run_operands(cluster):
    """Do what the device plugin and the labeller would, on the nodes where their pods run."""

    def nodes_with(suffix):
        owned = [pod for pod in cluster.running({}) if "daemonset-name" in labels_of(pod)]
        return {pod["spec"]["nodeName"] for pod in owned if pod["metadata"]["generateName"].endswith(f"-{suffix}-")}

    plugins, labellers = nodes_with("device-plugin"), nodes_with("node-labeller")
    for node in cluster.nodes:
        gpus = [gpu for gpu in machines.gpus(node) if gpu["vendor"] == "1002" and machines.driver(node).exists()]
        cluster.advertise(node, "amd.com/gpu", len(gpus) if node in plugins else 0)
        labels = {"amd.com/gpu.device-id": gpus[0]["device"]} if gpus and node in labellers else {}
        cluster.label(node, labels, "amd.com/gpu.")
