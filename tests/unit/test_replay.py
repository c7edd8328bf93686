"""Judging a stored report again."""

import json
import random
import re
from pathlib import Path

import pytest
from unit.builders import probe_settings, report_of
from unit.fabric import Fabric
from unit.simulation import SOCKET, Cluster, port
from unit.test_fabric import break_something, drawn
from unit.test_plan_in_time import Noisy
from unit.test_runner import MemoryAgent, MemoryLauncher

from plugins.module_utils._base.task import Error
from plugins.module_utils._probe.plan.record import Target
from plugins.module_utils._probe.report import baseline
from plugins.module_utils._probe.report.replay import replay
from plugins.plugin_utils._probe_report.files import ProbeFiles, facts_of
from plugins.plugin_utils._probe_report.text import table

STORED = Path(__file__).parent / "stored"


def replayed(report, **given):
    text = report if isinstance(report, str) else json.dumps(report)
    return replay(text, "old.json", probe_settings(replay="old.json", **given), "baseline_file" not in given)


def assert_same(report, **given):
    again = replayed(report, **given)
    assert again.pop("replayed") == {"file": "old.json", "verdict": report["verdict"]}
    assert again["notes"].pop(0).startswith("This judges the run")
    assert again == report


def causes(report):
    return [(item["nodes"], item["cause"]) for item in (*report["findings"], *report["problems"])]


@pytest.mark.parametrize("size", [4, 5, 8, 12, 33])
def test_a_report_alone_gives_the_same_report_again(size):
    for seed in range(12):
        fabric, dice = drawn(size, seed)
        for __ in range(seed % 4):
            break_something(fabric, dice)
        assert_same(report_of(fabric))
        assert_same(report_of(Noisy(size, 2, seed=seed, hangs=0.1, slows=0.1)))


@pytest.mark.parametrize(
    ("cluster", "given"),
    [
        (Cluster(4, hung={"n1": "init"}), {"backend": "gloo", "cpu_ranks": 2}),
        (Cluster(2, 8, paths={("n0", frozenset({2, 6})): 0.5}), {}),
        (Cluster(5, 2, rdma=True, logs={"n3": [SOCKET]}), {"all_pairs": True}),
        (Fabric(12, 2, leaf_size=6, domains=True, labels="right", slow_nvlink={"n2": 0.5}), {}),
        (Fabric(8, uplinks={"leaf1": 0}), {"min_busbw": 500, "waive": "slow-rail", "rules": ["`true`"]}),
    ],
)
def test_each_kind_of_trial_is_stored_whole(cluster, given):
    assert_same(report_of(cluster, **given), **{key: given[key] for key in given.keys() - {"backend", "cpu_ranks"}})


def test_what_cards_and_ports_said_later_and_the_users_topology_are_stored():
    fabric, risen = Fabric(8, 2, uplinks={"leaf1": 0}), port(0)
    risen["counters"]["link_downed"] += 1

    def fall_sick(trials):
        if trials[0].kind == "full":
            fabric.facts["n2"], fabric.cards["n1", 1] = {"rdma_ports": [risen, port(1)]}, {"xids": 4}

    fabric.before_round = fall_sick
    report = report_of(fabric, topology={"rack-b": "n4,n5,n6,n7"})
    assert [cause for __, cause in causes(report)] == ["uplink-down", "gpu-xid", "rdma-port-errors"]
    assert_same(report)


def test_a_report_whose_keys_were_sorted_is_judged_the_same():
    report = report_of(Cluster(12, 2, rdma=True, logs={"n9": [SOCKET]}, hung={"n3": "init"}))
    again = replayed(json.dumps(report, sort_keys=True))
    assert causes(report) == [(["n3"], "node-unreachable"), (["n9"], "socket-fallback")]
    assert all(again[key] == report[key] for key in ("findings", "nodes", "pairs", "groups"))


def test_a_run_that_lost_an_agent_in_any_round_is_judged_the_same_again():
    for start in range(20):
        cluster = Cluster(6, 2, slow={"n3": 0.2}, compute={("n1", 0): {"tflops": 100}})
        lost = random.Random(start).choice(["n0", "n1", "n3"])
        cluster.before_round = lambda __, c=cluster, lost=lost, start=start: len(c.rounds) == start and c.lost.add(lost)
        assert_same(report_of(cluster))
    assert_same(MemoryLauncher(MemoryAgent("a"), MemoryAgent("b", dies_in="full"), MemoryAgent("c")).probe())


def test_todays_variables_judge_it_and_a_note_gives_the_old_ones():
    strict = report_of(Cluster(4), min_busbw=500)
    lenient = replayed(strict)
    assert (strict["verdict"], lenient["verdict"]) == ("fail", "pass")
    assert "ddp_probe_min_busbw: 500" in lenient["notes"][1]
    assert replayed(lenient, min_busbw=500)["findings"] == strict["findings"]
    assert (lenient["hints"], replayed(lenient)["replayed"]["verdict"]) == ([], "fail")
    assert causes(replayed(lenient, rules=["`false`"])) == [([], "acceptance-rule")]


