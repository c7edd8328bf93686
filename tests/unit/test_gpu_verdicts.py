"""Simulated GPUs with the recorded H100's figures: who is named, and who never is."""

import csv
import io

import pytest
from unit.builders import conclusion_of, probe_settings, report_of
from unit.simulation import Cluster, card, found, unhealthy

from plugins.module_utils._base.task import Error
from plugins.module_utils._probe.plan import expected
from plugins.module_utils._probe.plan.gpus import Gpu
from plugins.module_utils._probe.plan.trials import Purpose
from plugins.plugin_utils._probe_report.gpus import spreadsheet
from plugins.plugin_utils._probe_report.page import page

SLOW = {"tflops": 178, "burn_tflops": 178}
SHM = "n:1:1 [0] NCCL INFO Channel 00 : 0[0] -> 1[1] via SHM/direct/direct"


def every(size, gpus, value):
    return {(f"n{node}", gpu): value for node in range(size) for gpu in range(gpus)}


@pytest.mark.parametrize(("size", "gpus"), [(1, 1), (1, 8), (2, 8), (3, 1), (64, 8)])
def test_no_gpu_is_blamed_within_the_recorded_spread(size, gpus):
    for seed in range(5):
        assessment = Cluster(size, gpus, noise=0.05, seed=seed).probe()
        assert (unhealthy(assessment), assessment.findings, assessment.hints) == ({}, [], [])


def test_178_tflops_fails_a_lone_node_and_a_whole_delivery():
    assessment = Cluster(1, compute=every(1, 1, SLOW)).probe()
    assert (found(assessment), unhealthy(assessment)) == ([("gpu", ["n0"], "slow-gpu")], {"n0": "faulty"})
    assert assessment.findings[0].evidence == (
        "GPU 0 (bus 0000:40:00.0, serial S0) reached 178 TFLOPS, then 178; the floor for its kind is 320."
    )
    assessment = Cluster(4, 8, compute=every(4, 8, SLOW)).probe()
    assert found(assessment) == [("cluster", ["n0", "n1", "n2", "n3"], "slow-gpu")]
    assert set(assessment.states.values()) == {"suspect"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"memory_gbs": 0.6 * 3000}, "slow-memory"),
        ({"memory_gbs": 0.7 * 3000}, "slow-memory"),
        ({"burn_tflops": 450}, "slow-gpu"),
        ({"download_gbs": 12}, "slow-host-copy"),
        ({"wrong_blocks": 1}, "memory-cells"),
        ({"wrong_products": 1}, "data-corruption"),
        ({"digest": {"value": 2, "method": "bf16"}}, "data-corruption"),
    ],
)
def test_one_gpu_of_512_is_named(fault, cause):
    report = report_of(Cluster(64, 8, compute={("n41", 5): fault}))
    (finding,) = report["findings"]
    assert (finding["scope"], finding["nodes"], finding["cause"]) == ("gpu", ["n41"], cause)
    assert finding["evidence"].startswith("GPU 5 (bus 0000:45:00.0, serial S5)")
    assert [(gpu["node"], gpu["index"]) for gpu in report["gpus"] if gpu["verdict"] != "healthy"] == [("n41", 5)]
    assert report["summary"] == "64 nodes: 1 faulty, 63 healthy."


def test_a_figure_that_was_low_once_blames_nobody():
    cluster = Cluster(4, 8, compute={("n1", 2): {**SLOW, "upload_gbs": 5}})
    cluster.before_round = lambda trials: trials[0].purpose is Purpose.FEWER and cluster.compute.clear()
    assert unhealthy(cluster.probe()) == {}
    assert [len(trials) for trials in cluster.rounds if trials[0].purpose is Purpose.FEWER] == [1]


