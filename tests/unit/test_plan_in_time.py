"""The planner's promises for faults that start late, heal or come and go, on seeded random clusters."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from unit.fabric import Fabric
from unit.simulation import Cluster, found, name, unhealthy

from plugins.module_utils._probe.plan.trials import Purpose

HANG = {"status": "running", "stage": "init"}
SEEDS = range(120)


def faulty(assessment):
    return {node for node, state in assessment.states.items() if state == "faulty"}


def named(assessment):
    return {node for item in (*assessment.findings, *assessment.hints) for node in item.nodes}


def any_cluster(seed, sizes=(3, 4, 5, 6, 8, 12, 16)):
    dice = random.Random(seed)
    size = dice.choice(sizes)
    if seed % 2:
        return Cluster(size, seed=seed), dice
    return Fabric(size, gpus=2, seed=seed, shuffled=seed % 4 == 0, labels=dice.choice(["right", "absent"])), dice


def during(cluster, is_on, **faults):
    """Have the faults only in the rounds for whose number `is_on` is true."""

    def switch(__):
        on = is_on(len(cluster.rounds))
        for kind, value in faults.items():
            setattr(cluster, kind, value if on else type(value)())

    cluster.before_round = switch
    return cluster.probe()


def times_bad(cluster, node, share):
    """In how many rounds a pair with this node reached less than this share of the best on its rail."""
    rounds = set()
    for rail in (None, *range(cluster.gpus)):
        samples = cluster.record.samples(rail=rail)
        timed = [sample for sample in samples if sample.purpose is not Purpose.NARROWING]
        least = share * max((sample.speed for sample in timed), default=0)
        rounds |= {sample.round for sample in timed if node in sample.pair and sample.speed < least}
    return len(rounds)


@dataclass
class OneWrong(Fabric):
    """The trial with this number, among those that compute, gets a wrong result."""

    wrong_one: int = -1
    computing: int = 0

    def run(self, trial):
        ranks = super().run(trial)
        if trial.kind not in ("inspect", "cards"):
            ranks[-1]["wrong"] = 7 if self.computing == self.wrong_one else 0
            self.computing += 1
        return ranks


@pytest.mark.parametrize(
    ("shape", "waived"),
    [
        ({"size": 1, "gpus": 8}, []),
        ({"size": 2, "gpus": 8}, []),
        ({"size": 4, "gpus": 8}, []),
        ({"size": 32, "leaf_size": 8, "oversubscription": 4}, []),
        ({"size": 6, "gpus": 2, "leaf_size": 3, "domains": True, "labels": "right"}, []),
        ({"size": 8, "gpus": 2, "ring_share": 0.1}, ["slow-together"]),
        ({"size": 5, "gpus": 2, "slow": {"n1": 0.2}, "compute": {("n3", 1): {"tflops": 100}}}, []),
        ({"size": 6, "links": {frozenset(["n0", "n4"]): 0}}, []),
    ],
)
def test_any_one_wrong_result_is_a_finding_and_makes_only_a_lone_gpu_faulty(shape, waived):
    without = OneWrong(**shape)
    already = faulty(without.probe(waived=frozenset(waived)))
    for number in range(without.computing):
        cluster = OneWrong(**shape, wrong_one=number)
        assessment = cluster.probe(waived=frozenset(waived))
        (wrong,) = (outcome.trial for outcome in cluster.record.failures if outcome.is_wrong)
        corrupt = {node for item in assessment.findings if item.cause == "data-corruption" for node in item.nodes}
        assert corrupt and corrupt <= set(wrong.nodes), number
        assert faulty(assessment) - already == (set(wrong.nodes) - already if wrong.kind == "compute" else set()), (
            number
        )


@dataclass
class Noisy(Cluster):
    """Any trial, on one GPU or on all nodes, hangs or is slow with these chances."""

    hangs: float = 0
    slows: float = 0

    def run(self, trial):
        ranks, chance = super().run(trial), self.random.random()
        if chance < self.hangs:
            return [{"node": rank["node"], "gpu": rank["gpu"], **HANG} for rank in ranks]
        if chance < self.hangs + self.slows:
            factor = self.random.uniform(1.5, 5)
            for row in ranks[0].get("rows", []):
                row["seconds"] = [seconds * factor for seconds in row["seconds"]]
            if "figures" in ranks[0]:
                ranks[0]["figures"]["burn_tflops"] /= factor
        return ranks


@pytest.mark.parametrize(("hangs", "slows"), [(0.05, 0), (0, 0.05), (0.025, 0.025)])
def test_at_most_one_of_1000_healthy_clusters_gets_a_faulty_node_from_noise(hangs, slows):
    results = [Noisy(16, seed=seed, hangs=hangs, slows=slows).probe() for seed in range(1000)]
    assert sum(bool(faulty(assessment)) for assessment in results) <= 1
    assert all(len(assessment.states) == 16 for assessment in results)


@pytest.mark.parametrize("faults", [{"slow": {"n5": 0.3}}, {"hung": {"n5": "init"}}])
def test_noise_does_not_hide_a_fault_that_stays(faults):
    states = Counter(Noisy(16, seed=seed, hangs=0.025, slows=0.025, **faults).probe().states["n5"] for seed in SEEDS)
    assert (states["healthy"], states["faulty"] > 0.9 * len(SEEDS)) == (0, True)


@pytest.mark.large
def test_a_little_noise_over_many_rounds_hides_none_of_many_slow_nodes():
    slow = {name(index): 0.4 for index in range(0, 256, 4)}
    assert set(slow) <= set(unhealthy(Noisy(256, slows=0.08, slow=slow).probe()))


@pytest.mark.parametrize(("hangs", "slows"), [(0.5, 0), (0, 0.5), (0.3, 0.3), (0.9, 0)])
def test_a_probe_comes_to_an_end_however_noisy_the_cluster_is(hangs, slows):
    for seed in range(15):
        cluster = Noisy(3 + seed, gpus=1 + seed % 2 * 3, seed=seed, hangs=hangs, slows=slows)
        assert (len(cluster.probe().states), len(cluster.rounds) < 500) == (cluster.size, True), seed


@pytest.mark.parametrize("kind", ["slow", "hung", "corrupt"])
def test_a_fault_that_starts_late_is_found_and_blames_no_other_node(kind):
    for seed in SEEDS:
        cluster, dice = any_cluster(seed)
        node, start = name(dice.randrange(cluster.size)), dice.randint(3, 8)
        fault = {"slow": {node: 0.1}, "hung": {node: "init"}, "corrupt": {node}}[kind]
        cluster = Cluster(cluster.size, cluster.gpus, seed=seed) if kind == "corrupt" else cluster
        assessment = during(cluster, start.__le__, **{kind: fault})
        in_time = cluster.record.all_nodes[0].round >= start
        assert unhealthy(assessment) == ({node: "faulty"} if in_time else {}), seed


@pytest.mark.parametrize(("kind", "fault"), [("slow", 0.2), ("hung", "init")])
@pytest.mark.parametrize("pattern", ["flaps", "heals"])
def test_a_node_that_was_bad_twice_is_named_and_no_other_is_faulty(kind, fault, pattern):
    twice = 0
    for seed in SEEDS:
        cluster, dice = any_cluster(seed)
        node, end = name(dice.randrange(cluster.size)), dice.randint(4, 10)
        is_on = end.__gt__ if pattern == "heals" else lambda __, dice=dice: dice.random() < 0.5
        assessment = during(cluster, is_on, **{kind: {node: fault}})
        assert faulty(assessment) <= {node}, seed
        if times_bad(cluster, node, 0.5) > 1:
            twice += 1
            assert node in named(assessment), seed
    assert twice > len(SEEDS) / 3


@pytest.mark.parametrize(("kind", "fault"), [("slow", 0.3), ("hung", "init")])
@pytest.mark.parametrize("rounds", [1, 2, 3, 1000])
def test_a_fabric_that_goes_bad_in_mid_run_makes_no_node_faulty(kind, fault, rounds):
    for seed in range(60):
        cluster, dice = any_cluster(seed)
        start, everyone = dice.randint(3, 7), map(name, range(cluster.size))
        assessment = during(
            cluster, range(start, start + rounds).__contains__, **{kind: dict.fromkeys(everyone, fault)}
        )
        assert (faulty(assessment), len(assessment.states)) == (set(), cluster.size), seed
        if kind == "hung" and rounds == 1000 and cluster.record.failures:
            assert set(assessment.states.values()) == {"suspect"}, seed


def test_a_fabric_that_dies_while_a_node_is_being_confirmed_blames_no_other():
    for start in range(3, 14):
        cluster = Cluster(8, slow={"n3": 0.2})
        assert faulty(during(cluster, start.__le__, hung=dict.fromkeys(map(name, range(8)), "init"))) <= {"n3"}, start


@pytest.mark.parametrize("share", [0, 0.1, 0.4])
@pytest.mark.parametrize("pattern", ["flaps", "starts late"])
def test_an_uplink_that_comes_and_goes_makes_no_node_faulty(share, pattern):
    for seed in range(60):
        dice = random.Random(seed)
        fabric = Fabric(dice.choice([8, 12, 16]), gpus=1 + seed % 2, seed=seed, shuffled=seed % 3 == 0)
        is_on = dice.randint(3, 7).__le__ if pattern == "starts late" else lambda __, dice=dice: dice.random() < 0.4
        assessment = during(fabric, is_on, uplinks={"leaf1": share})
        assert faulty(assessment) == set(), seed
        if pattern == "starts late" and not share and fabric.record.failures:
            assert ([finding.cause for finding in assessment.findings], len(fabric.rounds) < 40) == (
                ["uplink-down"],
                True,
            ), seed


@dataclass
class Hiccups(Fabric):
    """The trials across the network that have these numbers hang."""

    numbers: tuple = ()
    count: itertools.count = field(default_factory=itertools.count)

    def collective(self, trial, places):
        return HANG if len(trial.nodes) > 1 and next(self.count) in self.numbers else super().collective(trial, places)


@pytest.mark.parametrize("gpus", [1, 2])
def test_any_two_hiccups_are_a_hint_and_fail_nothing(gpus):
    for numbers in itertools.combinations(range(12), 2):
        cluster = Hiccups(8, gpus, numbers=numbers)
        assessment = cluster.probe()
        hung = {node for outcome in cluster.record.failures for node in outcome.trial.nodes}
        assert (unhealthy(assessment), named(assessment)) == ({}, hung), numbers


@pytest.mark.parametrize(
    ("kind", "fault", "cause"), [("hung", "init", "intermittent-failure"), ("slow", 0.2, "intermittent-slowness")]
)
def test_a_fault_that_keeps_coming_back_is_a_finding(kind, fault, cause):
    cluster, turns = Cluster(8), itertools.cycle([True, True, True, False])

    def three_times_in_four(trials):
        takes_part = any("n3" in trial.nodes and len(trial.nodes) == 2 for trial in trials)
        setattr(cluster, kind, {"n3": fault} if takes_part and next(turns) else {})

    cluster.before_round = three_times_in_four
    assessment = cluster.probe()
    assert (found(assessment), unhealthy(assessment)) == ([("node", ["n3"], cause)], {"n3": "suspect"})


@dataclass
class Busy(Cluster):
    """Every trial's speed varies widely. `node` is a hundred times slower in those of its pairs that `rhythm` picks."""

    sigma: float = 0
    node: str = ""
    rhythm: tuple = (False,)
    trials: int = 0

    def collective(self, trial, places):
        result, factor = super().collective(trial, places), self.random.lognormvariate(0, self.sigma)
        if self.node in trial.nodes and len(trial.nodes) == 2:
            factor *= 100 if self.rhythm[self.trials % len(self.rhythm)] else 1
            self.trials += 1
        result["rows"][0]["seconds"] = [seconds * factor for seconds in result["rows"][0]["seconds"]]
        return result


