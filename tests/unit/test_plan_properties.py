"""The planner's promises, on seeded random clusters."""

import random
from collections import Counter

import pytest
from unit.simulation import Cluster, name, sizes, unhealthy

from plugins.module_utils._probe.plan.trials import Purpose

# Cluster size to the number of seeds.
SIZES = {**dict.fromkeys(range(1, 14), 250), 16: 100, 31: 60, 64: 30, 129: 10, 512: 3, 1023: 2, 4096: 2}


def faulty_cluster(size, seed, most):
    """Up to `most` nodes have a fault or are an end of a bad link."""
    dice = random.Random(f"{size} {seed}")
    cluster = Cluster(size, noise=dice.choice([0, 0.02, 0.05, 0.1]), seed=seed)
    victims = [name(index) for index in dice.sample(range(size), dice.choice([most, dice.randint(0, most)]))]
    kinds = dice.choice([["slow"], ["hung"], ["link"], ["slow", "hung", "corrupt", "link", "slow link"]])
    while victims:
        node, kind = victims.pop(), dice.choice(kinds)
        if kind == "slow":
            cluster.slow[node] = dice.uniform(0.02, 0.35)
        elif kind == "hung":
            cluster.hung[node] = dice.choice(["store", "init", "large"])
        elif kind == "corrupt":
            cluster.corrupt.add(node)
        elif victims:
            cluster.links[frozenset((node, victims.pop()))] = 0 if kind == "link" else 0.2
    return cluster, {*cluster.slow, *cluster.hung, *cluster.corrupt}


def assert_named(assessment, bad, seed):
    """Up to six accused are all tried with each other. More may hide a group, and can be only suspect."""
    assert unhealthy(assessment).keys() == bad, seed
    assert set(unhealthy(assessment).values()) <= ({"faulty"} if len(bad) <= 6 else {"faulty", "suspect"}), seed


@pytest.mark.parametrize("size", sizes(SIZES))
def test_no_healthy_node_is_ever_faulty(size):
    for seed in range(SIZES[size]):
        cluster, bad = faulty_cluster(size, seed, most=size if size < 500 else size // 8)
        # Links that cost a node nothing: they may now also end at a faulty one.
        free = (
            [name(i) for i in range(size) if not any(name(i) in link for link in cluster.links)] if size < 500 else []
        )
        if seed % 2 and len(free) > 1:
            cluster.links[frozenset(random.Random(seed).sample(free, 2))] = 0
        assessment = cluster.probe(all_pairs=size < 10 and seed % 5 == 0)
        assert {node for node, state in assessment.states.items() if state == "faulty"} <= bad, seed
        assert set(assessment.states) == set(cluster.nodes), seed


@pytest.mark.parametrize("size", sizes(SIZES, smallest=3))
def test_with_a_healthy_majority_no_faulty_node_passes(size):
    for seed in range(SIZES[size]):
        cluster, bad = faulty_cluster(size, seed, most=(size - 1) // 2)
        assessment = cluster.probe(all_pairs=size < 10 and seed % 5 == 0)
        assert bad <= set(unhealthy(assessment)), seed
        if not cluster.links:
            assert_named(assessment, bad, seed)
        if 0 in cluster.links.values():
            healthy = set(cluster.nodes) - set(unhealthy(assessment))
            assert not any(link <= healthy for link, share in cluster.links.items() if not share), seed


@pytest.mark.parametrize("size", sizes(SIZES, smallest=6))
def test_ten_rounds_accuse_up_to_a_third_hung_and_six_confirm_that(size):
    for seed in range(SIZES[size]):
        dice = random.Random(seed)
        hung = dice.sample(range(size), dice.choice([size // 3, dice.randint(1, size // 3)]))
        cluster = Cluster(size, seed=seed, hung={name(index): "init" for index in hung})
        assert_named(cluster.probe(), cluster.hung.keys(), seed)
        rounds = Counter(trials[0].purpose for trials in cluster.rounds)
        assert rounds[Purpose.SURVEY] + rounds[Purpose.NEW_PARTNERS] <= 10, seed
        assert rounds[Purpose.CONFIRM] + rounds[Purpose.CONTROL] <= 6, seed