@pytest.mark.parametrize(
    "differences",
    [
        {"compute": {("n1", gpu): {"digest": {"value": 2, "method": "bf16"}} for gpu in range(2)}},
        {"compute": {("n1", 0): {"digest": {"value": 2, "method": "another cuBLAS"}}}},
        {
            "gpus": 1,
            "compute": {("n1", 0): {"digest": {"value": 2, "method": "bf16"}}},
            "facts": {"n1": {"driver": "570"}},
        },
        {"compute": {("n1", 0): {"tflops": 300, "burn_tflops": 250}}, "cards": {("n1", 0): {"power_limit": 350}}},
        {"compute": {("n1", 0): {"upload_gbs": 24}}},
        {"processors": 16, "gib": 9.75, "compute": every(4, 2, {"tflops": 70, "burn_tflops": 70, "memory_gbs": 330})},
        {"sharers": 4, "compute": every(4, 2, SLOW)},
        {"one_machine": True},
        {"cards": every(4, 2, {"xids": 77, "pcie_replays": 900})},
        {"cards": {(f"n{node}", 1): {"pcie_width": 8} for node in range(4)}},
    ],
)
def test_what_a_site_has_chosen_blames_nobody(differences):
    assert unhealthy(Cluster(**{"size": 4, "gpus": 2, **differences}).probe()) == {}


def test_shared_gpus_are_spared_and_their_full_memory_blames_nobody():
    cluster = Cluster(2, sharers=4, compute={("n1", 0): {"status": "error", "error": "CUDA out of memory. Tried to"}})
    assessment = cluster.probe()
    assert (assessment.findings, list(assessment.busy), assessment.states) == ([], ["n1"], {"n0": "healthy"})
    assert all(trial.load["shared"] for trial in cluster.rounds[1])


def test_the_burns_of_a_large_cluster_start_over_ten_seconds():
    cluster = Cluster(1000)
    cluster.probe()
    delays = [trial.load["delay"] for trial in cluster.rounds[1]]
    assert (len(set(delays)), max(delays)) == (1000, 9.99)


@pytest.mark.parametrize(
    ("state", "cause"),
    [({"xids": 90}, "gpu-xid"), ({"pcie_replays": 81}, "pcie-errors"), ({"reset_needed": 1}, "reset-needed")],
)
def test_a_card_that_falls_sick_during_the_last_round_is_named(state, cause):
    cluster = Cluster(3, 2)
    cluster.before_round = lambda trials: trials[0].kind == "full" and cluster.cards.update({("n2", 1): state})
    assessment = cluster.probe()
    assert (found(assessment), unhealthy(assessment)) == ([("gpu", ["n2"], cause)], {"n2": "faulty"})


def test_a_sick_card_gets_no_load_and_one_that_is_hidden_from_torch_does_not_count():
    cluster = Cluster(2, cards={("n1", 0): {"memory_failed": 1}})
    assert found(cluster.probe()) == [("gpu", ["n1"], "memory-failed")]
    assert not any("n1" in trial.nodes for trials in cluster.rounds[1:] for trial in trials)
    assert unhealthy(Cluster(1, facts={"n0": {"cards": [card(0), card(1, memory_failed=1)]}}).probe()) == {}


@pytest.mark.parametrize("size", [1, 2, 5])
def test_one_link_of_18_or_one_slow_path_is_named(size):
    assessment = Cluster(size, 8, cards={("n0", 3): {"gpu_links": 17}}).probe()
    assert (found(assessment), assessment.gpu_causes) == (
        [("gpu", ["n0"], "gpu-links-down")],
        {("n0", 3): ["gpu-links-down"]},
    )
    assessment = Cluster(size, 8, paths={("n0", frozenset({2, 6})): 0.5}).probe()
    assert (found(assessment), sorted(assessment.gpu_causes)) == (
        [("gpu", ["n0"], "slow-path")],
        [("n0", 2), ("n0", 6)],
    )
    assessment = Cluster(size, 8, paths={("n0", frozenset({2, other})): 0.5 for other in (0, 1, 3, 4, 5, 6, 7)}).probe()
    assert (unhealthy(assessment), list(assessment.gpu_causes)) == ({"n0": "faulty"}, [("n0", 2)])


def test_unequal_paths_of_a_board_that_is_built_so_blame_nobody():
    assert (
        unhealthy(Cluster(1, 8, model="AMD Instinct MI250X/MI250", paths={("n0", frozenset({2, 6})): 0.2}).probe())
        == {}
    )


