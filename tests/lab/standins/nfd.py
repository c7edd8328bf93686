"""Node Feature Discovery: NodeFeature objects from the workers, labels from the master."""

import yaml

from .. import machines
from .cluster import NFD

PREFIX = "feature.node.kubernetes.io/"
WORKER = {"app.kubernetes.io/name": "node-feature-discovery", "role": "worker"}
DEFAULT_PCI = {"deviceClassWhitelist": ["03", "0b40", "12"], "deviceLabelFields": ["class", "vendor"]}
DRIVERS = {"1002": "amdgpu"}


def reconcile(cluster, _master):
    for pod in cluster.running(WORKER):
        node, namespace = pod["spec"]["nodeName"], pod["metadata"]["namespace"]
        if node not in cluster.nodes:
            continue
        spec = _discover(node, _pci_settings(cluster, pod))
        if (cluster.find("features", namespace, node) or {}).get("spec") != spec:
            metadata = {"name": node, "labels": {"nfd.node.kubernetes.io/node-name": node}}
            feature = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature", "metadata": metadata}
            cluster.api.apply(f"{NFD}/namespaces/{namespace}/nodefeatures/{node}", {**feature, "spec": spec})
        labels = dict(spec["labels"])
        for rule in (rule for item in cluster.items["rules"] for rule in item["spec"]["rules"]):
            if _holds(rule, machines.devices(node)):
                labels.update(rule.get("labels", {}))
        cluster.label(node, labels, PREFIX)


def _pci_settings(cluster, worker):
    name = worker["metadata"]["ownerReferences"][0]["name"] + "-conf"
    config = cluster.find("configmaps", worker["metadata"]["namespace"], name)
    settings = (config and yaml.safe_load(config["data"]["nfd-worker.conf"])) or {}
    return {**DEFAULT_PCI, **settings.get("sources", {}).get("pci", {})}


def _discover(node, settings):
    devices = machines.devices(node)
    fields = [field for field in ("class", "vendor", "device") if field in settings["deviceLabelFields"]]
    labels = {
        f"{PREFIX}pci-{'_'.join(device[field] for field in fields)}.present": "true"
        for device in devices
        if device["class"].startswith(tuple(settings["deviceClassWhitelist"]))
    }
    drivers = {DRIVERS[gpu["vendor"]] for gpu in machines.gpus(node) if machines.driver(node).exists()}
    modules = {"elements": {name: {} for name in ("overlay", *drivers)}}
    features = {
        "flags": {"kernel.loadedmodule": modules, "kernel.enabledmodule": modules},
        "instances": {"pci.device": {"elements": [{"attributes": device} for device in devices]}},
    }
    return {"labels": labels, "features": features}


def _holds(rule, devices):
    def term_holds(term):
        expressions = term.get("matchExpressions", {}).items()
        return term["feature"] == "pci.device" and any(
            all(test["op"] == "In" and device.get(key) in test["value"] for key, test in expressions)
            for device in devices
        )

    def all_hold(matcher):
        return all(map(term_holds, matcher.get("matchFeatures", [])))

    return all_hold(rule) and any(map(all_hold, rule.get("matchAny") or [{}]))
