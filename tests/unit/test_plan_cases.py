"""Each kind of fault, on injected measurements."""

from itertools import combinations

import pytest
from unit.fabric import Fabric
from unit.simulation import IB, PAIR_BUSBW, SOCKET, Cluster, card, found, port, unhealthy

from plugins.module_utils._probe.plan.history import Baseline
from plugins.module_utils._probe.plan.trials import Purpose

EVERY = [f"n{index}" for index in range(8)]


def link(*ends):
    return frozenset(ends)


@pytest.mark.parametrize(
    ("faults", "scope", "cause"),
    [
        ({"hung": {"n3": "store"}}, "node", "node-unreachable"),
        ({"hung": {"n3": "large"}}, "node", "mtu-black-hole"),
        ({"slow": {"n3": 0.6}}, "node", "slow-node"),
        ({"corrupt": {"n3"}}, "node", "data-corruption"),
        ({"hung": {("n3", 2): "small"}}, "nic", "node-unreachable"),
        ({"slow": {("n3", 2): 0.5}}, "nic", "slow-nic"),
        ({"corrupt": {("n3", 2)}}, "nic", "data-corruption"),
        ({"compute": {("n3", 2): {"wrong": 3}}}, "gpu", "data-corruption"),
        ({"compute": {("n3", 2): {"tflops": 400}}}, "gpu", "slow-gpu"),
        ({"compute": {("n3", 2): {"status": "error", "error": "uncorrectable ECC error"}}}, "gpu", "ecc-errors"),
        ({"dead_gpus": {("n3", 2)}}, "gpu", "collective-failed"),
        ({"slow_inside": {"n3": 0.5}}, "node", "slow-interconnect"),
        ({"facts": {"n3": {"gpus": []}}}, "node", "no-gpu-visible"),
        ({"cards": {("n3", 2): {"uncorrected_errors": 2}}}, "gpu", "ecc-errors"),
        ({"rdma": True, "logs": {"n3": [SOCKET]}}, "nic", "socket-fallback"),
        ({"rdma": True, "logs": {"n3": [IB]}}, "nic", "no-gpudirect"),
    ],
)
def test_one_fault_is_named_and_the_others_pass(faults, scope, cause):
    assessment = Cluster(8, gpus=4, **faults).probe()
    assert found(assessment) == [(scope, ["n3"], cause)]
    assert unhealthy(assessment) == {"n3": "faulty"}
    if "('n3', 2)" in str(faults):
        assert "GPU 2" in assessment.findings[0].evidence


@pytest.mark.parametrize("size", [4, 8, 9, 100])
def test_any_cut_link_is_named_and_blames_neither_end(size):
    for one, other in list(combinations(range(size), 2))[:: 1 if size < 10 else 211]:
        ends = [f"n{one}", f"n{other}"]
        assessment = Cluster(size, links={link(*ends): 0}).probe()
        assert found(assessment) == [("link", ends, "link-down")]
        assert unhealthy(assessment) == dict.fromkeys(ends, "suspect")


@pytest.mark.parametrize(("size", "rounds"), [(8, 7), (9, 9)])
def test_all_pairs_finds_a_slow_link(size, rounds):
    cluster = Cluster(size, links={link("n1", "n6"): 0.4})
    assert found(cluster.probe(all_pairs=True)) == [("link", ["n1", "n6"], "slow-link")]
    screening = [trials for trials in cluster.rounds if trials[0].purpose is Purpose.SURVEY]
    assert len(screening) == rounds
    assert len({link(*trial.nodes) for trials in screening for trial in trials}) == size * (size - 1) // 2


