"""A simulated cluster with a fabric: leaves under spines, a NIC for each GPU, NVLink domains and shared uplinks."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace

from unit.simulation import SIZE, Cluster, name, port

NIC, NVLINK_PAIR, NVLINK_DOMAIN = 48, 440, 700
NVLINK = "n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] via P2P/MNNVL"


@dataclass
class Fabric(Cluster):
    """A share of 0 is dead. `hung`, `slow` and `links` work as in a flat cluster."""

    leaf_size: int = 4
    leaves_in_a_spine: int = 4
    # Whether the nodes' names follow the racks, and whether their labels are `right`, `wrong` or `absent`.
    shuffled: bool = False
    labels: str = "absent"
    # How many times a leaf's nodes can send more than its uplinks carry.
    oversubscription: float = 1
    # A switch, or a (switch, rail), to the share of its speed that crosses its uplinks.
    uplinks: dict = field(default_factory=dict)
    # A (switch, rail) to the share that all its nodes' NICs on that rail reach.
    rail_switches: dict = field(default_factory=dict)
    # Each leaf's nodes are an NVLink domain. Nodes to the share of that speed which they reach.
    domains: bool = False
    imex: bool = True
    slow_nvlink: dict = field(default_factory=dict)
    ring_share: float = 1

    def __post_init__(self):
        dice, nodes = random.Random(self.seed), [name(index) for index in range(self.size)]
        if self.shuffled:
            dice.shuffle(nodes)
        leaves = [position // self.leaf_size for position in range(self.size)]
        self.above = {
            node: (f"spine{leaf // self.leaves_in_a_spine}", f"leaf{leaf}")
            for node, leaf in zip(nodes, leaves, strict=True)
        }
        claimed = dice.sample(nodes, len(nodes)) if self.labels == "wrong" else nodes
        self.claims = (
            {}
            if self.labels == "absent"
            else {node: self.above[other] for node, other in zip(nodes, claimed, strict=True)}
        )
        self._counted = None

    def below(self, switch):
        return {node for node, above in self.above.items() if switch in above}

    def target(self, node):
        claim = self.claims.get(node, ())
        return replace(super().target(node), switches=claim, domain=claim[-1] if claim and self.domains else "")

    def card_of(self, node, number):
        card = super().card_of(node, number)
        card["state"]["best_pcie_generation"] = 5
        return card

    def describe(self, node):
        facts = super().describe(node)
        ports = {"rdma_ports": list(map(port, range(self.gpus))), "imex_channel": self.domains and self.imex}
        return {**facts, **ports, **self.facts.get(node, {})}

    def _on_nvlink(self, trial):
        return self.domains and trial.nvlink and len({self.above[node] for node in trial.nodes}) == 1

    def run(self, trial):
        ranks = super().run(trial)
        if len(trial.nodes) > 1 and self._on_nvlink(trial):
            for rank in ranks:
                rank["log"] = [NVLINK]
        return ranks

    @staticmethod
    def _hops(trial):
        """NCCL's ring follows the ranks' order."""
        nodes = trial.nodes
        return list(zip(nodes, nodes[1:] + nodes[:1], strict=True)) if len(nodes) > 1 else []

    def _flows(self):
        """How many flows leave each leaf on each rail in this round."""
        if self._counted is not self.rounds[-1]:
            self._counted = self.rounds[-1]
            self._leaving = Counter(
                (self.above[one][1], rail)
                for trial in self._counted
                for one, other in self._hops(trial)
                if self.above[one] != self.above[other]
                for rail in trial.parts[0].gpus
            )
        return self._leaving

    def _share(self, one, other, rail):
        shares = [1, self.links.get(frozenset((one, other)), 1)]
        for node, peer in ((one, other), (other, one)):
            for member in (node, (node, rail)):
                shares.append(0 if member in self.hung else self.slow.get(member, 1))
            shares += [self.rail_switches.get((switch, rail), 1) for switch in (*self.above[node], "all")]
            for switch in set(self.above[node]) - set(self.above[peer]):
                shares += [self.uplinks.get(switch, 1), self.uplinks.get((switch, rail), 1)]
            if self.oversubscription > 1 and self.above[node] != self.above[peer]:
                capacity = max(1, self.leaf_size / self.oversubscription)
                shares.append(capacity / self._flows()[self.above[node][1], rail])
        return min(shares)

    def collective(self, trial, places):
        if len(trial.nodes) == 1:
            return super().collective(trial, places)
        rails = trial.parts[0].gpus
        if self.domains and trial.nvlink and not self.imex:
            return {"status": "error", "stage": "init", "error": "ncclSystemError"}
        if self._on_nvlink(trial):
            speed = NVLINK_DOMAIN * min(self.slow_nvlink.get(node, 1) for node in trial.nodes)
        else:
            speed = NIC * len(rails) * min(self._share(*hop, rail) for hop in self._hops(trial) for rail in rails)
            if len(trial.nodes) > 2:
                speed *= self.ring_share
            elif len(rails) > 1:
                # NCCL's tree for two nodes halves the traffic on the wire, until NVLink is the limit.
                speed = min(speed * 1.875, NVLINK_PAIR * len(rails) / 8)
        if not speed:
            return {"status": "running", "stage": "init"}
        seconds = SIZE * 2 * (len(places) - 1) / len(places) / 1e9 / self.vary(speed)
        return {"wrong": 0, "rows": [{"collective": "all_reduce", "bytes": SIZE, "seconds": [seconds] * 5}]}
