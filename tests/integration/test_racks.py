"""The probe on eight nodes in two racks, with a dead or a slow uplink."""

import pytest

LAB = "--nodes 8 --racks"
SECOND_RACK = ["gpu-3", "gpu-4", "gpu-7", "gpu-8"]
LEAF = "fabric.topograph.run/tier-0"
DOWN, SLOW = ((), "uplink-down"), (("--mbit", "300"), "uplink-slow")


@pytest.mark.parametrize(("speed", "cause"), [DOWN, SLOW])
def test_a_bad_uplink_is_named_without_labels(lab, fault, speed, cause):
    fault("uplink", "rack-2", *speed)
    play = lab.probe(ddp_probe_step_timeout=3).failed()
    assert (play.found, play.unhealthy) == ([("switch", SECOND_RACK, cause)], dict.fromkeys(SECOND_RACK, "suspect"))


@pytest.mark.parametrize(("speed", "cause"), [DOWN, SLOW])
def test_with_labels_its_switch_is_named_and_so_is_a_slow_node_behind_it(lab, fault, speed, cause):
    lab.kubectl("label", "--overwrite", "nodes", "--all", f"{LEAF}=rack-1")
    lab.kubectl("label", "--overwrite", "nodes", *SECOND_RACK, f"{LEAF}=rack-2")
    fault("uplink", "rack-2", *speed)
    fault("slow", "gpu-7", "--mbit", "200")
    play = lab.probe(ddp_probe_step_timeout=3).failed("behind rack-2")
    assert [(scope, cause) for scope, __, cause in play.found] == [("node", "slow-node"), ("switch", cause)]
    assert play.unhealthy == {**dict.fromkeys(SECOND_RACK, "suspect"), "gpu-7": "faulty"}
    assert "<h3>rack-2</h3>" in (lab.reports / "ddp_probe.html").read_text()
