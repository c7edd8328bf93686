"""The AMD GPU Operator: DaemonSets and a status for each DeviceConfig, and what those operands do to a node."""

from .. import machines
from ..crds import DEVICE_CONFIG, KMM_MODULE
from . import exporters
from .cluster import CONFIG_MAPS, Workload, labels_of, matches, now

OPERATOR = {"app.kubernetes.io/part-of": "amd-gpu", "control-plane": "controller-manager"}
FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"
DEFAULT_SELECTOR = {"feature.node.kubernetes.io/amd-gpu": "true"}
# A DaemonSet's suffix: its section of the spec, and there its switch, that switch's default, its image and tolerations.
OPERANDS = {
    "device-plugin": ("devicePlugin", "enableDevicePlugin", True, "devicePluginImage", "devicePluginTolerations"),
    "node-labeller": ("devicePlugin", "enableNodeLabeller", True, "nodeLabellerImage", "nodeLabellerTolerations"),
    "metrics-exporter": ("metricsExporter", "enable", False, "image", "tolerations"),
    "test-runner": ("testRunner", "enable", False, "image", "tolerations"),
    "device-config-manager": ("configManager", "enable", False, "image", "configManagerTolerations"),
}


def reconcile(cluster, operator):
    watches_kmm = {"name": "KMM_WATCH_ENABLED", "value": "false"} not in operator["spec"]["containers"][0].get(
        "env", []
    )
    if watches_kmm and not cluster.api.get(KMM_MODULE.path):
        return  # The real controller dies without the CRDs that it watches.
    taken = {}
    for config in sorted(cluster.items(DEVICE_CONFIG), key=lambda item: item["metadata"]["creationTimestamp"]):
        metadata = config["metadata"]
        path = DEVICE_CONFIG.at(metadata["name"], metadata["namespace"])
        if "deletionTimestamp" in metadata:
            cluster.api.merge(path, {"metadata": {"finalizers": None}})
            continue
        error = _invalid(cluster, config, taken)
        # Ready means reconciled and no more: it holds while no operand runs.
        conditions = [{"type": "Ready", "status": str(not error), "reason": "OperatorReady", "message": ""}]
        status = {"conditions": conditions}
        if error:
            conditions.append({"type": "Error", "status": "True", "reason": "ValidationError", "message": error})
        else:
            if FINALIZER not in metadata.get("finalizers", []):
                cluster.api.merge(path, {"metadata": {"finalizers": [FINALIZER]}})
            cluster.run(config, metadata["namespace"], list(_operands(config)))
            if config["spec"].get("metricsExporter", {}).get("enable"):
                name = f"{metadata['name']}-metrics-exporter"
                labels = {"app.kubernetes.io/service": name}
                cluster.expose(config, metadata["namespace"], name, labels, "exporter-port", _port(config))
            status["observedGeneration"] = metadata["generation"]
        for condition in conditions:
            condition["lastTransitionTime"] = now()
        cluster.report(DEVICE_CONFIG, config, status)


def _invalid(cluster, config, taken):
    metadata, spec = config["metadata"], config["spec"]
    selector = spec.get("selector", DEFAULT_SELECTOR)
    nodes = [name for name, node in cluster.nodes.items() if matches(labels_of(node), selector)]
    for node in nodes:
        if node in taken:
            return f"Validation failed: node {node} already assigned to DeviceConfig {taken[node]}"
    exporter = spec.get("metricsExporter", {})
    name = exporter.get("enable") and exporter.get("config", {}).get("name")
    if name and not cluster.find(CONFIG_MAPS, metadata["namespace"], name):
        return f"Validation failed: metricsExporter ConfigMap: ConfigMap {name} not found"
    taken.update(dict.fromkeys(nodes, f"{metadata['namespace']}/{metadata['name']}"))
    return ""


def _port(config):
    return config["spec"]["metricsExporter"].get("port", 5000)


def _operands(config):
    name, spec = config["metadata"]["name"], config["spec"]
    for suffix, (section, switch, default, image, tolerations) in OPERANDS.items():
        settings = spec.get(section, {})
        if settings.get(switch, default):
            yield Workload(
                name=f"{name}-{suffix}",
                image=settings.get(image, "rocm/k8s-device-plugin:latest"),
                selector=settings.get("selector") or spec.get("selector", DEFAULT_SELECTOR),
                tolerations=settings.get(tolerations, []),
                gate=("driver-init", spec.get("commonConfig", {}).get("initContainerImage", "busybox:1.36")),
                labels={"daemonset-name": name},
                env={"CONFIG": settings.get("config", {}).get("name", "")},
                command=exporters.command(_port(config)) if suffix == "metrics-exporter" else (),
            )


def run_operands(cluster):
    plugins, labellers = cluster.operand_pods("-device-plugin"), cluster.operand_pods("-node-labeller")
    for node in cluster.nodes:
        gpus = machines.working_gpus(node, "1002")
        cluster.advertise(node, "amd.com/gpu", len(gpus) if node in plugins else 0)
        labels = {"amd.com/gpu.device-id": gpus[0]["device"]} if gpus and node in labellers else {}
        cluster.label(node, labels, "amd.com/gpu.")