def test_several_faults_at_once():
    cluster = Cluster(12, hung={"n0": "init", "n5": "large"}, slow={"n4": 0.3}, links={link("n2", "n9"): 0})
    assert found(cluster.probe()) == [
        ("link", ["n2", "n9"], "link-down"),
        ("node", ["n0"], "node-unreachable"),
        ("node", ["n4"], "slow-node"),
        ("node", ["n5"], "mtu-black-hole"),
    ]


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"hung": dict.fromkeys(EVERY, "store")}, "fabric-down"),
        ({"hung": dict.fromkeys(EVERY, "large")}, "mtu-black-hole"),
        ({"facts": {node: {"gpus": []} for node in EVERY}}, "no-gpu-visible"),
        ({"rdma": True, "logs": {node: [SOCKET] for node in EVERY}}, "socket-fallback"),
    ],
)
def test_a_fault_that_all_share_blames_no_node(faults, cause):
    assessment = Cluster(8, **faults).probe()
    assert found(assessment) == [("cluster", EVERY, cause)]
    assert set(assessment.states.values()) == {"suspect"}


def test_a_broken_uplink_blames_no_node():
    links = {link(one, other): 0 for one in EVERY[:3] for other in EVERY[3:]}
    assessment = Cluster(8, links=links).probe()
    assert assessment.findings
    assert "faulty" not in assessment.states.values()


def test_a_pair_on_a_faster_fabric_does_not_make_the_rest_faulty():
    assessment = Cluster(8, links={link("n0", "n1"): 5}).probe()
    assert found(assessment) == [("cluster", EVERY[2:], "uneven-speed")]
    assert "faulty" not in assessment.states.values()


def test_two_nodes_that_fail_together_are_both_suspect():
    assessment = Cluster(2, hung={"n0": "init"}).probe()
    assert found(assessment) == [("link", ["n0", "n1"], "pair-unreachable")]
    assert set(assessment.states.values()) == {"suspect"}


def test_the_speed_of_two_nodes_is_judged_only_against_a_floor():
    assert not Cluster(2, slow={"n0": 0.1}).probe().speed_judged
    assessment = Cluster(2, slow={"n0": 0.1}).probe(min_pair_busbw=PAIR_BUSBW / 2)
    assert found(assessment) == [("link", ["n0", "n1"], "below-floor")]


def test_a_cluster_that_is_slow_all_over_fails_a_floor_or_its_baseline():
    slow = dict.fromkeys(EVERY, 0.5)
    baseline = Baseline(dict.fromkeys(EVERY, PAIR_BUSBW), {frozenset(EVERY): PAIR_BUSBW})
    assert not found(Cluster(8, slow=slow).probe())
    assert not found(Cluster(8).probe(baseline=baseline, min_busbw=90))
    for policy in ({"min_busbw": 90}, {"baseline": baseline}, {"baseline": Baseline({}, baseline.peaks)}):
        assert found(Cluster(8, slow=slow).probe(**policy)) == [("cluster", EVERY, "below-floor")]


def test_unlike_hardware_is_not_compared():
    old = EVERY[:3]
    facts = {node: {"gpus": ["A100"], "driver": "535"} for node in old}
    assessment = Cluster(8, slow=dict.fromkeys(old, 0.3), facts=facts, hardware=dict.fromkeys(old, "old")).probe()
    assert (assessment.findings, assessment.hints, unhealthy(assessment)) == ([], [], {})


@pytest.mark.parametrize(
    "difference",
    [
        {"driver": "535"},
        {"settings": {"NCCL_IB_DISABLE": "1"}},
        {"interfaces": {"eth0": {"mtu": 1500}}},
        {"nccl": "2.1"},
    ],
)
def test_the_odd_one_out_is_a_hint(difference):
    assessment = Cluster(4, facts={"n2": difference}).probe()
    assert [(hint.cause, hint.nodes) for hint in assessment.hints] == [("odd-one-out", ("n2",))]
    assert not unhealthy(assessment)


