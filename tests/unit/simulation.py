"""Measurements for the planner from a cluster that exists only as a list of faults."""

import random
from dataclasses import dataclass, field

from plugins.module_utils._probe.contracts import Facts
from plugins.module_utils._probe.plan import rounds
from plugins.module_utils._probe.plan.ledger import Ledger, Policy, Target
from plugins.module_utils._probe.plan.trials import Outcome

SIZE = 1 << 30
PAIR_BUSBW = 100
IB = "n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0"
SOCKET = "n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/Socket/0"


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
    # (node, GPU) to what its matrix product reports.
    compute: dict = field(default_factory=dict)
    dead_gpus: set = field(default_factory=set)
    slow_inside: dict = field(default_factory=dict)
    facts: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)
    hardware: dict = field(default_factory=dict)
    rdma: bool = False
    # Nodes that an earlier probe labelled or quarantined.
    marked: set = field(default_factory=set)
    # Called with each round before it runs.
    before_round: object = None

    def probe(self, **policy):
        self.random, self.rounds = random.Random(self.seed), []
        self.nodes = [name(index) for index in range(self.size)]
        targets = [
            Target(node, hardware=self.hardware.get(node, "h"), offers_rdma=self.rdma, marked=node in self.marked)
            for node in self.nodes
        ]
        ledger = Ledger(targets, Policy(**policy))
        plan = rounds.probe(ledger)
        try:
            trials = next(plan)
            while True:
                used = [(part.node, gpu) for trial in trials for part in trial.parts for gpu in part.gpus]
                assert trials and len(used) == len(set(used))
                if self.before_round:
                    self.before_round(trials)
                self.rounds.append(trials)
                trials = plan.send([self.run(trial) for trial in trials])
        except StopIteration:
            return ledger

    def pair_rounds(self):
        return sum(any(trial.kind == "speed" and len(trial.nodes) == 2 for trial in trials) for trials in self.rounds)

    def vary(self, value):
        return value * self.random.uniform(1 - self.noise, 1 + self.noise)

    def run(self, trial) -> Outcome:
        places = [(part.node, gpu) for part in trial.parts for gpu in part.gpus]
        if trial.kind == "inspect":
            result = {"facts": self.describe(trial.nodes[0])}
        elif trial.kind == "compute":
            result = {"wrong": 0, **self.compute.get(places[0], {})}
            result["figures"] = {"tflops": result.pop("tflops", self.vary(600))}
        else:
            result = self.collective(trial, places)
        base = {"status": "done", "stage": "timing"}
        log = [IB + "/GDRDMA"] if len(trial.nodes) > 1 else []
        ranks = [{**base, "node": n, "gpu": gpu, "log": log and self.logs.get(n, log), **result} for n, gpu in places]
        return Outcome(trial, ranks)

    def describe(self, node) -> Facts:
        card = {"bus": "0000:01:00.0", "driver": "580", "uncorrected_errors": 0, "pcie_width": 16}
        return {
            "gpus": ["H100"] * self.gpus,
            "python": "3.12",
            "kernel": "6.8",
            "cpu": "EPYC",
            "cpus": 96,
            "gpu_processes": 0,
            "driver": "580",
            "toolkit": "CUDA 13",
            "torch": "2.9",
            "nccl": "2.28",
            "cards": [card] * self.gpus,
            "settings": {},
            "shm_bytes": 16 << 30,
            "memlock_bytes": None,
            "interfaces": {"eth0": {"address": node, "mtu": 9000}},
            "rdma_ports": [],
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
        factor = max(2 * (len(places) - 1) / len(places), 1)
        seconds = SIZE * factor / 1e9 / self.vary(PAIR_BUSBW * min(shares, default=1))
        rows = [{"collective": "all_reduce", "bytes": SIZE, "seconds": [seconds] * 5}]
        return {"wrong": 7 if self.corrupt & set(members) else 0, "rows": rows}


def found(ledger):
    return sorted((finding.scope, list(finding.nodes), finding.cause) for finding in ledger.findings)


def unhealthy(ledger):
    return {node: ledger.states.get(node) for node in ledger.targets if ledger.states.get(node) != "healthy"}
