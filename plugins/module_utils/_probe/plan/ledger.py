"""What a probe has established about one group of nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..._base.data import grouped
from ..._base.findings import Finding, Scope
from ..._base.text import natural
from ..contracts import Backend, Facts, Work
from . import history
from .expected import Overrides, power_share
from .gpus import Gpu
from .hardware import rdma_gbit
from .history import Baseline
from .trials import Outcome, Part, Plan, Trial

State = Literal["healthy", "faulty", "suspect", "untested"]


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
    # An earlier probe labelled or quarantined it.
    marked: bool = False
    # How many jobs its scheduler lets share one GPU.
    sharers: int = 1
    # By its labels: the switches above it, from the spine down, and its NVLink domain.
    switches: tuple[str, ...] = ()
    domain: str = ""
    # It changes with the kernel, the driver or a reboot.
    build: str = ""
    # The agent gets only some of its GPUs, or one MIG device.
    some_gpus_only: bool = False
    # On a fabric that our own pod may be unable to drive, what to say if it does not.
    fabric_advice: str = ""

    @property
    def kind(self) -> tuple[str, str]:
        """Nodes of one kind can partner each other, and should be equally fast."""
        return self.group, self.hardware


@dataclass(frozen=True)
class Policy:
    backend: Backend = "nccl"
    cpu_ranks: int = 1
    all_pairs: bool = False
    min_busbw: float | None = None
    min_pair_busbw: float | None = None
    waived: frozenset[str] = frozenset()
    baseline: Baseline | None = None
    floors: Overrides = field(default_factory=dict)
    burn_seconds: float = 2
    min_bisection: float | None = None
    # The user's own word on each node's switches.
    switches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Whether pairs meet over NVLink, and not over their NICs.
    over_nvlink: bool = False


class Bisection(NamedTuple):
    """What crossed between two halves of the nodes with all pairs at work, and how many times more they reach alone."""

    busbw: float
    oversubscription: float


class Ledger:
    def __init__(self, targets: Iterable[Target], policy: Policy) -> None:
        self.policy = policy
        self.targets = {target.name: target for target in sorted(targets, key=lambda item: natural(item.name))}
        self.facts: dict[str, Facts] = {}
        # The nodes whose facts showed nothing that stops them, and can be compared.
        self.inspected: list[str] = []
        # For each node, each check's figures: one, or one for each GPU.
        self.figures: dict[str, dict[str, list[float | None]]] = {}
        self.gpus: dict[str, list[Gpu]] = {}
        # What each card has said in all readings, the causes found on each GPU, and its floors. By node and number.
        self.readings: dict[tuple[str, int], dict[str, float]] = {}
        self.gpu_causes: dict[tuple[str, int], list[str]] = {}
        self.floors: dict[tuple[str, int], dict[str, float]] = {}
        # In a burn-in, each node's `burn_tflops` from before it was hot.
        self.cold: dict[str, list[float | None]] = {}
        # For each node, the transports of each GPU.
        self.transports: dict[str, dict[int, list[str]]] = {}
        # A node without a state is still being tested.
        self.states: dict[str, State] = {}
        self.busy: dict[str, str] = {}
        self.findings: list[Finding] = []
        self.hints: list[Finding] = []
        self.pairs: list[Outcome] = []
        # The nodes that had passed every round inside them when the pairs began.
        self.paired: list[str] = []
        self.explained: set[frozenset[str]] = set()
        self.speed_judged: set[str] = set()
        self.held_to_baseline: set[str] = set()
        # For each node, the checks that would have shown a fault of their kind.
        self.proven: dict[str, set[str]] = {}
        self.final: Outcome | None = None
        # For each node, the speed of each GPU with its NIC.
        self.rails: dict[str, dict[int, float]] = {}
        # The findings that concern only some of a node's rails or ports, with which those are in words.
        self.rail_findings: list[tuple[Finding, str]] = []
        # The nodes that the network's rounds blamed on every rail.
        self.whole_node_findings: dict[str, Finding] = {}
        self.bisection: Bisection | None = None
        # Whether pairs were seen to slow each other.
        self.crowded = False
        # What a typical pair reached while the fabric was fullest.
        self.crowded_pair: float | None = None
        self.notes: list[str] = []

    def switches(self, node: str) -> tuple[str, ...]:
        """These only order the nodes and name a switch. No blame rests on them, so wrong ones cause none."""
        told = self.facts[node]["switches"] if node in self.facts else []
        return self.policy.switches.get(node) or self.targets[node].switches or tuple(told)

    def domain(self, node: str) -> str:
        cards = self.facts[node]["cards"] if node in self.facts else []
        return next((card["domain"] for card in cards if card["domain"]), self.targets[node].domain)

    def arrange(self) -> None:
        """Put the nodes in the fabric's order, so that neighbours share a switch."""
        order = sorted(
            self.targets, key=lambda node: ([*map(natural, self.switches(node))], self.domain(node), natural(node))
        )
        self.targets = {node: self.targets[node] for node in order}

    def afresh(self, nodes: Sequence[str], policy: Policy) -> Ledger:
        """A ledger for some inspected nodes, in which nothing is established yet."""
        fresh = Ledger((self.targets[node] for node in nodes), policy)
        fresh.facts, fresh.gpus, fresh.inspected = {node: self.facts[node] for node in nodes}, self.gpus, list(nodes)
        fresh.arrange()
        return fresh

    def open_nodes(self) -> list[str]:
        return [name for name in self.targets if name not in self.states and name not in self.busy]

    def part(self, node: str) -> Part:
        count = len(self.facts[node]["gpus"]) if self.policy.backend == "nccl" else self.policy.cpu_ranks
        return Part(node, tuple(range(count)))

    def trial(self, kind: Work, nodes: Iterable[str], purpose: str) -> Trial:
        return Trial(kind, tuple(map(self.part, nodes)), purpose, nvlink=self.policy.over_nvlink)

    def measure(self, pairs: Iterable[tuple[str, str]], purpose: str) -> Plan[list[Outcome]]:
        outcomes = yield [self.trial("speed", pair, purpose) for pair in pairs]
        self.pairs += outcomes
        return outcomes

    def measure_pair(self, one: str, other: str, purpose: str) -> Plan[Outcome]:
        return (yield from self.measure([(one, other)], purpose))[0]

    def passed_among(self, nodes: Iterable[str]) -> list[Outcome]:
        """The pairs of these nodes that have passed so far."""
        members = set(nodes)
        return [outcome for outcome in self.pairs if outcome.ok and members.issuperset(outcome.trial.nodes)]

    def gpu_of(self, trial: Trial) -> Gpu:
        """For a trial on one GPU."""
        ((node, numbers),) = trial.parts
        return self.gpus[node][numbers[0]]

    def peer_groups(self, nodes: Iterable[str]) -> list[list[str]]:
        """Nodes that were built alike, whatever one of them has lost since."""

        def kind(node: str) -> object:
            facts, hardware = self.facts.get(node), self.targets[node].hardware
            # A node that shows no GPU is still of its kind, where the launcher knows the kind.
            models = frozenset(facts["gpus"]) if facts and not hardware else frozenset()
            # With gloo, torch names no GPU.
            on_cpus = facts and self.policy.backend == "gloo"
            cards = frozenset(card["model"] for card in facts["cards"] if card["model"]) if facts and on_cpus else None
            return hardware, facts["cpu"] if facts else None, models, cards

        return grouped(nodes, kind)

    def board_classes(self, nodes: Iterable[str]) -> list[list[str]]:
        """Peers that have the same GPUs, whatever their ports."""
        return grouped(nodes, self._board)

    def _board(self, node: str) -> object:
        return self.targets[node].hardware, history.kind_of(self.facts[node])

    def kind_of(self, gpu: Gpu) -> object:
        """Equal for GPUs that should be equally fast."""
        target = self.targets[gpu.node]
        processors = gpu.device["processors"] if gpu.device else None
        return (
            target.hardware,
            target.sharers,
            self.facts[gpu.node]["cpu"],
            gpu.model,
            processors,
            round(power_share(gpu), 1),
        )

    def speed_classes(self, nodes: Iterable[str]) -> list[list[str]]:
        """Nodes that should be equally fast: peers that also have equally many GPUs and ports."""

        return grouped(nodes, lambda node: (self._board(node), rdma_gbit(self.facts[node])))

    def prove(self, check: str, nodes: Iterable[str]) -> None:
        for node in nodes:
            self.proven.setdefault(node, set()).add(check)

    def prove_by_peers(self, check: str, peers: Sequence[str]) -> None:
        """Nodes that were all marked for a fault may all still have it, and look fine beside each other."""
        if not all(self.targets[node].marked for node in peers):
            self.prove(check, peers)

    def conclude(
        self, state: State, scope: Scope, nodes: Iterable[str], cause: str, evidence: str, fix: str = ""
    ) -> None:
        finding = Finding(scope, tuple(sorted(nodes, key=natural)), cause, evidence, fix)
        self.findings.append(finding)
        for node in finding.nodes:
            if self.states.get(node) != "faulty":
                self.states[node] = state

    def conclude_unless_waived(
        self, state: State, scope: Scope, nodes: Iterable[str], cause: str, evidence: str
    ) -> None:
        """Only for a check's own finding. A trial that failed is never waived, whatever cause its log names."""
        if cause in self.policy.waived:
            self.hint(scope, nodes, cause, evidence)
        else:
            self.conclude(state, scope, nodes, cause, evidence)

    def conclude_for_rails(
        self, rails: str, state: State, scope: Scope, nodes: Iterable[str], diagnosis: tuple[str, str, str]
    ) -> None:
        self.conclude(state, scope, nodes, *diagnosis)
        self.rail_findings.append((self.findings[-1], rails))

    def note_cause(self, cause: str, places: Iterable[tuple[str, int]]) -> None:
        """For GPUs, by node and number, that a finding names together."""
        for place in places:
            self.gpu_causes.setdefault(place, []).append(cause)

    def blame_gpu(self, state: State, gpu: Gpu, cause: str, evidence: str) -> None:
        """Once for each cause, however many checks show it."""
        causes = self.gpu_causes.setdefault((gpu.node, gpu.number), [])
        if cause not in causes:
            causes.append(cause)
            self.conclude_unless_waived(state, "gpu", [gpu.node], cause, evidence)

    def hint(self, scope: Scope, nodes: Iterable[str], cause: str, evidence: str) -> None:
        self.hints.append(Finding(scope, tuple(sorted(nodes, key=natural)), cause, evidence))