def test_links_that_no_node_uses_are_noticed():
    assert found(Cluster(2, 8, inside_log=[SHM]).probe()) == [("cluster", ["n0", "n1"], "gpu-links-unused")]
    assert found(Cluster(2, 8, inside_log=[SHM], model="NVIDIA L40S").probe()) == []
    assessment = Cluster(2, 2, inside_log=[SHM], cards=every(2, 2, {"gpu_links": 0})).probe()
    assert (found(assessment), [hint.cause for hint in assessment.hints]) == ([], ["gpu-links-unused"])


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("Tesla V100S-PCIE-32GB", "V100"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "A100 SXM"),
        ("NVIDIA A100 80GB PCIe", "A100"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA GH200 480GB", "GH200"),
        ("NVIDIA GB200", "GB200"),
        ("AMD Instinct MI300X VF", "MI300X"),
        ("AMD Instinct MI50/MI60", "MI50"),
        ("NVIDIA L40", None),
        ("NVIDIA RTX A1000", None),
        ("GRID A100-4C", None),
    ],
)
def test_a_cards_name_finds_its_row(name, row):
    model = expected.model_of(Gpu("n", 0, name, None, None))
    assert (model and model.name) == row


def test_an_unknown_card_is_held_to_peers_and_users_can_give_floors():
    def report(size, **given):
        return report_of(Cluster(size, model="NVIDIA B300", compute={("n0", 0): SLOW}), **given)

    assert (report(1)["verdict"], report(4)["verdict"]) == ("pass", "fail")
    assert any("no expected figures for NVIDIA B300" in note for note in report(1)["notes"])
    assert report(1, floors={"b300": {"TFLOPS": " 900"}})["verdict"] == "fail"
    assert any("names B30, but" in note for note in report(1, floors={"B30": {"tflops": 900}})["notes"])
    lowered = {"H100 SXM": {"tflops": 0, "burn_tflops": 100}}
    assert report_of(Cluster(1, compute=every(1, 1, SLOW)), floors=lowered)["verdict"] == "pass"


@pytest.mark.parametrize(
    "floors", [{"H100": 600}, {"H100": {"flops": 1}}, {"H100": {"tflops": -1}}, {"H100": {"tflops": "nan"}}, {"": {}}]
)
def test_bad_floors_are_refused(floors):
    with pytest.raises(Error, match="ddp_probe_floors"):
        probe_settings(floors=floors)


def test_a_floor_alone_does_not_clear_what_peers_found():
    assert "tflops" not in conclusion_of(Cluster(1, 8, marked={"n0"})).proven["n0"]


def test_the_spreadsheet_and_the_page_have_each_gpu_and_keep_a_cards_words_as_text():
    hostile = {**card(0), "serial": "=1+<b>"}
    report = report_of(
        Cluster(3, 2, compute={("n1", 0): {"memory_gbs": 1000}}, facts={"n1": {"cards": [hostile, card(1)]}})
    )
    rows = list(csv.DictReader(io.StringIO(spreadsheet(report))))
    assert [(row["node"], row["index"]) for row in rows] == [(f"n{node}", gpu) for node in range(3) for gpu in "01"]
    shown = [rows[2][key] for key in ("bus", "serial", "uuid", "memory_gbs", "memory_gbs_floor", "verdict", "causes")]
    assert shown == ["0000:40:00.0", "'=1+<b>", "GPU-0", "1000", "1905", "faulty", "slow-memory"]
    assert "\u2715 1000</td>" in page(report)
    assert "=1+<b>" not in page(report)


def test_a_gpu_is_not_blamed_for_a_moment_in_which_its_control_is_slow_too():
    cluster = Cluster(4, 2, compute={("n1", 0): SLOW})
    cluster.before_round = lambda trials: (
        trials[0].purpose is Purpose.FEWER and cluster.compute.update(every(4, 2, SLOW))
    )
    assessment = cluster.probe()
    assert (assessment.findings, "n1" in assessment.hints[0].nodes) == ([], True)
    assert "tflops" not in assessment.proven()["n1"]


def test_a_wrong_product_counts_in_a_control_trial_too():
    cluster = Cluster(4, 2, compute={("n1", 0): SLOW})
    wrong = {("n0", 0): {"digest": {"value": 2, "method": "bf16"}}}
    cluster.before_round = lambda trials: trials[0].purpose is Purpose.CONTROL and cluster.compute.update(wrong)
    assert ("gpu", ["n0"], "data-corruption") in found(cluster.probe())
