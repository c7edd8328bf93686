"""Measurements for the planner from a cluster that exists only as a list of faults."""

import random
from dataclasses import dataclass, field

import pytest

from plugins.module_utils._probe.contracts import Facts
from plugins.module_utils._probe.plan import rounds
from plugins.module_utils._probe.plan.policy import Policy
from plugins.module_utils._probe.plan.record import Record, Target

SIZE = 1 << 30
PAIR_BUSBW = 100
IB = "n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0"
SOCKET = "n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/Socket/0"


# What the recorded H100 does: the lowest and highest of each figure.
H100 = {
    "tflops": (786, 790),
    "burn_tflops": (645, 645),
    "memory_gbs": (3000, 3020),
    "upload_gbs": (45, 55),
    "download_gbs": (45, 55),
    "tested_gib": (74, 74),
    "wrong_products": (0, 0),
    "wrong_blocks": (0, 0),
}
HEALTHY = {
    **dict.fromkeys(["lost", "uncorrected_errors", "memory_failed", "reset_needed", "xids", "pcie_replays"], 0),
    "pcie_width": 16,
    "gpu_links": 18,
    "temperature": 41,
    "power_limit": 700,
    "default_power_limit": 700,
}


def card(number=0, **state):
    identity = {"bus": f"0000:4{number}:00.0", "serial": f"S{number}", "uuid": f"GPU-{number}", "vbios": "96"}
    return {**identity, "driver": "580", "model": "H100", "domain": "", "state": {**HEALTHY, **state}, "remarks": {}}


def port(number=0, **changes):
    kind = {"gbit": 400, "link_layer": "InfiniBand", "gids": {}, "management": False, "virtual": False}
    counters = {"link_downed": 3, "symbol_error": 0}
    return {"name": f"mlx5_{number}:1", "active": True, "usable": True, **kind, "counters": counters, **changes}


def name(index):
    return f"n{index}"


