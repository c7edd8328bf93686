"""What a probe has established about one group of nodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._base.findings import Finding
from ..._base.task import Json
from ..._base.text import natural
from .causes import FIXES
from .trials import Outcome, Part, Plan, Trial


@dataclass(frozen=True)
class Target:
    """A node, as its launcher knows it before anything runs there."""

    name: str
    # Nodes of different groups never meet in a trial.
    group: str = "all"
    hardware: str = ""
    gpus: int | None = None
    offers_rdma: bool = False
    # No scheduler knows whether its GPUs are in use, so the node itself is asked.
    unscheduled: bool = False


@dataclass(frozen=True)
class Policy:
    backend: str = "nccl"
    cpu_ranks: int = 1
    all_pairs: bool = False
    min_busbw: float | None = None
    min_pair_busbw: float | None = None
    waived: frozenset[str] = frozenset()
    baseline: Json = field(default_factory=dict)


class Ledger:
    def __init__(self, targets: Iterable[Target], policy: Policy) -> None:
        self.policy = policy
        self.targets = {target.name: target for target in sorted(targets, key=lambda item: natural(item.name))}
        self.facts: dict[str, Json] = {}
        # A node without a state is still being tested.
        self.states: dict[str, str] = {}
        self.busy: dict[str, str] = {}
        self.findings: list[Finding] = []
        self.hints: list[Finding] = []
        self.pairs: list[Outcome] = []
        self.explained: set[frozenset[str]] = set()
        self.speed_judged: set[str] = set()
        self.final: Outcome | None = None

    def open_nodes(self) -> list[str]:
        return [name for name in self.targets if name not in self.states and name not in self.busy]

    def part(self, node: str) -> Part:
        count = len(self.facts[node]["gpus"]) if self.policy.backend == "nccl" else self.policy.cpu_ranks
        return Part(node, tuple(range(count)))

    def trial(self, kind: str, nodes: Iterable[str], purpose: str) -> Trial:
        return Trial(kind, tuple(map(self.part, nodes)), purpose)

    def measure(self, pairs: Iterable[tuple[str, str]], purpose: str) -> Plan[list[Outcome]]:
        outcomes = yield [self.trial("speed", pair, purpose) for pair in pairs]
        self.pairs += outcomes
        return outcomes

    def measure_pair(self, one: str, other: str, purpose: str) -> Plan[Outcome]:
        return (yield from self.measure([(one, other)], purpose))[0]

    def like_hardware(self, nodes: Iterable[str], same_speed: bool = False) -> list[list[str]]:
        """Nodes that should be alike. With `same_speed`, those that also have equally many GPUs and ports."""
        classes: dict[object, list[str]] = {}
        for node in nodes:
            facts = self.facts.get(node, {})
            gpus = facts.get("gpus", [])
            key = (self.targets[node].hardware, facts.get("cpu"), (len(gpus), rdma_rate(facts)) if same_speed else None)
            # A node that shows no GPU is still of its kind, where the launcher knows the kind.
            model = frozenset(gpus) if same_speed or not self.targets[node].hardware else None
            classes.setdefault((key, model), []).append(node)
        return list(classes.values())

    def conclude(self, state: str, scope: str, nodes: Iterable[str], cause: str, evidence: str, fix: str = "") -> None:
        finding = Finding(scope, tuple(sorted(nodes, key=natural)), cause, evidence, fix or FIXES[cause])
        if cause in self.policy.waived:
            self.hints.append(finding)
            return
        self.findings.append(finding)
        for node in finding.nodes:
            if self.states.get(node) != "faulty":
                self.states[node] = state

    def hint(self, scope: str, nodes: Iterable[str], cause: str, evidence: str) -> None:
        self.hints.append(Finding(scope, tuple(sorted(nodes, key=natural)), cause, evidence, FIXES[cause]))


def rdma_rate(facts: Json) -> float:
    return sum(port["gbit"] or 0 for port in active_ports(facts))


def active_ports(facts: Json) -> list[Json]:
    return [port for port in facts.get("rdma_ports", ()) if port["active"]]