@pytest.mark.parametrize(
    ("cause", "lack"),
    [
        ("gpu-count-differs", {"gpus": ["H100"] * 3}),
        ("pcie-degraded", {"cards": [card(0), card(1), card(2, pcie_width=8), card(3)]}),
        ("rdma-ports-degraded", {"rdma_ports": [port(0), port(1, active=False)]}),
    ],
)
def test_less_hardware_than_its_like_is_suspect_unless_waived(cause, lack):
    facts = {node: {"rdma_ports": [port(0), port(1)], **(lack if node == "n1" else {})} for node in EVERY}
    assessment = Cluster(8, gpus=4, facts=facts).probe()
    assert ([finding.cause for finding in assessment.findings], unhealthy(assessment)) == ([cause], {"n1": "suspect"})
    assert not unhealthy(Cluster(8, gpus=4, facts=facts).probe(waived=frozenset([cause])))


def test_sockets_pass_without_rdma_or_when_waived():
    logs = {node: [SOCKET] for node in EVERY}
    assert not found(Cluster(8, logs=logs).probe())
    assert not found(Cluster(8, logs=logs, rdma=True).probe(waived=frozenset(["socket-fallback"])))


def test_a_node_that_dies_in_the_last_round_is_not_taken_for_a_link():
    cluster = Cluster(8)
    cluster.before_round = lambda trials: trials[0].kind == "full" and cluster.hung.update(n6="store")
    assert found(cluster.probe()) == [("node", ["n6"], "node-unreachable")]


def first_pairs_only(cluster, faults, fault):
    def change(trials):
        faults.clear()
        if trials[0].purpose is Purpose.SURVEY and not cluster.pair_rounds():
            faults.update(fault)

    cluster.before_round = change
    return cluster.probe()


def test_one_slow_moment_blames_nobody():
    cluster = Cluster(8)
    assert not unhealthy(first_pairs_only(cluster, cluster.slow, {"n1": 0.1}))


def test_one_hang_is_a_hint():
    cluster = Cluster(8)
    assessment = first_pairs_only(cluster, cluster.hung, {"n1": "init"})
    assert ([hint.cause for hint in assessment.hints], unhealthy(assessment)) == (["transient-failure"], {})


def test_one_wrong_sum_never_passes():
    cluster = Cluster(8)
    assert found(first_pairs_only(cluster, cluster.corrupt, {"n1"})) == [("link", ["n0", "n1"], "data-corruption")]


def test_torch_without_gpu_support_fails_and_blames_nobody():
    assessment = Cluster(2, facts={node: {"nccl": None, "gpus": []} for node in EVERY}).probe()
    assert found(assessment) == [("cluster", ["n0", "n1"], "cpu-only-torch")]
    assert set(assessment.states.values()) == {"untested"}


@pytest.mark.parametrize(
    ("size", "gpus", "backend", "rounds"),
    [
        (1, 8, "nccl", 12),
        (2, 8, "nccl", 14),
        (3, 1, "gloo", 7),
        (4, 1, "gloo", 7),
        (8, 8, "nccl", 9),
        (33, 8, "nccl", 10),
    ],
)
def test_a_healthy_cluster_takes_few_rounds(size, gpus, backend, rounds):
    fabric = Fabric(size, gpus)
    assert (unhealthy(fabric.probe(backend=backend)), len(fabric.rounds) <= rounds) == ({}, True)


@pytest.mark.parametrize(
    "faults",
    [
        {"hung": {"n3": "init"}},
        {"slow": {"n3": 0.3}},
        {"slow": {("n3", 1): 0.52}},
        {"links": {link("n2", "n3"): 0}},
        {"uplinks": {"leaf1": 0.2}},
        {"compute": {("n3", 1): {"tflops": 100}}},
        {"compute": {("n3", 1): {"status": "error", "error": "launch failed"}}},
    ],
)
def test_a_fault_is_confirmed_by_three_fresh_trials_each_followed_by_a_control(faults):
    fabric = Fabric(8, gpus=8, **faults)
    assert len(fabric.probe().findings) == 1
    purposes = [trials[0].purpose for trials in fabric.rounds]
    start = purposes.index(Purpose.CONFIRM)
    assert purposes[start : start + 6] == [Purpose.CONFIRM, Purpose.CONTROL] * 3
    assert Purpose.CONFIRM not in purposes[start + 6 :]