@pytest.mark.parametrize(
    ("cluster", "given", "undecided", "lacking"),
    [
        (
            Cluster(4),
            {"min_pair_busbw": 500},
            ["n0", "n1", "n2", "n3"],
            "By your floor or baseline, a pair must reach 500.",
        ),
        (Cluster(4), {"min_busbw": 500}, ["n0", "n1", "n2", "n3"], "sweep and DDP step"),
        (Cluster(6), {"all_pairs": True}, [f"n{index}" for index in range(6)], "pairs"),
        (
            Cluster(4, compute={("n1", 0): {"tflops": 700}}),
            {"floors": {"H100": {"tflops": 720}}},
            ["n1"],
            "reached 700 TFLOPS",
        ),
        (Cluster(5, cards={("n2", 0): {"reset_needed": 1}}), {"waive": "reset-needed"}, ["n2"], "each GPU"),
    ],
)
def test_nodes_for_which_the_record_has_too_little_are_named_and_do_not_pass(cluster, given, undecided, lacking):
    report = replayed(report_of(cluster), **given)
    assert (report["verdict"], causes(report)) == ("inconclusive", [(undecided, "record-incomplete")])
    assert [name for name, node in report["nodes"].items() if node["state"] != "healthy"] == undecided
    assert lacking in report["problems"][0]["evidence"]


def test_a_floor_that_the_last_round_misses_erases_no_finding():
    report = replayed(report_of(Cluster(6, hung={"n0": "init"}, slow={"n3": 0.2})), min_busbw=500)
    assert causes(report) == [
        (["n0"], "node-unreachable"),
        (["n3"], "slow-node"),
        (["n1", "n2", "n4", "n5"], "record-incomplete"),
    ]
    assert "must reach 500" in report["problems"][0]["evidence"]


def test_a_record_that_is_cut_short_anywhere_never_passes_or_blames():
    report = report_of(Fabric(6, 2, slow={"n3": 0.2}))
    for count in range(len(report["rounds"])):
        cut = json.loads(json.dumps(report))
        del cut["record"]["groups"][0]["rounds"][count:]
        again = replayed(cut)
        assert again["verdict"] in ("inconclusive", "fail"), count
        assert {node["state"] for name, node in again["nodes"].items() if name != "n3"} == {"untested"}, count


def test_the_runs_own_baseline_holds_unless_another_is_given():
    files = {"b": baseline.without_detail(json.dumps(report_of(Cluster(4))), "b")}
    report = report_of(Cluster(4, slow={f"n{index}": 0.3 for index in range(4)}), baseline_file="b", files=files)
    assert report["verdict"] == "fail"
    assert_same(report)
    # With no floor, its nodes would have gone on to the last round.
    assert [cause for __, cause in causes(replayed(report, baseline_file="none"))] == ["record-incomplete"]


def test_a_secret_setting_is_not_in_the_record_and_the_record_is_not_in_the_facts(tmp_path):
    report = report_of(Cluster(3, facts={"n1": {"settings": {"NCCL_API_TOKEN": "s3cret"}}}))
    assert ("s3cret" in json.dumps(report), "record" in facts_of(report, tmp_path)) == (False, False)


def test_the_stored_record_of_format_1_opens_whole(tmp_path):
    stored = json.loads((STORED / "ddp_probe.record.v1.json").read_text())
    report = replayed(stored)
    assert causes(report) == causes(stored) == [(["gpu-1"], "node-unreachable"), (["gpu-4"], "slow-node")]
    assert (report["nodes"], report["pairs"], report["record"]) == (stored["nodes"], stored["pairs"], stored["record"])
    ProbeFiles(tmp_path).write(report)


def edited(change):
    report = json.loads(json.dumps(report_of(Cluster(2))))
    change(report)
    return json.dumps(report)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a ddp_probe.json"),
        ("[]", "is not a ddp_probe.json"),
        ((STORED / "gpu_patrol.v1.json").read_text(), "is not a ddp_probe.json"),
        ((STORED / "ddp_probe.v1.json").read_text(), "has no record of its trials"),
        (edited(lambda report: report["record"].update(version=2)), "newer release"),
        (edited(lambda report: report["record"].pop("groups")), "it lacks 'groups'"),
        (
            edited(lambda report: report["record"]["groups"][0]["rounds"][2]["trials"][0].update(busbw="fast")),
            "damaged",
        ),
    ],
    ids=range(7),
)
def test_what_cannot_be_judged_again_is_named(text, message):
    with pytest.raises(Error, match=message):
        replayed(text)


def test_each_groups_speed_and_missing_rounds_are_given_with_its_own_name_and_nodes():
    class TwoVendors(MemoryLauncher):
        def select(self, selection):
            selection.targets = {agent.name: Target(agent.name, group=agent.name[:-2]) for agent in self.agents}

    nodes = ["amd-1", "amd-2", "nvidia-1", "nvidia-2"]
    report = TwoVendors(*map(MemoryAgent, nodes)).probe()
    assert re.findall(r"4 ranks of group (\w+)", table(report)) == ["amd", "nvidia"]
    (problem,) = replayed(report, min_busbw=10**6)["problems"]
    assert (problem["nodes"], [node for node in nodes if node in problem["evidence"]]) == (nodes, nodes)
