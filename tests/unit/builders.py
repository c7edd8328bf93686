"""Nodes, parameters and reports for tests that need no cluster."""

import time

from plugins.module_utils._inventory.nodes import parse_node, parse_scan
from plugins.module_utils._probe.launch.base import Roster
from plugins.module_utils._probe.report import document
from plugins.modules import ddp_probe
from plugins.plugin_utils._arguments import validate


def params(module, **given):
    return validate(module, given)[0]


def probe_settings(**given):
    return ddp_probe.parse(params(ddp_probe, **given))


def node(name="gpu-1", devices=(), labels=None, resources=None, modules=("amdgpu", "nvidia"), info=None, **spec):
    """`devices` are written as vendor:device:class."""
    amounts = {key: str(count) for key, count in (resources or {}).items()}
    status = {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
    parsed = parse_node(
        {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {**status, "nodeInfo": info}}
    )
    elements = [{"attributes": dict(zip(("vendor", "device", "class"), device.split(":")))} for device in devices]
    flags = {"kernel.loadedmodule": {"elements": {module: {} for module in ("overlay", *modules)}}}
    features = {"instances": {"pci.device": {"elements": elements}}, "flags": flags}
    parsed.scan = parse_scan({"metadata": {"name": name}, "spec": {"features": features}})
    return parsed


def report_of(cluster, **given):
    ledger = cluster.probe()
    return document.build(probe_settings(**given), Roster(ledger.targets), {"all": ledger}, [], [], time.time())
