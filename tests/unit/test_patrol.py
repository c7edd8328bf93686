"""The patrol's rotation, memory and signals, on simulated clusters."""

import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from unit.builders import conclusion_with, node, params, probe_settings
from unit.simulation import Cluster

from plugins.module_utils._base.task import Error
from plugins.module_utils._patrol import conditions, history, recording, rotation, series, stores
from plugins.module_utils._patrol.history import DAY, Record
from plugins.module_utils._probe.health.faults import StoredFault
from plugins.module_utils._probe.launch.kubernetes import queues
from plugins.module_utils._probe.launch.slurm import node_choice
from plugins.module_utils._probe.plan.record import Target
from plugins.module_utils._slurm import commands, topology
from plugins.modules import gpu_patrol

WEEK = 7 * DAY
START = 20_000 * DAY


class Nights:
    """One probe of a simulated cluster each night, against the history so far."""

    def __init__(self):
        self.history, self.now = {}, START

    def probe(self, size=2, **faults):
        self.now += DAY
        settings = probe_settings()
        settings = replace(settings, policy=replace(settings.policy, baseline=recording.baseline(self.history, "nccl")))
        cluster = Cluster(size, seed=self.now, **faults)
        conclusion = conclusion_with(cluster, settings)
        report, night = conclusion.report, recording.Night(conclusion, cluster.record.targets, self.now)
        night.record(self.history)
        # Everything must survive being stored.
        self.history = history.parse(history.shard_texts(self.history).items())
        return [(item["nodes"], item["cause"]) for item in report["findings"]] + [
            (list(item.nodes), item.cause) for item in (*night.findings, *night.hints)
        ]

    @property
    def states(self):
        return [self.history[name].state for name in sorted(self.history)]


def both(share):
    return {"slow": {"n0": share, "n1": share}}


def test_a_first_pair_is_proven_and_fails_at_a_tenth_of_that_speed_however_often():
    nights = Nights()
    assert (nights.probe(), nights.states, nights.history["n0"].proven) == ([], ["healthy"] * 2, nights.now)
    for __ in range(10):
        assert nights.probe(**both(0.1)) == [(["n0", "n1"], "below-floor")]
    assert (nights.states, nights.history["n0"].proven) == (["suspect"] * 2, START + DAY)
    assert (nights.probe(), nights.states) == ([], ["healthy"] * 2)


def test_healthy_partners_tell_which_of_a_failed_pair_is_at_fault():
    nights = Nights()
    nights.probe(4)
    nights.probe(2, slow={"n1": 0.1})
    assert nights.probe(4, slow={"n1": 0.1}) == [(["n1"], "slow-node")]
    assert nights.states == ["healthy", "faulty", "healthy", "healthy"]


def test_a_slow_decline_is_a_hint_and_never_becomes_the_norm():
    nights = Nights()
    found = [{cause for __, cause in nights.probe(noise=0.005, **both(1 - 0.005 * night))} for night in range(60)]
    assert (found[10], found[32], found[59]) == (set(), {"declining"}, {"below-floor"})


def test_sixty_noisy_nights_give_nothing():
    nights = Nights()
    assert [found for __ in range(60) if (found := nights.probe(3))] == []


def test_a_gpu_is_held_to_its_own_past_and_its_growing_errors_are_a_hint():
    nights = Nights()
    nights.probe(cards={("n0", 0): {"corrected_errors": 1}})
    assert nights.probe(cards={("n0", 0): {"corrected_errors": 9}}) == [(["n0"], "errors-growing")]
    # It is above its kind's floor, and has too few peers to be compared with.
    assert nights.probe(compute={("n1", 0): {"burn_tflops": 480}}) == [(["n1"], "slow-gpu")]


def test_a_lost_gpu_is_no_new_hardware_but_another_model_is():
    nights = Nights()
    nights.probe(gpus=2)
    assert nights.probe(gpus=1) == [(["n0"], "gpus-missing"), (["n1"], "gpus-missing")]
    assert (
        nights.probe(
            gpus=2,
            model="NVIDIA H200",
            gib=140,
            compute={(name, gpu): {"memory_gbs": 4200} for name in ("n0", "n1") for gpu in (0, 1)},
            **both(0.5),
        ),
        nights.states,
    ) == ([], ["healthy"] * 2)
    assert len(nights.history["n0"].nights) == 1


