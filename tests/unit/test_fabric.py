"""The planner on simulated fabrics: switches, rails, oversubscription and NVLink domains."""

import random
from itertools import combinations

import pytest
from unit.builders import probe_settings, report_of
from unit.fabric import NIC, Fabric
from unit.simulation import IB, Cluster, found, name, port, sizes, unhealthy

from plugins.module_utils._base.task import Error
from plugins.module_utils._base.text import natural
from plugins.module_utils._probe import topology
from plugins.module_utils._probe.plan.trials import Purpose
from plugins.plugin_utils._probe_report.page import page

EIGHT = [name(index) for index in range(8)]
# Cluster size to the number of seeds.
SIZES = {**dict.fromkeys(range(4, 13), 60), 16: 60, 33: 40, 64: 20, 130: 8, 512: 3, 1023: 2, 4096: 1}


def in_order(nodes):
    return sorted(nodes, key=natural)


@pytest.mark.parametrize(("share", "cause"), [(0, "uplink-down"), (0.2, "uplink-slow")])
def test_all_119_splits_of_eight_nodes_name_the_side(share, cause):
    sides = [side for size in (2, 3, 4) for side in combinations(EIGHT, size) if size < 4 or "n0" not in side]
    assert len(sides) == 119
    for side in sides:
        links = {frozenset((one, other)): share for one in side for other in EIGHT if other not in side}
        assessment = Cluster(8, links=links).probe()
        assert (found(assessment), unhealthy(assessment)) == (
            [("switch", list(side), cause)],
            dict.fromkeys(side, "suspect"),
        )


def drawn(size, seed):
    dice = random.Random(f"{size} {seed}")
    leaf_size = dice.choice([2, 3, 4] if size < 16 else [4, 8, 16] if size < 200 else [16, 32])
    fabric = Fabric(
        size,
        gpus=dice.choice([1, 2, 4]) if size < 200 else dice.choice([1, 2]),
        seed=seed,
        noise=dice.choice([0, 0.02, 0.05]),
        leaf_size=leaf_size,
        leaves_in_a_spine=dice.choice([2, 4]),
        shuffled=dice.random() < 0.5,
        labels=dice.choice(["right", "wrong", "absent"]),
        oversubscription=dice.choice([1, 1, 2, 4]),
    )
    return fabric, dice


def break_something(fabric, dice):
    """Return the nodes that are truly at fault, and those of which at least one must not pass."""
    kind = dice.choice(["node", "gpu", "rail", "link", "leaf", "spine", "rail switch"])
    node, other = dice.sample(sorted(fabric.above), 2)
    share, rail = dice.choice([0, dice.uniform(0.05, 0.35)]), dice.randrange(fabric.gpus)
    if kind == "gpu":
        fabric.compute[node, rail] = {"wrong_products": 1}
    elif kind in ("node", "rail"):
        member = node if kind == "node" else (node, rail)
        fabric.slow[member] = share
    elif kind == "link":
        fabric.links[frozenset((node, other))] = share
        return set(), set()
    else:
        switch = fabric.above[node][kind != "spine"]
        below = fabric.below(switch)
        if kind == "rail switch":
            fabric.rail_switches[switch, rail] = share
            # With one NIC a node, a leaf that is bad on every port looks like as many bad nodes.
            return below if fabric.gpus == 1 else set(), below
        fabric.uplinks[switch] = share
        return set(), set(fabric.above) if len(below) < fabric.size else set()
    return {node}, {node}


