"""A burn-in on simulated nodes, and its options."""

import itertools

import pytest
from unit.builders import probe_settings
from unit.simulation import Cluster, found, unhealthy

from plugins.module_utils._base.task import Error
from plugins.module_utils._probe.plan.burn_in import BurnIn
from plugins.module_utils._probe.plan.timeline import MOST_POINTS, Timeline
from plugins.module_utils._probe.plan.trials import Purpose


class Run:
    def __init__(self, size, gpus=2):
        self.cluster, self.clock = Cluster(size, gpus), itertools.count(60, 60)
        self.assessment = self.cluster.probe()
        self.burn_in, self.timeline = BurnIn(self.assessment, 8 * 3600), Timeline()
        self.timeline.add(0, [self.assessment])

    def cycles(self, count):
        self.cluster.rounds.clear()
        for __ in range(count):
            judge = self.burn_in.judge_of(self.burn_in.new_record())
            self.cluster.play(judge)
            self.timeline.add(next(self.clock), [self.burn_in.add(judge)])


def test_a_failed_node_is_dropped_and_the_rest_go_on():
    run = Run(5)
    run.cycles(2)
    run.cluster.cards["n1", 0] = {"uncorrected_errors": 1}
    run.cycles(1)
    run.cluster.hung["n3"] = "init"
    run.cycles(1)
    run.cycles(1)
    assert found(run.assessment) == [("gpu", ["n1"], "ecc-errors"), ("node", ["n3"], "node-unreachable")]
    assert {node for trials in run.cluster.rounds for trial in trials for node in trial.nodes} == {"n0", "n2", "n4"}
    assert {trial.load["seconds"] for trials in run.cluster.rounds for trial in trials if trial.load} == {60}
    assert [point["figures"]["uncorrected_errors"].get("n1") for point in run.timeline.points] == [
        0,
        0,
        0,
        1,
        None,
        None,
    ]


def test_a_lone_card_that_fades_above_its_floor_is_named_and_one_that_only_warms_is_not():
    run = Run(1, gpus=1)
    run.cluster.compute["n0", 0] = {"burn_tflops": 570}
    run.cycles(2)
    assert unhealthy(run.assessment) == {}
    run.cluster.compute["n0", 0] = {"burn_tflops": 400}
    run.cycles(1)
    assert (found(run.assessment), run.assessment.figures["n0"]["burn_tflops"]) == (
        [("gpu", ["n0"], "gpu-fades")],
        [400],
    )


def test_a_long_burn_in_blames_nobody_keeps_little_and_loses_no_peak():
    run = Run(3)
    run.cycles(100)
    run.cluster.cards["n1", 1] = {"temperature": 88, "software_slowdown": 1}
    run.cycles(3)
    run.cluster.cards.clear()
    run.cycles(200)
    points = run.timeline.points
    assert (unhealthy(run.assessment), len(run.burn_in.kept), [hint.cause for hint in run.assessment.hints]) == (
        {},
        1,
        ["gpu-hot"],
    )
    assert (MOST_POINTS // 2 < len(points) <= MOST_POINTS, points[-1]["seconds"]) == (True, 303 * 60)
    assert sorted(point["figures"]["temperature"]["n1"] for point in points)[-2:] == [41, 88]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("8h", 28800), (" 1H 30 min", 5400), ("1.5 hours", 5400), ("2d", 172800), (0, 0), ("", 0), ("none", 0)],
)
def test_a_duration_is_read_as_people_type_it(text, seconds):
    assert probe_settings(duration=text).duration == seconds


@pytest.mark.parametrize("text", [8, "8:00:00", "-1h", "h", "15d", "5 months"])
def test_an_unclear_or_endless_duration_is_refused(text):
    with pytest.raises(Error, match="ddp_probe_duration"):
        probe_settings(duration=text)


def test_a_failure_that_returns_in_three_cycles_is_a_finding():
    run = Run(6)

    def hang_once_in_each_cycle(trials):
        is_first = trials[0].purpose is Purpose.SURVEY and trials[0].nodes == ("n0", "n1")
        run.cluster.links = {frozenset(["n2", "n3"]): 0} if is_first else {}

    run.cluster.before_round = hang_once_in_each_cycle
    run.cycles(2)
    assert (unhealthy(run.assessment), [hint.cause for hint in run.assessment.hints]) == ({}, ["transient-failure"])
    run.cycles(1)
    assert found(run.assessment) == [("link", ["n2", "n3"], "intermittent-failure")]
