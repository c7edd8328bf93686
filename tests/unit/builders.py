"""Nodes, parameters and reports for tests that need no cluster."""

import importlib

import pytest

from lab.layout import ROOT
from plugins.module_utils._inventory.nodes import parse_node
from plugins.module_utils._inventory.scans import parse_scan
from plugins.module_utils._probe.launch.base import Conclusion, NodeSelection
from plugins.module_utils._probe.report import document, stored_record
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
    elements = [
        {"attributes": dict(zip(("vendor", "device", "class"), device.split(":"), strict=True))} for device in devices
    ]
    flags = {"kernel.loadedmodule": {"elements": {module: {} for module in ("overlay", *modules)}}}
    features = {"instances": {"pci.device": {"elements": elements}}, "flags": flags}
    parsed.scan = parse_scan({"metadata": {"name": name}, "spec": {"features": features}})
    return parsed


def conclusion_with(cluster, settings):
    assessment = cluster.probe(**vars(settings.policy))
    selection = NodeSelection("the simulated cluster", assessment.targets)
    run = document.Run(
        "2027-01-04T12:00:00+00:00", 1, stored_record.dump(settings, selection, {"all": cluster.record}, {})
    )
    return Conclusion(document.build(settings, selection, {"all": assessment}, run), assessment.proven())


def conclusion_of(cluster, **given):
    return conclusion_with(cluster, probe_settings(**given))


def report_of(cluster, **given):
    return conclusion_of(cluster, **given).report


def on_the_node(name, folder="probe"):
    """A module of the code that runs on nodes, which imports its siblings by their bare names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / folder)
        return importlib.import_module(name)
