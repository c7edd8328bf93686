"""The probe on eight nodes with real faults in their network."""

import json
from xml.etree import ElementTree

import pytest

LAB = "--nodes 8"
TIMEOUT = 4


def pair_mbits(report, node):
    return [pair["busbw"] * 8000 for pair in report["pairs"] if node in pair["nodes"]]


def test_slow_node_is_named_and_others_pass(lab, fault):
    fault("slow", "gpu-3", "--mbit", "400")
    play = lab.probe().failed("slow-node")
    assert (play.found, play.unhealthy) == ([("node", ["gpu-3"], "slow-node")], {"gpu-3": "faulty"})
    assert max(pair_mbits(play.report, "gpu-3")) == pytest.approx(400, rel=0.1)
    assert ElementTree.parse(lab.reports / "ddp_probe.xml").find(".//testcase[@name='gpu-3']/failure") is not None


def test_mtu_black_hole_is_named(lab, fault):
    fault("mtu", "gpu-8")
    play = lab.probe(ddp_probe_step_timeout=TIMEOUT).failed()
    assert (play.found, play.unhealthy) == ([("node", ["gpu-8"], "mtu-black-hole")], {"gpu-8": "faulty"})


def test_cut_link_is_named_and_neither_end_is_faulty(lab, fault):
    fault("cut", "gpu-2", "gpu-7")
    play = lab.probe(ddp_probe_step_timeout=TIMEOUT).failed()
    assert play.found == [("link", ["gpu-2", "gpu-7"], "link-down")]
    assert play.unhealthy == {"gpu-2": "suspect", "gpu-7": "suspect"}


def cordoned(lab):
    return [node["metadata"]["name"] for node in lab.get("nodes")["items"] if node["spec"].get("unschedulable")]


def test_a_cut_and_a_slow_node_are_named_and_quarantined_up_to_the_limit(lab, fault):
    fault("cut", "gpu-1")
    fault("slow", "gpu-4", "--mbit", "200")
    acting = {"ddp_probe_quarantine": True, "ddp_probe_quarantine_limit": 1, "ddp_probe_label_nodes": True}
    play = lab.probe(ddp_probe_step_timeout=TIMEOUT, **acting).failed("Not quarantining gpu-4")
    assert play.found == [("node", ["gpu-1"], "node-unreachable"), ("node", ["gpu-4"], "slow-node")]
    assert play.unhealthy == {"gpu-1": "faulty", "gpu-4": "faulty"}
    assert max(pair_mbits(play.report, "gpu-4")) == pytest.approx(200, rel=0.1)
    assert sum(item["failed"] > 0 for item in play.report["rounds"]) <= 5
    assert cordoned(lab) == ["gpu-1"]
    assert lab.names("nodes", "-l", "gpuready.cluster/probe=faulty") == ["gpu-1", "gpu-4"]
    for text in (play.text, (lab.reports / "ddp_probe.xml").read_text()):
        assert "gpu-1: cordoned (node-unreachable)" in text
    assert "<b>cordoned</b>" in (lab.reports / "ddp_probe.html").read_text()


def test_a_slow_nodes_label_outlives_a_probe_that_cannot_judge_speed(lab, fault):
    fault("slow", "gpu-4", "--mbit", "200")
    play = lab.probe(ddp_probe_nodes="gpu-3,gpu-4", ddp_probe_label_nodes=True).passed()
    assert "gpu-4 keeps its label faulty" in play.text
    assert "gpu-1: still held (node-unreachable)" in play.text
    assert lab.names("nodes", "-l", "gpuready.cluster/probe=faulty") == ["gpu-1", "gpu-4"]
    fault("clear")
    lab.kubectl("label", "nodes", "gpu-4", "gpu-5", "gpu-6", "rack=b")
    play = lab.probe(ddp_probe_selector="rack in (b, c),!retired", ddp_probe_label_nodes=True).passed()
    assert list(play.report["nodes"]) == ["gpu-4", "gpu-5", "gpu-6"]
    assert lab.names("nodes", "-l", "gpuready.cluster/probe=faulty") == ["gpu-1"]


def test_only_a_node_that_we_quarantined_is_released(lab):
    lab.kubectl("cordon", "gpu-2")
    mark = lab.get("node", "gpu-1")["metadata"]["annotations"]["gpuready.cluster/quarantine"]
    mark = json.loads(mark)
    assert [mark.pop(key) for key in ("version", "cause", "scope", "backend")] == [
        2,
        "node-unreachable",
        "node",
        "gloo",
    ]
    assert (sorted(mark), "hung" in mark["evidence"]) == (["evidence", "time", "witness"], True)
    play = lab.probe(ddp_probe_nodes=" gpu-1, GPU-2,gpu-3,", ddp_probe_quarantine="yes").passed()
    assert (play.report["released"], play.changed, cordoned(lab)) == (["gpu-1"], 1, ["gpu-2"])
    assert "gpuready.cluster/quarantine" not in lab.get("node", "gpu-1")["metadata"]["annotations"]


def test_a_node_that_an_administrator_drained_or_cordoned_anew_stays_theirs(lab, fault):
    assert lab.names("pods") == []
    fault("cut", "gpu-7")
    fault("cut", "gpu-8")
    options = {
        "ddp_probe_nodes": "gpu-4,gpu-5,gpu-6,gpu-7,gpu-8",
        "ddp_probe_quarantine": True,
        "ddp_probe_step_timeout": TIMEOUT,
    }
    assert sorted(lab.probe(**options).failed().report["quarantined"]) == ["gpu-7", "gpu-8"]
    fault("clear")
    lab.kubectl("drain", "gpu-7", "--ignore-daemonsets")
    lab.kubectl("uncordon", "gpu-8")
    lab.kubectl("cordon", "gpu-8")
    play = lab.probe(**options).passed()
    assert [(item["node"], item["action"]) for item in play.report["quarantine"]] == [
        ("gpu-7", "taken over"),
        ("gpu-8", "taken over"),
    ]
    assert (play.report["released"], play.changed, cordoned(lab)) == ([], 0, ["gpu-2", "gpu-7", "gpu-8"])
