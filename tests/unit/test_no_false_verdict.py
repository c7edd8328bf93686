"""Waivers, baselines and ordinary hardware give neither a false pass nor a false blame."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest
from unit.builders import probe_settings, report_of
from unit.simulation import SOCKET, Cluster, found, port, unhealthy

from plugins.module_utils._logs.explain import explain_text
from plugins.module_utils._probe.report import baseline
from plugins.plugin_utils._probe_report.page import page

HERE = Path(__file__).parent
EVERY = [f"n{index}" for index in range(8)]
NO_GPUDIRECT = "n:1:1 [0] NCCL INFO NET/{} : GPU Direct RDMA Disabled for HCA 0 'eth0'"


def test_a_healthy_job_on_sockets_has_no_finding():
    text = "".join(path.read_text() for path in (HERE / "recordings/jobs/healthy").glob("*.log"))
    result = explain_text(text)
    assert (result["transports"], result["findings"]) == (["sockets"], [])


@pytest.mark.parametrize("network", ["Socket", "IB"])
def test_gpudirect_being_off_explains_no_hang(network):
    logs = {node: [NO_GPUDIRECT.format(network)] for node in EVERY}
    assert found(Cluster(8, hung={"n3": "large"}, logs=logs).probe()) == [("node", ["n3"], "mtu-black-hole")]


@pytest.mark.parametrize(
    ("xid", "causes"),
    [
        ("119, pid=1, Timeout after 6s of waiting for RPC response from GPU0 GSP!", ["gpu-lost"]),
        ("140, An uncorrectable ECC event", ["ecc-errors"]),
        ("149, NETIR_LINK_EVT Fatal XC0 i0 Link 00", ["nvlink-error"]),
        ("145, RLW_REMAP Nonfatal XC0 i0 Link 00", []),
        ("154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)", ["gpu-lost"]),
        ("154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", []),
    ],
)
def test_the_xids_that_mean_hardware_are_known(xid, causes):
    assert [item["cause"] for item in explain_text(f"NVRM: Xid (PCI:0000:1b:00): {xid}")["findings"]] == causes


@pytest.mark.parametrize(
    ("adapter", "causes"),
    [
        (port(link_layer="Ethernet", usable=False), []),
        (port(link_layer="Ethernet"), ["socket-fallback"]),
        (port(usable=False), ["socket-fallback"]),
    ],
)
def test_sockets_are_a_fault_only_where_the_node_has_rdma_to_offer(adapter, causes):
    cluster = Cluster(
        8, logs={node: [SOCKET] for node in EVERY}, facts={node: {"rdma_ports": [adapter]} for node in EVERY}
    )
    assert [finding.cause for finding in cluster.probe().findings] == causes


@pytest.mark.parametrize(("work", "state"), [("inspect", "suspect"), ("compute", "faulty")])
def test_a_waiver_of_ecc_counts_hides_no_crash(work, state):
    class Crashing(Cluster):
        def run(self, trial):
            ranks = super().run(trial)
            if trial.kind == work and trial.nodes == ("n3",):
                ranks[0].update(status="error", error="CUDA error: uncorrectable ECC error encountered")
            return ranks

    assessment = Crashing(8).probe(waived=frozenset(["ecc-errors"]))
    assert ([finding.cause for finding in assessment.findings], unhealthy(assessment)) == (
        ["ecc-errors"],
        {"n3": state},
    )


def test_a_waiver_of_uneven_speed_hides_no_slow_node_and_no_floor():
    fast_pair, waived = {frozenset(["n0", "n1"]): 5}, frozenset(["uneven-speed"])
    assert not unhealthy(Cluster(8, links=fast_pair).probe(waived=waived))
    assert found(Cluster(8, links=fast_pair, slow={"n5": 0.02}).probe(waived=waived)) == [("node", ["n5"], "slow-node")]
    assert found(Cluster(8, links=fast_pair).probe(waived=waived, min_pair_busbw=200)) == [
        ("cluster", EVERY[2:], "below-floor")
    ]


@pytest.mark.parametrize(
    ("faults", "causes"),
    [
        ({"slow": {"n1": 0.4}}, []),
        ({"slow": {"n1": 0.02}}, ["slow-node"]),
        ({"compute": {("n1", gpu): {"tflops": 100} for gpu in range(2)}}, ["slow-gpu"] * 2),
    ],
)
def test_a_waiver_of_a_dead_port_hides_no_slow_node(faults, causes):
    facts = {node: {"rdma_ports": [port(0), port(1, active=node != "n1")]} for node in EVERY}
    assessment = Cluster(8, gpus=2, facts=facts, **faults).probe(waived=frozenset(["rdma-ports-degraded"]))
    assert [(finding.nodes, finding.cause) for finding in assessment.findings] == [(("n1",), cause) for cause in causes]


def test_a_pair_that_fails_on_one_path_of_three_is_no_passing_fault():
    cluster, tries = Cluster(8), iter(range(99))

    def every_third_try(trials):
        cluster.links.clear()
        if any(set(trial.nodes) == {"n0", "n1"} for trial in trials) and next(tries) % 3 == 0:
            cluster.links[frozenset(["n0", "n1"])] = 0

    cluster.before_round = every_third_try
    assert found(cluster.probe()) == [("link", ["n0", "n1"], "link-unsteady")]


def test_ranks_that_share_a_core_get_a_hint():
    assert [hint.cause for hint in Cluster(1, gpus=8, facts={"n0": {"cpus": 1}}).probe().hints] == ["few-cpus"]


def with_baseline(cluster, text):
    return report_of(cluster, baseline_file="b", files={"b": baseline.without_detail(text, "b")})


def test_a_baseline_holds_other_nodes_of_its_kind():
    earlier = re.sub(r'"n(\d)"', r'"old\1"', json.dumps(report_of(Cluster(4))))
    assert with_baseline(Cluster(4), earlier)["verdict"] == "pass"
    slow = with_baseline(Cluster(4, slow=dict.fromkeys(EVERY, 0.025)), earlier)
    assert [finding["cause"] for finding in slow["findings"]] == ["below-floor"]


def test_a_baseline_that_does_not_apply_is_reported():
    earlier = json.dumps(report_of(Cluster(4)))
    others = {"facts": {node: {"gpus": ["B200"]} for node in EVERY[4:]}}
    report = with_baseline(Cluster(8, **others), earlier)
    assert (report["verdict"], [hint["cause"] for hint in report["hints"]][-1]) == ("pass", "baseline-unused")
    assert "n4, n5, n6, n7" in report["hints"][-1]["evidence"]
    report = with_baseline(Cluster(4), (HERE / "stored/ddp_probe.h100.v1.json").read_text())
    assert (report["verdict"], [problem["cause"] for problem in report["problems"]]) == (
        "inconclusive",
        ["baseline-unused"],
    )


def test_the_report_from_a_real_h100_opens_as_a_baseline():
    text = (HERE / "stored/ddp_probe.h100.v1.json").read_text()
    opened = probe_settings(baseline_file="b", files={"b": baseline.without_detail(text, "b")}).policy.baseline
    assert (opened.speeds, opened.peaks) == ({"a": 1.8539, "b": 1.8539}, {frozenset("ab"): 1.8513})
    assert opened.kinds["a"][1] == ("NVIDIA H100 80GB HBM3",)


def test_a_large_baseline_takes_less_memory_than_its_text():
    report = report_of(Cluster(4))
    text = json.dumps({**report, "pairs": report["pairs"] * 20_000})
    tracemalloc.start()
    baseline.without_detail(text, "b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(text) / 2


def test_the_page_colours_each_kind_by_its_own_median_and_names_the_cluster():
    old = EVERY[:3]
    html = page(report_of(Cluster(8, slow=dict.fromkeys(old, 0.1), hardware=dict.fromkeys(old, "old"))))
    assert re.findall(r'class="(\w+)" title="n\d: healthy', html) == ["level3"] * 8
    assert "the simulated cluster" in html
