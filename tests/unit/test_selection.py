"""Which nodes of a Kubernetes cluster the probe blames before anything runs there."""

import pytest
from unit.builders import node, probe_settings

from plugins.module_utils._probe.launch.base import NodeSelection
from plugins.module_utils._probe.launch.kubernetes.node_choice import blame_missing_gpus, enrol

H100, MI300X = "10de:2330:0302", "1002:74a1:1200"
POOL = [{"spec": {"selector": {"feature.node.kubernetes.io/amd-gpu": "true", "pool": "a"}}}]


def selection_with(card, labels, device_configs=(), **settings):
    """A working node, and one that offers none of its GPUs."""
    selection = NodeSelection()
    nodes = [node("good", [H100], resources={"nvidia.com/gpu": 1}), node("other", [card], labels)]
    enrol(selection, nodes, {}, (), lambda: device_configs, probe_settings(**settings))
    if not settings:
        blame_missing_gpus(selection, nodes, lambda name: None)
    return selection


@pytest.mark.parametrize(
    ("card", "labels", "reason"),
    [
        (H100, {"nvidia.com/gpu.deploy.operands": "false"}, "operands=false"),
        (H100, {"nvidia.com/gpu.deploy.device-plugin": "false"}, "device-plugin=false"),
        (H100, {"nvidia.com/gpu.deploy.device-plugin": "paused-for-mig-change"}, "paused-for-mig-change"),
        (H100, {"nvidia.com/gpu.workload.config": "vm-passthrough"}, "vm-passthrough"),
        (MI300X, {"pool": "b"}, "no DeviceConfig selects it"),
    ],
)
def test_a_node_that_offers_no_gpu_on_purpose_is_not_blamed(card, labels, reason):
    selection = selection_with(card, labels, POOL)
    assert (selection.findings, [target.name for target in selection.available()]) == ([], ["good"])
    assert reason in selection.skipped["other"]
    assert len(selection_with(card, labels, POOL, backend="gloo").available()) == 2


@pytest.mark.parametrize(
    ("card", "labels", "device_configs"),
    [(H100, {"nvidia.com/gpu.deploy.device-plugin": "true"}, POOL), (MI300X, {"pool": "a"}, POOL), (MI300X, {}, [])],
)
def test_a_node_that_should_offer_gpus_and_does_not_is_blamed(card, labels, device_configs):
    (finding,) = selection_with(card, labels, device_configs).findings
    assert (finding.nodes, finding.cause) == (("other",), "gpus-missing")