def test_ninety_days_of_the_most_nodes_fit_the_api_servers_limit():
    nights = Nights()
    for __ in range(120):
        nights.probe(gpus=8)
    record = nights.history["n0"]
    record.cards_best, record.cards_latest = (
        {f"GPU-{card:>36}": own for card, own in cards.items()} for cards in (record.cards_best, record.cards_latest)
    )
    assert len(record.nights) == 90
    texts = history.shard_texts({f"ip-10-0-{number}.us-west-2.compute.internal": record for number in range(8192)})
    assert max(map(len, texts.values())) < 0.75 * 2**20


def test_the_stored_history_opens_whole_and_a_newer_one_is_refused():
    text = (Path(__file__).parent / "stored/patrol_history.v1.json").read_text()
    records = history.parse([("it", text)])
    assert (records["n1"].fault.cause, history.norm(records["n0"].best) > 90) == ("slow-node", True)
    again = {
        name: own for part in history.shard_texts(records).values() for name, own in json.loads(part)["nodes"].items()
    }
    assert again == json.loads(text)["nodes"]
    for changed, message in ((text.replace('"version": 1', '"version": 2', 1), "Upgrade"), (text[:50], "damaged")):
        with pytest.raises(Error, match=message):
            history.parse([("it", changed)])


def add_nights(folder):
    for __ in range(30):
        with stores.editing(stores.Folder(folder)) as records:
            records.setdefault("n0", Record(1)).tried += 1


