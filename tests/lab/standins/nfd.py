"""Node Feature Discovery: NodeFeature objects from the workers, labels from the master."""

import yaml

from .. import machines
from ..crds import NFD_INSTANCE, NODE_FEATURE, OPENSHIFT_NODE_FEATURE, OPENSHIFT_RULE, RULE
from ..layout import options
from .cluster import CONFIG_MAPS, DEPLOYMENT, Workload

PREFIX = "feature.node.kubernetes.io/"
OPERATOR = {"lab/operator": "nfd"}
MASTER, WORKER = ({"app.kubernetes.io/name": "node-feature-discovery", "role": role} for role in ("master", "worker"))
OPENSHIFT_IMAGE = "registry.redhat.io/openshift4/ose-node-feature-discovery-rhel9:v4.18"
DEFAULT_PCI = {"deviceClassWhitelist": ["03", "0b40", "12"], "deviceLabelFields": ["class", "vendor"]}
# NVIDIA's real operator does nothing without these.
SYSTEM = {"system-os_release.ID": "ubuntu", "system-os_release.VERSION_ID": "24.04", "kernel-version.full": "6.8.0"}
DRIVERS = {"1002": "amdgpu", "10de": "nvidia"}


def reconcile_instances(cluster, _operator):
    """OpenShift's NFD operator, which runs a master and workers for each instance."""
    for instance in cluster.items(NFD_INSTANCE):
        tolerations = instance["spec"].get("operand", {}).get("workerTolerations", [])
        master = Workload("nfd-master", OPENSHIFT_IMAGE, labels=MASTER, kind=DEPLOYMENT)
        worker = Workload("nfd-worker", OPENSHIFT_IMAGE, tolerations=tolerations, labels=WORKER)
        cluster.run(instance, instance["metadata"]["namespace"], [master, worker])


def reconcile(cluster, _master):
    feature_kind, rule_kind = (
        (OPENSHIFT_NODE_FEATURE, OPENSHIFT_RULE) if options()["openshift"] else (NODE_FEATURE, RULE)
    )
    for pod in cluster.running(WORKER):
        node, namespace = pod["spec"]["nodeName"], pod["metadata"]["namespace"]
        if node not in cluster.nodes:
            continue
        spec = _discover(node, _pci_settings(cluster, pod))
        metadata = {
            "labels": {"nfd.node.kubernetes.io/node-name": node},
            "ownerReferences": pod["metadata"]["ownerReferences"],
        }
        cluster.keep(feature_kind, namespace, feature_kind.new(node, metadata, spec=spec))
        labels = dict(spec["labels"])
        for rule in (rule for item in cluster.items(rule_kind) for rule in item["spec"]["rules"]):
            if _holds(rule, machines.devices(node)):
                labels.update({key if "/" in key else PREFIX + key: value for key, value in rule["labels"].items()})
        cluster.label(node, labels, PREFIX)


def _pci_settings(cluster, worker):
    namespace, name = worker["metadata"]["namespace"], worker["metadata"]["ownerReferences"][0]["name"]
    if options()["openshift"]:
        text = cluster.items(NFD_INSTANCE)[0]["spec"]["workerConfig"]["configData"]
    else:
        text = cluster.find(CONFIG_MAPS, namespace, f"{name}-conf")["data"]["nfd-worker.conf"]
    settings = yaml.safe_load(text) or {}
    return {**DEFAULT_PCI, **settings.get("sources", {}).get("pci", {})}


def _discover(node, settings):
    devices = machines.devices(node)
    fields = [field for field in ("class", "vendor", "device") if field in settings["deviceLabelFields"]]
    labels = {
        f"{PREFIX}pci-{'_'.join(device[field] for field in fields)}.present": "true"
        for device in devices
        if device["class"].startswith(tuple(settings["deviceClassWhitelist"]))
    }
    labels.update({PREFIX + name: value for name, value in SYSTEM.items()})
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
