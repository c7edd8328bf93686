"""Labels and quarantine, on a cluster in memory."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from unit.builders import conclusion_of, probe_settings
from unit.memory import MemoryClient
from unit.memory_site import pod
from unit.simulation import Cluster

from plugins.module_utils._base.task import Task
from plugins.module_utils._kube.kinds import NODE, POD
from plugins.module_utils._probe.health.cordons import QUARANTINE
from plugins.module_utils._probe.health.faults import StoredFault
from plugins.module_utils._probe.health.labels import STATE
from plugins.module_utils._probe.launch.base import NodeSelection
from plugins.module_utils._probe.launch.kubernetes import restarts
from plugins.module_utils._probe.launch.kubernetes.launcher import KubernetesLauncher

STORED = Path(__file__).parent / "stored"
ACTING = {"quarantine": True, "label_nodes": True}


def gpu_node(name, allocatable=1):
    amounts = {"nvidia.com/gpu": str(allocatable)}
    status = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": amounts, "allocatable": amounts}
    return NODE.new(name, metadata={"labels": {"nvidia.com/gpu.present": "true"}}, spec={}, status=status)


@pytest.fixture
def client():
    cluster = MemoryClient()
    cluster.add(*(gpu_node(f"n{index}") for index in range(10)))
    return cluster


def selected(client, **given):
    launcher, selection = KubernetesLauncher(client, Task(), probe_settings(**given)), NodeSelection()
    launcher.select(selection)
    return launcher, selection


def probe(client, cluster, **given):
    """Return what was done to each node."""
    launcher, selection = selected(client, **given)
    cluster.marked = {name for name, target in selection.targets.items() if target.marked}
    conclusion = conclusion_of(cluster, **given)
    launcher.act(conclusion)
    return {entry["node"]: entry["action"] for entry in conclusion.report["quarantine"]}


def state(client, name):
    node = client.get(NODE, name)
    return node.get("spec", {}).get("unschedulable", False), node["metadata"]["labels"].get(STATE)


def test_quarantine_takes_only_faulty_nodes_and_counts_those_already_held(client):
    assert probe(client, Cluster(10, slow={"n9": 0.1}), **ACTING) == {"n9": "cordoned"}
    client.merge(NODE.new("n0"), {"spec": {"unschedulable": True}})
    sick = Cluster(9, hung=dict.fromkeys(["n0", "n1", "n2"], "init"), links={frozenset(["n5", "n8"]): 0})
    assert probe(client, sick, **ACTING) == {"n9": "still held", "n1": "cordoned", "n2": "over the limit"}
    assert [state(client, name) for name in ("n1", "n2", "n5")] == [
        (True, "faulty"),
        (False, "faulty"),
        (False, "suspect"),
    ]


ECC = {"cards": {("n0", 0): {"uncorrected_errors": 2}}}
SLOW_GPU = {"compute": {("n0", 0): {"tflops": 100}}}


@pytest.mark.parametrize(
    ("fault", "size", "given", "released"),
    [
        ({"slow": {"n0": 0.1}}, 4, {}, True),
        ({"slow": {"n0": 0.1}}, 2, {}, False),
        ({"slow": {"n0": 0.1}}, 1, {"min_busbw": 1}, False),
        ({"slow": {"n0": 0.1}}, 2, {"min_pair_busbw": 50}, True),
        ({"hung": {"n0": "init"}}, 1, {}, False),
        ({"hung": {"n0": "init"}}, 2, {}, True),
        (ECC, 1, {}, True),
        (ECC, 4, {"backend": "gloo"}, False),
        (SLOW_GPU, 2, {"min_pair_busbw": 50}, False),
        (SLOW_GPU, 3, {}, True),
    ],
)
def test_only_a_probe_that_could_see_the_fault_releases_a_node_or_clears_its_label(
    client, fault, size, given, released
):
    assert probe(client, Cluster(8, **fault), **ACTING) == {"n0": "cordoned"}
    assert probe(client, Cluster(size), **ACTING, **given) == {"n0": "released" if released else "still held"}
    assert state(client, "n0") == ((False, "healthy") if released else (True, "faulty"))
    assert len(client.all(POD)) == (0 if released else 1)


def test_slow_nodes_that_look_fine_only_beside_each_other_stay_held(client):
    slow = dict.fromkeys(["n0", "n1", "n2"], 0.1)
    probe(client, Cluster(10, slow=slow), quarantine=True, quarantine_limit=3)
    assert probe(client, Cluster(3, slow=slow), quarantine=True) == dict.fromkeys(slow, "still held")


def test_a_probe_that_was_not_asked_to_act_only_says_that_a_node_is_held(client):
    probe(client, Cluster(8, slow={"n0": 0.1}), **ACTING)
    count = len(client.events)
    assert (probe(client, Cluster(8)), client.writes_since(count)) == ({"n0": "still held"}, [])


@pytest.mark.parametrize(("version", "time"), [(1, ""), (2, "2027-01-02T09:18:57+00:00")])
def test_a_stored_annotation_opens_whole_and_its_node_is_released(client, version, time):
    text = (STORED / f"mark.v{version}.json").read_text()
    mark = StoredFault.from_text(text)
    assert (mark[:4], {**json.loads(mark.as_text()), "version": version}) == (
        ("slow-node", "node", "nccl", time),
        json.loads(text),
    )
    client.add(pod("gpuready-quarantine-x7k2p", "n0", namespace="default"))
    held = NODE.new("n0", metadata={"annotations": {QUARANTINE: text}}, spec={"unschedulable": True})
    client.apply(held, manager="gpuready-quarantine")
    assert probe(client, Cluster(4), quarantine=True) == {"n0": "released"}


def plugin(ready, seconds_ago):
    since = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")
    item = pod("nvidia-device-plugin-daemonset-x", "n0")
    item["status"]["conditions"] = [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}]
    return item


@pytest.mark.parametrize(
    ("ready", "seconds_ago", "back_after", "outcome"),
    [
        (True, 3600, 10, ([], [])),
        (False, 100, 1000, ([], ["plugin-restarting"])),
        (True, 3600, 1000, (["gpus-missing"], [])),
        (False, 3600, 1000, (["gpus-missing"], [])),
    ],
)
def test_a_restarting_device_plugin_is_waited_for_and_never_blamed(
    client, monkeypatch, ready, seconds_ago, back_after, outcome
):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            if self.now >= back_after:
                client.add(gpu_node("n0"))

    monkeypatch.setattr(restarts, "time", Clock())
    client.add(gpu_node("n0", allocatable=0), plugin(ready, seconds_ago))
    __, selection = selected(client)
    assert ([item.cause for item in selection.findings], [item.cause for item in selection.problems]) == outcome
    assert len(selection.available()) == (10 if back_after == 10 else 9)