def test_two_runs_at_once_lose_nothing(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        list(pool.map(add_nights, [tmp_path] * 2))
    folder = stores.Folder(tmp_path)
    assert stores.load(folder, folder.read())["n0"].tried == 60


def chosen(targets, records, count, busy=()):
    return rotation.choose([target for target in targets if target.name not in busy], targets, records, count)


def test_a_changed_node_goes_first_and_failed_ones_come_on_top():
    targets = [Target(name, build="new" if name == "e" else "") for name in "abcdef"]
    records = {target.name: Record(1, proven=10 + index) for index, target in enumerate(targets)}
    assert chosen(targets, records, 2) == (["e", "a"], [])
    records["f"].state = "faulty"
    assert chosen(targets, records, 2) == (["f", "e", "a"], [])
    records["a"] = Record(1, tried=99, misses=2)
    assert chosen(targets, records, 2) == (["f", "e", "b"], [])


def test_nodes_are_chosen_so_that_they_can_partner_each_other():
    targets = [Target(f"{group}{number}", group) for number in (1, 2) for group in "ab"] + [Target("only", "c")]
    assert chosen(targets, {}, 3) == (["a1", "a2", "only"], [])
    assert chosen(targets, {}, 4, busy=["a2"]) == (["b1", "b2", "only"], ["a1"])


@pytest.mark.parametrize("count", [120, rotation.default_count(1000)])
def test_on_a_busy_cluster_every_node_that_was_idle_in_a_week_is_proven_in_it(count):
    dice = random.Random(count)
    targets = [Target(f"n{number}", hardware=f"kind {number % 3}") for number in range(1000)]
    records, ends, idle_on, proven_on = {target.name: Record(0) for target in targets}, {}, [], []
    for hour in range(30 * 24):
        free = [target.name for target in targets if ends.get(target.name, 0) <= hour]
        dice.shuffle(free)
        while len(free) > 100:
            end = hour + dice.choice([2, 6, 12, 24, 48, 120])
            ends.update({free.pop(): end for __ in range(min(dice.choice([1, 2, 8, 32]), len(free) - 100))})
        if hour % 24 == 23:
            names, __ = chosen(targets, records, count, busy={name for name, end in ends.items() if end > hour})
            assert len(names) <= count
            for name in names:
                records[name].proven, records[name].hardware = hour * 3600, targets[int(name[1:])].hardware
            idle_on.append(set(free))
            proven_on.append(set(names))
    for first in range(24):
        assert set().union(*idle_on[first : first + 7]) <= set().union(*proven_on[first : first + 7])


def failed(state, signal=""):
    return Record(START, START, state=state, mark=StoredFault("slow-node", "node", "nccl").as_text(), signal=signal)


def test_only_faulty_nodes_up_to_the_limit_are_false_and_those_that_are_keep_it():
    records = {
        "new": failed("faulty"),
        "held": failed("faulty"),
        "earlier": failed("faulty", "False"),
        "doubt": failed("suspect"),
        "late": Record(1, proven=1, state="healthy"),
        "fine": Record(1, proven=START, state="healthy"),
        "just met": Record(START),
    }
    wanted = conditions.wanted(records, ["held"], 2, START, WEEK)
    assert {name: condition[:2] for name, condition in wanted.items()} == {
        "new": ("Unknown", "FaultyOverLimit"),
        "held": ("False", "Faulty"),
        "earlier": ("False", "Faulty"),
        "doubt": ("Unknown", "Suspect"),
        "late": ("Unknown", "Overdue"),
        "fine": ("True", "Proven"),
    }


def test_the_rules_of_a_large_fleet_are_bounded_and_keep_the_failed_nodes():
    records = {
        f"ip-10-0-{number}.us-west-2.compute.internal": Record(1, START, best=[9], nights=[(1, "h", 9)])
        for number in range(5000)
    }
    samples = list(
        series.samples({**records, "bad": failed("faulty")}, START + 2 * WEEK, WEEK, series.MOST_NODES_IN_RULES)
    )
    assert len(json.dumps(series.rule_groups(samples, DAY))) < 2**18
    text = series.text_file(samples)
    assert 'gpuready:patrol_node_failed{node="bad",state="faulty",cause="slow-node"} 1' in text
    assert 'gpuready:patrol_nodes{state="overdue"} 5000' in text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"node_count": 1}, "from 2"),
        ({"max_age": "7"}, "with its unit"),
        ({"max_age": "0"}, "more than 0"),
        ({"textfile": "a.txt"}, "prom"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(Error, match=message):
        gpu_patrol.parse(params(gpu_patrol, **given))


class Kueue:
    def __init__(self, **spec):
        self.spec = {"resourceGroups": [{"flavors": [{"name": "a100"}, {"name": "h100"}]}], **spec}

    def first_served(self, *kinds):
        return kinds[0]

    def get(self, kind, name, namespace=None):
        return {"spec": {"clusterQueue": "all"} if namespace else self.spec}

    def items(self, kind):
        return [
            {"metadata": {"name": name}, "spec": {"nodeLabels": {key: "yes"}}}
            for name, key in (("a100", "old"), ("h100", "new"), ("other", "x"))
        ]


def test_a_queue_that_would_preempt_for_the_lowest_priority_is_refused():
    with pytest.raises(Error, match="reclaimWithinCohort: Any"):
        queues.find(Kueue(cohortName="site", preemption={"reclaimWithinCohort": "Any"}), "default", "night")
    queue = queues.find(
        Kueue(cohortName="site", preemption={"withinClusterQueue": "LowerPriority"}), "default", "night"
    )
    required = queues.affinity(node(labels={"new": "yes"}), queue.flavor_labels)["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    assert required["nodeSelectorTerms"][0]["matchExpressions"] == [
        {"key": "new", "operator": "In", "values": ["yes"]},
        {"key": "old", "operator": "DoesNotExist"},
    ]


@pytest.mark.parametrize(
    ("state", "unnamed", "named"),
    [("idle~", "powered down", None), ("planned", None, None), ("mixed", "busy: mixed", None)],
)
def test_a_powered_down_node_is_booted_only_when_named(state, unnamed, named):
    host, settings = commands.Host("a", "gpu", state, "gpu:8", "", "a", "none"), probe_settings(launcher="slurm")
    assert [node_choice.reason_to_skip(host, is_named, settings) for is_named in (False, True)] == [unnamed, named]


@pytest.mark.parametrize(
    ("shown", "parts"),
    [
        (
            "BlockName=b1 BlockIndex=0 Nodes=a,b BlockSize=18\nBlockName=b2 BlockIndex=1 Nodes=c BlockSize=18",
            {"a": ("", "b1"), "b": ("", "b1"), "c": ("", "b2")},
        ),
        (
            "SwitchName=l1 Level=0 LinkSpeed=1 Nodes=a\nSwitchName=l2 Level=0 LinkSpeed=1 Nodes=b\nSwitchName=s "
            "Level=1 LinkSpeed=1 Nodes=a,b Switches=l1,l2",
            {},
        ),
        (
            "SwitchName=x Level=0 LinkSpeed=1 Nodes=a\nSwitchName=y Level=0 LinkSpeed=1 Nodes=b",
            {"a": ("x", ""), "b": ("y", "")},
        ),
    ],
)
def test_nodes_that_one_job_cannot_have_together_are_told_apart(monkeypatch, shown, parts):
    monkeypatch.setattr(
        commands, "run", lambda *words: shown if words[-1] == "topology" else words[-1].replace(",", " ")
    )
    assert topology.parts() == parts
