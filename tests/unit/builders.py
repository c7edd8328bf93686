"""Nodes, parameters and reports for tests that need no cluster."""

import importlib
import time

import pytest

from lab.layout import ROOT
from plugins.module_utils._inventory.nodes import parse_node
from plugins.module_utils._inventory.scans import parse_scan
from plugins.module_utils._probe.launch.base import Conclusion, NodeSelection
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


def conclusion_of(cluster, **given):
    settings = probe_settings(**given)
    ledger = cluster.probe(**vars(settings.policy))
    report = document.build(
        settings, NodeSelection("the simulated cluster", ledger.targets), {"all": ledger}, [], [], time.time()
    )
    return Conclusion(report, ledger.proven)


def report_of(cluster, **given):
    return conclusion_of(cluster, **given).report


def on_the_node(name, folder="probe"):
    """A module of the code that runs on nodes, which imports its siblings by their bare names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / folder)
        return importlib.import_module(name)