@pytest.mark.parametrize("size", sizes(SIZES))
def test_no_healthy_fabric_fails(size):
    for seed in range(SIZES[size] // 2 + 1):
        fabric, __ = drawn(size, seed)
        assert unhealthy(fabric.probe()) == {}, seed
        assert fabric.oversubscription > 1 or fabric.pair_rounds() <= 5, seed


def cut_off_alone(fabric, node, others):
    """Whether no working node is as near to it as a fault allows, so that it looks like a fault of its own."""
    working = [other for other in fabric.above if other != node and other not in others]
    fabric.oversubscription = 1
    partners = [
        other for other in working if all(fabric._share(node, other, rail) > 0.5 for rail in range(fabric.gpus))
    ]
    return not partners


def taken_for_bad_nics(fabric, assessment):
    """The nodes of a bad rail switch that count as separate faults: where labels part them, or they are only two."""
    nics = {finding.nodes[0] for finding in assessment.findings if finding.scope == "nic"}
    behind = [nics & fabric.below(switch) for switch, __ in fabric.rail_switches]
    return {node for nodes in behind if fabric.labels == "wrong" or len(nodes) <= 2 for node in nodes}


@pytest.mark.parametrize("size", sizes(SIZES))
def test_up_to_three_faults_are_found_and_blame_no_healthy_node(size):
    for seed in range(SIZES[size]):
        fabric, dice = drawn(size, seed)
        faults = [break_something(fabric, dice) for __ in range(dice.randint(1, 3))]
        assessment = fabric.probe()
        bad = set().union(*(at_fault for at_fault, __ in faults))
        blamed = {node for node, state in assessment.states.items() if state == "faulty"}
        assert set(assessment.states) == set(fabric.nodes), seed
        assert all(cut_off_alone(fabric, node, bad) for node in blamed - bad), seed
        assert len(blamed - bad - taken_for_bad_nics(fabric, assessment)) <= len(faults), seed
        assert all(not shown or shown & unhealthy(assessment).keys() for __, shown in faults), seed


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(
    ("shuffled", "labels"), [(False, "absent"), (True, "absent"), (True, "right"), (False, "wrong")]
)
@pytest.mark.parametrize("switch", ["leaf7", "spine2"])
@pytest.mark.large
def test_one_switch_among_1024_nodes_is_named_whole_in_25_rounds(switch, shuffled, labels, share):
    fabric = Fabric(1024, leaf_size=32, shuffled=shuffled, labels=labels, uplinks={switch: share})
    assessment = fabric.probe()
    assert found(assessment) == [("switch", in_order(fabric.below(switch)), "uplink-slow" if share else "uplink-down")]
    assert unhealthy(assessment) == dict.fromkeys(fabric.below(switch), "suspect")
    assert (f"behind {switch}." in assessment.findings[0].evidence) == (labels == "right")
    assert fabric.pair_rounds() <= 25


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("slow", ["n1", "n6"])
def test_an_uplink_and_a_slow_node_on_either_side_are_both_named(share, slow):
    assessment = Fabric(8, uplinks={"leaf1": share}, slow={slow: 0.1}).probe()
    assert [(scope, nodes) for scope, nodes, __ in found(assessment) if scope == "node"] == [("node", [slow])]
    assert [finding.scope for finding in assessment.findings].count("switch") == 1
    assert [node for node, state in assessment.states.items() if state == "faulty"] == [slow]


def test_slow_moments_inside_a_side_do_not_make_its_nodes_faulty():
    fabric = Fabric(8, uplinks={"leaf1": 0.1})

    def disturb(trials):
        crowded = len(trials) > 1 or trials[0].purpose is Purpose.NEW_PARTNERS
        fabric.slow = {"n6": 0.6, "n7": 0.6} if crowded else {}

    fabric.before_round = disturb
    assert found(fabric.probe()) == [("switch", EIGHT[4:], "uplink-slow")]


def test_oversubscription_is_reported_and_fails_only_under_a_floor():
    def report(**given):
        return report_of(Fabric(64, gpus=2, leaf_size=8, oversubscription=4, labels="right"), **given)

    (group,) = report()["groups"]
    assert (report()["verdict"], group["oversubscription"]) == ("pass", pytest.approx(4, rel=0.1))
    assert group["bisection_busbw"] == pytest.approx(32 * 2 * NIC / 4, rel=0.05)
    assert [finding["cause"] for finding in report(min_bisection_busbw=1000)["findings"]] == ["below-floor"]


def test_all_pairs_on_an_oversubscribed_tree_stays_near_n_rounds():
    fabric = Fabric(64, leaf_size=8, oversubscription=4)
    assert (unhealthy(fabric.probe(all_pairs=True)), fabric.pair_rounds() < 1.5 * 64) == ({}, True)


def test_the_last_round_is_held_to_the_pairs():
    assert found(Fabric(8, gpus=2, ring_share=0.1).probe()) == [("cluster", EIGHT, "slow-together")]
    assert found(Fabric(8, gpus=2, ring_share=0.5).probe()) == []


@pytest.mark.parametrize("size", [3, 4, 7, 64])
def test_a_nic_at_half_speed_is_named_though_nvlink_hides_it(size):
    for node in (name(0), name(size - 1)):
        assessment = Fabric(size, gpus=8, slow={(node, 5): 0.52}).probe()
        assert node in unhealthy(assessment)
        assert "GPU 5" in assessment.findings[0].evidence
        if size > 3:
            assert (unhealthy(assessment), assessment.findings[0].scope) == ({node: "faulty"}, "nic")


def test_two_nodes_and_a_cluster_that_is_slow_throughout_are_held_to_their_ports():
    assert found(Fabric(2, gpus=8, slow={("n1", 5): 0.52}).probe()) == [("link", ["n0", "n1"], "slow-rail")]
    assert found(Fabric(8, gpus=8, slow=dict.fromkeys(EIGHT, 0.5)).probe()) == [("cluster", EIGHT, "slow-rail")]
    older_slots = {"cards": {(node, gpu): {"pcie_width": 8} for node in EIGHT for gpu in range(8)}}
    assert found(Fabric(8, gpus=8, slow=dict.fromkeys(EIGHT, 0.5), **older_slots).probe()) == []


@pytest.mark.parametrize("share", [0, 0.52])
@pytest.mark.parametrize("switch", ["leaf1", "all"])
def test_a_rail_that_is_bad_on_many_nodes_is_its_switch(switch, share):
    fabric = Fabric(16, gpus=8, rail_switches={(switch, 3): share})
    assessment = fabric.probe()
    (finding,) = assessment.findings
    assert (finding.scope, set(finding.nodes)) == ("switch", fabric.below(switch) or set(fabric.nodes))
    assert ("GPU 3" in finding.evidence, "faulty" in assessment.states.values()) == (True, False)


@pytest.mark.parametrize(
    ("nics", "labels", "scopes"),
    [
        ({"n3": 0.3, "n50": 0.3}, "right", ["nic"] * 2),
        ({"n3": 0.3, "n20": 0.3, "n50": 0.3}, "right", ["nic"] * 3),
        ({"n0": 0.3, "n1": 0.3}, "absent", ["nic"] * 2),
        ({"n0": 0.3, "n1": 0.3}, "right", ["nic"] * 2),
        ({"n0": 0, "n1": 0, "n2": 0.3}, "right", ["nic"] * 3),
        ({"n0": 0.52, "n1": 0.52, "n2": 0.1, "n3": 0.1}, "absent", ["nic"] * 4),
        ({"n0": 0.3, "n1": 0.3, "n2": 0.3}, "right", ["switch"]),
        ({"n3": 0, "n20": 0, "n50": 0}, "absent", ["switch"]),
        ({"n0": 0, "n1": 0, "n2": 0, "n50": 0}, "right", ["nic", "switch"]),
    ],
)
def test_bad_nics_of_one_index_are_one_switch_only_where_that_fits(nics, labels, scopes):
    slow = {(node, 3): share for node, share in nics.items()}
    assessment = Fabric(64, gpus=4, leaf_size=8, labels=labels, slow=slow).probe()
    assert ([scope for scope, __, __ in found(assessment)], unhealthy(assessment).keys()) == (scopes, nics.keys())
    assert list(assessment.states.values()).count("faulty") == scopes.count("nic")


@pytest.mark.parametrize("share", [0, 0.2])
def test_two_nodes_behind_a_bad_uplink_are_not_faulty_among_many_accused(share):
    for seed in range(20):
        fabric = Fabric(48, leaf_size=2, leaves_in_a_spine=24, shuffled=True, seed=seed, uplinks={"leaf3": share})
        others = sorted(fabric.above.keys() - fabric.below("leaf3"))
        fabric.slow = dict.fromkeys(random.Random(seed).sample(others, 12), share)
        states = fabric.probe().states
        assert [states[node] for node in fabric.below("leaf3")] == ["suspect"] * 2, seed


@pytest.mark.parametrize(("labels", "state"), [("absent", "suspect"), ("right", "faulty")])
def test_many_accused_are_faulty_once_each_has_failed_on_its_own_leaf(labels, state):
    hung = {name(index): "init" for index in range(4, 128, 8)}
    assert unhealthy(Fabric(128, leaf_size=8, labels=labels, hung=hung).probe()) == dict.fromkeys(hung, state)


@pytest.mark.parametrize(("size", "down", "scope"), [(2, 1, "nic"), (4, 2, "switch"), (5, 4, "switch")])
def test_a_dead_port_is_found_without_a_majority(size, down, scope):
    facts = {name(index): {"rdma_ports": [port(0), port(1, active=False)]} for index in range(down)}
    assert [item[:2] for item in found(Fabric(size, gpus=2, facts=facts).probe())] == [(scope, list(facts))]


@pytest.mark.parametrize("extra", [{"management": True}, {"virtual": True, "usable": False}])
def test_a_management_port_or_virtual_function_that_is_down_blames_nobody(extra):
    facts = {node: {"rdma_ports": [port(0), port(9, active=node != "n1", **extra)]} for node in EIGHT}
    assert found(Fabric(8, facts=facts).probe()) == []


@pytest.mark.parametrize(("counter", "state"), [("link_downed", {"n2": "faulty"}), ("symbol_error", {})])
def test_a_ports_counters_count_only_where_they_rise(counter, state):
    fabric, risen = Fabric(4), port(0)
    risen["counters"][counter] += 1
    fabric.before_round = lambda trials: trials[0].kind == "full" and fabric.facts.update(n2={"rdma_ports": [risen]})
    assessment = fabric.probe()
    (item,) = assessment.findings + assessment.hints
    assert (unhealthy(assessment), item.cause, f"mlx5_0:1 {counter} rose by 1" in item.evidence) == (
        state,
        "rdma-port-errors",
        True,
    )


@pytest.mark.parametrize("labels", ["right", "wrong", "absent"])
def test_healthy_nvlink_domains_blame_nobody_and_their_nics_are_tested(labels):
    racks = {"gpus": 4, "leaf_size": 18, "shuffled": True, "domains": True, "labels": labels}
    assert unhealthy(Fabric(72, **racks).probe()) == {}
    assert unhealthy(Fabric(18, slow={("n5", 1): 0.3}, **racks).probe()) == {"n5": "faulty"}


def test_nvlink_is_judged_inside_its_domain_where_there_is_a_channel():
    racks = {"gpus": 4, "leaf_size": 18, "domains": True, "labels": "right", "slow_nvlink": {"n20": 0.5}}
    assert found(Fabric(36, **racks).probe()) == [("node", ["n20"], "nvlink-domain")]
    report = report_of(Fabric(36, imex=False, **racks))
    assert (report["verdict"], any("no IMEX channel" in note for note in report["notes"])) == ("pass", True)


def test_gpudirect_that_is_off_by_design_is_no_finding():
    far = [IB, "n:1:1 [0] NCCL INFO GPU Direct RDMA Disabled for GPU 1000 / HCA 0 (distance 7 > 5)"]
    assert found(Cluster(4, rdma=True, logs=dict.fromkeys(EIGHT, far)).probe()) == []
    assert found(Cluster(4, rdma=True, logs={"n1": far}).probe()) == [("nic", ["n1"], "no-gpudirect")]


def test_topology_comes_from_labels_from_slurm_or_from_the_user():
    labels = {
        "topology.k8s.aws/network-node-layer-3": "near",
        "topology.k8s.aws/network-node-layer-1": "far",
        "rack": "r",
    }
    assert (topology.switches_of(labels, []), topology.switches_of(labels, ["rack"])) == (("far", "near"), ("r",))
    assert topology.domain_of({"nvidia.com/gpu.clique": "00000000-0000-0000-0000-000000000000.0"}) == ""
    assert probe_settings(topology=" zone, rack").topology_labels == ["zone", "rack"]
    for bad in ({"topology": {"leaf": 3}}, {"topology": "rack", "launcher": "slurm"}):
        with pytest.raises(Error, match="ddp_probe_topology"):
            probe_settings(**bad)
    given = {"<leaf>": "n1, n2", "spine": ["n0", "n1", "n2"]}
    report = report_of(Cluster(4, gpus=2, facts={"n3": {"switches": ["s", "t"]}}), topology=given)
    assert [node["switches"] for node in report["nodes"].values()] == [
        ["spine"],
        *[["spine", "<leaf>"]] * 2,
        ["s", "t"],
    ]
    assert "<h3>spine / &lt;leaf&gt;</h3>" in page(report)
    assert "<h3>Rails" in page(report)