@dataclass
class Cluster:
    size: int
    gpus: int = 1
    noise: float = 0.03
    seed: int = 0
    # A node, or a (node, GPU) rail, to the stage at which it hangs or its share of the normal speed.
    hung: dict = field(default_factory=dict)
    slow: dict = field(default_factory=dict)
    # A frozenset of two nodes to its share of the normal speed; 0 hangs.
    links: dict = field(default_factory=dict)
    corrupt: set = field(default_factory=set)
    # (node, GPU) to what the work on it reports, and to what its card says.
    compute: dict = field(default_factory=dict)
    cards: dict = field(default_factory=dict)
    # (node, a frozenset of two of its GPUs) to that path's share of the normal speed.
    paths: dict = field(default_factory=dict)
    model: str = "NVIDIA H100 80GB HBM3"
    processors: int = 132
    gib: float = 79.2
    sharers: int = 1
    # Whether all agents run on one machine. GPUs that work at once then divide their speed.
    one_machine: bool = False
    inside_log: list = field(default_factory=list)
    dead_gpus: set = field(default_factory=set)
    slow_inside: dict = field(default_factory=dict)
    facts: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)
    hardware: dict = field(default_factory=dict)
    rdma: bool = False
    # Nodes that an earlier probe labelled or quarantined.
    marked: set = field(default_factory=set)
    # Nodes whose agent is gone.
    lost: set = field(default_factory=set)
    # Called with each round before it runs.
    before_round: object = None

    def probe(self, **policy):
        self.random, self.rounds = random.Random(self.seed), []
        self.nodes = [name(index) for index in range(self.size)]
        self.record = Record(map(self.target, self.nodes))
        judge = rounds.judge_of(self.record, Policy(**policy))
        self.play(judge)
        return judge.explain()

    def target(self, node):
        hardware, marked = self.hardware.get(node, "h"), node in self.marked
        return Target(node, hardware=hardware, offers_rdma=self.rdma, marked=marked, sharers=self.sharers)

    def play(self, judge):
        record = judge.record
        while trials := judge.next_round():
            used = [place for trial in trials for place in trial.places]
            assert trials and len(used) == len(set(used))
            assert record.lost.isdisjoint(node for node, __ in used)
            if self.before_round:
                self.before_round(trials)
            self.rounds.append(trials)
            record.add_results([(trial, self.run(trial)) for trial in trials if self.lost.isdisjoint(trial.nodes)])
            record.lost.update(self.lost & record.targets.keys())

    def pair_rounds(self):
        return sum(any(trial.kind == "speed" and len(trial.nodes) == 2 for trial in trials) for trials in self.rounds)

    def vary(self, value):
        return value * self.random.uniform(1 - self.noise, 1 + self.noise)

    def run(self, trial):
        """Each rank's result."""
        places = trial.places
        if trial.kind == "inspect":
            result = {"facts": self.describe(trial.nodes[0])}
        elif trial.kind == "cards":
            facts = self.describe(trial.nodes[0])
            result = {"cards": facts["cards"], "ports": facts["rdma_ports"]}
        elif trial.kind == "compute":
            result = self.examine(places[0]) if trial.load else {"wrong": 0, **self.compute.get(places[0], {})}
        else:
            result = self.collective(trial, places)
        base = {"status": "done", "stage": "timing"}
        log = [IB + "/GDRDMA"] if len(trial.nodes) > 1 else []
        inside = self.inside_log if len(trial.nodes) == 1 else []
        return [
            {**base, "node": n, "gpu": gpu, "log": self.logs.get(n, log) if log else inside, **result}
            for n, gpu in places
        ]

    def examine(self, place):
        result = {"wrong": 0, "digest": {"value": 1, "method": "bf16"}, **self.compute.get(place, {})}
        rivals = sum(trial.parts[0].gpus == place[1:] for trial in self.rounds[-1]) if self.one_machine else 1
        result["figures"] = {
            name: result.pop(name, self.vary(self.random.uniform(*H100[name])) / rivals) for name in H100
        }
        own_cards = self.facts.get(place[0], {}).get("cards")
        result["cards"] = own_cards[place[1] : place[1] + 1] if own_cards is not None else [self.card_of(*place)]
        return result

    def card_of(self, node, number):
        return card(number, **self.cards.get((node, number), {}))

    def describe(self, node) -> Facts:
        gpus = self.facts.get(node, {}).get("gpus", [self.model] * self.gpus)
        cards = [self.card_of(node, number) for number in range(len(gpus))]
        machine, size = "" if self.one_machine else node, {"processors": self.processors, "memory": self.gib * 2**30}
        return {
            "gpus": gpus,
            "devices": [{"bus": own["bus"], "identity": f"{machine}/{own['bus']}", **size} for own in cards],
            "python": "3.12",
            "kernel": "6.8",
            "cpu": "EPYC",
            "cpus": 96,
            "gpu_processes": 0,
            "driver": "580",
            "toolkit": "CUDA 13",
            "torch": "2.9",
            "nccl": "2.28",
            "cards": cards,
            "settings": {},
            "shm_bytes": 16 << 30,
            "memlock_bytes": None,
            "interfaces": {"eth0": {"address": node, "mtu": 9000}},
            "rdma_ports": [],
            "switches": [],
            "imex_channel": False,
            **self.facts.get(node, {}),
        }

    def collective(self, trial, places):
        nodes = set(trial.nodes)
        members = [*nodes, *places] if len(nodes) > 1 else []
        inside = [frozenset(nodes)] if len(nodes) == 2 else [link for link in self.links if link <= nodes]
        shares = [self.links[link] for link in inside if link in self.links]
        stages = [self.hung[member] for member in members if member in self.hung]
        if stages or 0 in shares or self.dead_gpus & set(places):
            return {"status": "running", "stage": stages[0] if stages else "init"}
        shares += [self.slow[member] for member in members if member in self.slow]
        shares += [self.slow_inside.get(trial.nodes[0], 1)] if len(nodes) == 1 else []
        shares += [
            share for (node, path), share in self.paths.items() if nodes == {node} and path <= set(trial.parts[0].gpus)
        ]
        factor = max(2 * (len(places) - 1) / len(places), 1)
        seconds = SIZE * factor / 1e9 / self.vary(PAIR_BUSBW * min(shares, default=1))
        rows = [{"collective": "all_reduce", "bytes": SIZE, "seconds": [seconds] * 5}]
        return {"wrong": 7 if self.corrupt & set(members) else 0, "rows": rows}


def found(assessment):
    return sorted((finding.scope, list(finding.nodes), finding.cause) for finding in assessment.findings)


def unhealthy(assessment):
    return {
        node: assessment.states.get(node) for node in assessment.targets if assessment.states.get(node) != "healthy"
    }


def sizes(seeds, smallest=1):
    """A property test's cluster sizes. `make unit` leaves out the large ones."""
    return [pytest.param(size, marks=[pytest.mark.large] if size > 100 else []) for size in seeds if size >= smallest]
