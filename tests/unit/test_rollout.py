"""A rollout's choices, its gate and its stored state. The lab has the runs themselves."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from unit.builders import node

from plugins.module_utils._base.task import Error
from plugins.module_utils._install import rollouts
from plugins.module_utils._install.rollouts import Record
from plugins.module_utils._rollout import entries, gate, members, result, settings
from plugins.module_utils._rollout.entries import Entry
from plugins.module_utils._rollout.jobs import Pod
from plugins.module_utils._rollout.levers.base import Lever

STORED = Path(__file__).parent / "stored"
H100, A100 = "10de:2330:0302", "10de:20b2:0302"
OPEN = Record(1, open=True, finished=False)


class Driver(Lever):
    title = "driver"

    def __init__(self, wanted="new", resting="old"):
        self._wanted, self._resting = wanted, resting

    def wanted(self, node):
        return self._wanted

    def resting(self, node):
        return self._resting

    def running(self, node):
        return node.labels["runs"]


def member(name, step=None, runs="old", card=H100, busy=False, lever=None, record=OPEN, labels=None, **spec):
    own = node(name, [card], {"runs": runs, **(labels or {})}, {"nvidia.com/gpu": 1}, **spec)
    entry = step and Entry(1, step, {"driver": "new"}, {"driver": "old"})
    jobs = [Pod("train/job", name, is_job=True, stays=False, tolerations=[])] * busy
    return members.member(own, entry, [lever or Driver()], record, jobs)


def names(items):
    return [item.name for item in items]


def chosen(fleet, wave):
    return names(members.next_nodes(fleet, [item for item in fleet if item.needs_a_turn], wave))


def test_each_kind_has_one_idle_canary_and_nothing_else_goes_before_all_have_passed():
    rest = [member("h1", busy=True), member("h3"), member("a2", card=A100)]
    assert chosen([member("h2"), member("a1", card=A100), *rest], 9) == ["h2", "a1"]
    first = member("h2", "done", "new")
    assert chosen([first, member("a1", "proving", "new", A100), *rest], 9) == []
    assert chosen([first, member("a1", "done", "new", A100), *rest], 9) == ["h3", "a2", "h1"]


def test_a_busy_node_keeps_its_place_in_the_wave_and_the_other_places_are_refilled():
    fleet = [member("n0", "done", "new"), member("n1", "draining", busy=True), *map(member, ("n2", "n3", "n4"))]
    assert (chosen(fleet, 1), chosen(fleet, 3)) == ([], ["n2", "n3"])


def test_a_node_that_joined_with_the_new_version_is_still_proven():
    assert member("joined", runs="new").needs_a_turn
    assert not member("there", runs="new", lever=Driver(resting="new"), record=Record()).needs_a_turn


@pytest.mark.parametrize("wanted", ["old", None])
def test_the_old_variables_take_back_an_unfinished_rollout(wanted):
    changed, untouched = member("a", "done", "new", lever=Driver(wanted)), member("b", lever=Driver(wanted))
    assert (changed.goal, changed.goes_back, changed.needs_a_turn) == ({"driver": "old"}, True, True)
    assert not untouched.needs_a_turn


def test_after_a_finished_rollout_every_move_is_gated():
    finished = Record(1)
    back = member("a", "done", "new", lever=Driver("old", "new"), record=finished)
    skipped = member("b", "skipped", "old", lever=Driver("new", "new"), record=finished)
    assert [(item.previous["driver"], item.goes_back, item.needs_a_turn) for item in (back, skipped)] == [
        ("new", False, True),
        ("old", False, True),
    ]
    assert not member("c", "done", "new", lever=Driver(None, "new"), record=finished).needs_a_turn


def test_partners_are_idle_sound_alike_and_in_service():
    own = member("own", "proving", "new")
    unfit = [
        member("busy", busy=True),
        member("other", card=A100),
        member("closed", unschedulable=True),
        member("marked", labels={"gpuready.cluster/probe": "suspect"}),
        member("unproven", "proving", "new"),
        member("failed"),
    ]
    assert members.with_partners([own], [own, *unfit], {"failed"}, {}) == ([], {})
    fleet = [own, *unfit, member("p1"), member("p2"), member("p3", "done", "new")]
    assert members.with_partners([own], fleet, {"failed"}, {})[1] == {"own": ["p3", "p1"]}
    assert members.with_partners([own], fleet, {"failed"}, {"own": ["p3", "p1"]})[1]["own"][0] == "p2"


def test_a_node_that_can_have_no_partner_does_not_wait_for_one():
    own = member("own", "draining")
    assert members.with_partners([own], [own, member("other", card=A100)], (), {}) == ([own], {"own": []})


def test_on_a_full_cluster_held_nodes_partner_each_other():
    first, busy = member("a", "draining"), [member("b", busy=True), member("c", busy=True)]
    assert names(members.spare_partner([first, *busy], busy, ())) == ["b"]
    held = [first, member("b", "draining")]
    assert members.spare_partner([*held, busy[1]], busy[1:], ()) == []
    assert members.with_partners(held, [*held, busy[1]], (), {}) == ([first], {"a": ["b"]})


def test_a_fall_counts_past_the_margin_of_its_figure():
    before = {"pair_busbw": 100, "burn_tflops": 600, "upload_gbs": 50}
    assert gate.slower(before, {"pair_busbw": 81, "burn_tflops": 490, "upload_gbs": 20}, "nccl") == ""
    assert gate.slower(before, {"pair_busbw": 79, "burn_tflops": 600}, "nccl") == "pair_busbw fell from 100 to 79"
    assert gate.slower(before, {"pair_busbw": 79, "burn_tflops": 400}, "gloo") == "burn_tflops fell from 600 to 400"


def test_a_run_that_ended_in_mid_change_is_no_success():
    built = result.build("lab", [member("a", "changing"), member("b", "draining"), member("c")], "")
    assert ([item["state"] for item in built["nodes"].values()], built["succeeded"]) == (
        ["failed", "waiting", "waiting"],
        False,
    )
    stored = json.loads((STORED / "gpu_rollout.v1.json").read_text())
    assert built.keys() >= stored.keys()
    assert built["nodes"]["a"].keys() >= stored["nodes"]["gpu-1"].keys()


def test_the_stored_state_opens_whole_and_a_newer_or_damaged_one_is_refused():
    entry, record = ((STORED / f"rollout_{name}.v1.json").read_text() for name in ("entry", "record"))
    assert {"version": 1, **asdict(entries.parse(entry, "gpu-1"))}.items() >= json.loads(entry).items()
    assert {"version": 1, **asdict(Record(**rollouts.stored(record, "It")))}.items() >= json.loads(record).items()
    for text, phrase in ((entry.replace('"version": 1', '"version": 2'), "Upgrade"), (entry[:20], "damaged")):
        with pytest.raises(Error, match=phrase):
            entries.parse(text, "gpu-1")


@pytest.mark.parametrize(("wave", "deadline"), [(0, None), (1001, None), (2, "0"), (2, "12")])
def test_bad_options_are_named(wave, deadline):
    with pytest.raises(Error, match="gpu_rollout_"):
        settings.parse({"wave": wave, "deadline": deadline})
