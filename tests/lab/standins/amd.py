"""The AMD GPU Operator: DaemonSets and a status for each DeviceConfig, and what those operands do to a node."""

import json

from .. import machines
from ..crds import DEVICE_CONFIG, KMM_MODULE
from . import drivers, exporters
from .cluster import CONFIG_MAPS, NODES, Workload, labels_of, matches, now

OPERATOR = {"app.kubernetes.io/part-of": "amd-gpu", "control-plane": "controller-manager"}
FINALIZER = "amd.node.kubernetes.io/deviceconfig-finalizer"
DEFAULT_SELECTOR = {"feature.node.kubernetes.io/amd-gpu": "true"}
PARTITIONING = {"key": "amd-dcm", "value": "up", "effect": "NoExecute"}
PROFILE = "dcm.amd.com/gpu-config-profile"
# Into how many devices each node's cards are cut.
_pieces = {}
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
            if config["spec"].get("driver", {}).get("enable"):
                status["nodeModuleStatus"] = dict(_load_modules(cluster, config))
        for condition in conditions:
            condition["lastTransitionTime"] = now()
        cluster.report(DEVICE_CONFIG, config, status)


def _load_modules(cluster, config):
    """KMM loads the DeviceConfig's version where the node's label names it too, and leaves other nodes as they are."""
    driver = config["spec"]["driver"]
    label = "kmm.node.kubernetes.io/version-module.{namespace}.{name}".format(**config["metadata"])
    for name, node in cluster.nodes.items():
        if not matches(labels_of(node), config["spec"].get("selector", DEFAULT_SELECTOR)):
            continue
        named = labels_of(node).get(label)
        if named == driver["version"]:
            machines.load_driver(name, named)
        elif not named or driver.get("upgradePolicy", {}).get("enable"):
            if named:
                drivers.end_gpu_pods(cluster, name)
            cluster.api.merge(f"{NODES}/{name}", {"metadata": {"labels": {label: driver["version"]}}})
        if loaded := machines.driver_version(name):
            yield name, {"containerImage": f"{driver['image']}:debian-12-lab-{loaded}"}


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
                tolerations=[*settings.get(tolerations, []), *[PARTITIONING] * (section == "configManager")],
                gate=("driver-init", spec.get("commonConfig", {}).get("initContainerImage", "busybox:1.36")),
                labels={"daemonset-name": name},
                env={"CONFIG": settings.get("config", {}).get("name", "")},
                command=exporters.command(_port(config)) if suffix == "metrics-exporter" else (),
            )


def _partition(cluster, name, manager, in_use):
    """The manager follows the node's label and its own file, and fails while anything has the cards open."""
    labels = labels_of(cluster.nodes[name])
    profiles = json.loads(cluster.config_of(manager).get("config.json", "{}")).get("gpu-config-profiles", {})
    layout = profiles.get(labels[PROFILE])
    pieces = layout and {"SPX": 1, "DPX": 2, "CPX": 8}.get(layout["profiles"][0]["computePartition"])
    if pieces and not in_use:
        _pieces[name] = pieces
    state = "success" if pieces == _pieces.get(name, 1) else "failure"
    if labels.get(f"{PROFILE}-state") != state:
        version = cluster.nodes[name]["metadata"]["resourceVersion"]
        cluster.api.merge(
            f"{NODES}/{name}", {"metadata": {"labels": {f"{PROFILE}-state": state}, "resourceVersion": version}}
        )


def run_operands(cluster):
    plugins, labellers = cluster.operand_pods("-device-plugin"), cluster.operand_pods("-node-labeller")
    for node, manager in cluster.operand_pods("-device-config-manager").items():
        if PROFILE in labels_of(cluster.nodes[node]):
            _partition(cluster, node, manager, in_use=node in plugins)
    for node in cluster.nodes:
        gpus = machines.working_gpus(node, "1002")
        cluster.advertise(node, "amd.com/gpu", len(gpus) * _pieces.get(node, 1) if node in plugins else 0)
        labels = {"amd.com/gpu.device-id": gpus[0]["device"]} if gpus and node in labellers else {}
        if labels and machines.driver_version(node):
            labels["amd.com/gpu.driver-version"] = machines.driver_version(node)
        cluster.label(node, labels, "amd.com/gpu.")