@pytest.mark.parametrize("sigma", [0, 0.3, 0.5])
@pytest.mark.parametrize("rhythm", [(1, 0), (0, 1), (0, 1, 1), (1, 0, 0)], ids=str)
def test_a_node_that_is_slow_in_a_rhythm_gets_no_other_blamed_and_does_not_pass_for_long(sigma, rhythm):
    """Trials and their controls take turns too, and may fall into step with it."""
    for seed in range(26):
        size = (3, 4, 6)[seed % 3]
        cluster = Busy(size, seed=seed, sigma=sigma, node=name(seed // 3 % size), rhythm=rhythm)
        assessment = cluster.probe(backend="gloo" if sigma else "nccl")
        assert faulty(assessment) <= {cluster.node}, seed
        times = times_bad(cluster, cluster.node, 0.05)
        assert times < 2 or cluster.node in named(assessment), seed
        # Among three, the one pair without it may never serve as a control.
        assert times < 6 or size == 3 or cluster.node in unhealthy(assessment), seed


@pytest.mark.parametrize("size", [3, 4, 8])
def test_healthy_nodes_pass_however_much_their_speed_varies(size):
    assert [seed for seed in range(50) if Busy(size, seed=seed, sigma=0.5).probe(backend="gloo").findings] == []


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
@pytest.mark.parametrize("dropped_by", ["cards", "hung"])
@pytest.mark.parametrize("size", range(3, 9))
def test_one_slow_node_is_found_in_any_place_beside_nodes_that_were_dropped(size, dropped_by, backend):
    nodes = [name(index) for index in range(size)]
    for dropped in (chosen for count in range(min(3, size - 2)) for chosen in itertools.combinations(nodes, count)):
        faults = {
            "cards": {(node, 0): {"memory_failed": 1} for node in dropped},
            "hung": dict.fromkeys(dropped, "init"),
        }
        for slow in set(nodes) - set(dropped):
            assessment = Cluster(size, slow={slow: 0.05}, **{dropped_by: faults[dropped_by]}).probe(backend=backend)
            assert unhealthy(assessment) == dict.fromkeys([slow, *dropped], "faulty"), (dropped, slow)


def test_a_slow_node_with_only_one_like_node_is_named_by_what_that_reaches_with_another_kind():
    assessment = Cluster(6, hardware={"n1": "old", "n4": "old"}, slow={"n1": 0.4, "n4": 0.08}).probe()
    assert ([(hint.cause, hint.nodes) for hint in assessment.hints], "n4" in assessment.speed_judged) == (
        [("speed-unsteady", ("n4",))],
        False,
    )


def test_a_node_that_was_slow_twice_is_not_proven_fast():
    assessment = during(Cluster(8), (4).__gt__, slow={"n3": 0.1})
    assert (unhealthy(assessment), assessment.speed_judged) == ({}, set(assessment.targets) - {"n3"})
    assert "network-speed" not in assessment.proven()["n3"]


@pytest.mark.parametrize("lost", ["n0", "n3", "n4"])
@pytest.mark.parametrize("faults", [{"slow": {"n3": 0.2}}, {"hung": {("n3", 1): "init"}}, {"corrupt": {"n3"}}])
def test_an_agent_can_be_lost_in_any_round(lost, faults):
    for start in range(16):
        cluster = Cluster(6, gpus=2, compute={("n1", 0): {"wrong_products": 1}}, **faults)
        assessment = during(cluster, start.__le__, lost={lost})
        expected = {"n1", "n3"} if lost != "n3" else {"n1"}
        assert expected <= faulty(assessment) <= {"n1", "n3"}, start
        assert assessment.undecided.keys() <= {lost}, start
        assert assessment.states.get(lost) != "healthy" or not cluster.record.lost, start
