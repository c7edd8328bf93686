"""What a record shows about one group of nodes. The stages of `rounds` fill it in, and only ever add to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ..._base.data import grouped
from ..._base.findings import Finding, Scope
from ..._base.text import natural
from ..contracts import Facts, Work
from . import history
from .checks import Source, checks_from
from .expected import power_share
from .gpus import Gpu
from .hardware import rdma_gbit
from .outcomes import Outcome
from .policy import Policy
from .record import Record
from .symptoms import Explanation
from .trials import Part, Purpose, Trial

State = Literal["healthy", "faulty", "suspect", "untested"]
_SAID_BY_CARDS = [check.name for check in checks_from(Source.CARD)]
_MEASURED_ON_GPUS = [check.name for check in checks_from(Source.EACH_GPU, Source.RAIL)]


class Bisection(NamedTuple):
    """What crossed between two halves of the nodes with all pairs at work, and how many times more they reach alone."""

    busbw: float
    oversubscription: float


class Blame(NamedTuple):
    """A finding, with the state that it gives its nodes."""

    state: State
    scope: Scope
    nodes: Sequence[str]
    explanation: Explanation


class Lack(NamedTuple):
    """What a record lacks to decide on a node."""

    purpose: Purpose
    # What it does show that raises the doubt, in words.
    seen: str


def scope_for(nodes: Collection[str]) -> Scope:
    """For what these nodes show together, where nothing singles one out."""
    return "node" if len(nodes) == 1 else "link" if len(nodes) == 2 else "cluster"


class Assessment:
    def __init__(self, record: Record, policy: Policy) -> None:
        self.record, self.policy = record, policy
        self.targets = {name: record.targets[name] for name in sorted(record.targets, key=natural)}
        self.facts: dict[str, Facts] = {}
        self.gpus: dict[str, list[Gpu]] = {}
        # Nodes with the same number should be equally fast: they are peers, and have equally many GPUs and ports.
        self.speed_class: dict[str, int] = {}
        # The nodes whose facts showed nothing that stops them, and can be compared.
        self.inspected: list[str] = []
        # For each node, the figures of each check but the cards' own: one, or one for each GPU.
        self.figures: dict[str, dict[str, list[float | None]]] = {}
        # What each card has said in all readings, the causes found on each GPU, and its floors. By node and number.
        self.readings: dict[tuple[str, int], dict[str, float]] = {}
        self.gpu_causes: dict[tuple[str, int], list[str]] = {}
        self.floors: dict[tuple[str, int], Mapping[str, float]] = {}
        # In a burn-in, each node's `burn_tflops` from before it was hot.
        self.cold: dict[str, list[float | None]] = {}
        # For each node, the transports of each GPU.
        self.transports: dict[str, dict[int, list[str]]] = {}
        # A node that has no state, is not busy and is not undecided goes on to the next stage.
        self.states: dict[str, State] = {}
        self.busy: dict[str, str] = {}
        # The nodes for which the record has too little.
        self.undecided: dict[str, Lack] = {}
        self.findings: list[Finding] = []
        self.hints: list[Finding] = []
        self.problems: list[Finding] = []
        self.notes: list[str] = []
        self.speed_judged: set[str] = set()
        self.compared_with_baseline: set[str] = set()
        # For each check, the nodes on which it would have shown a fault of its kind.
        self.proven_by_check: dict[str, set[str]] = {}
        # The last round, where it passed.
        self.final: Outcome | None = None
        self.bisection: Bisection | None = None

    def switches(self, node: str) -> tuple[str, ...]:
        told = self.facts[node]["switches"] if node in self.facts else []
        return self.policy.switches.get(node) or self.targets[node].switches or tuple(told)

    def domain(self, node: str) -> str:
        cards = self.facts[node]["cards"] if node in self.facts else []
        return next((card["domain"] for card in cards if card["domain"]), self.targets[node].domain)

    def arrange(self) -> None:
        """Once the facts are known: number the speed classes, and order the nodes so that neighbours share a switch."""
        order = sorted(self.targets, key=lambda node: ([*map(natural, self.switches(node))], self.domain(node)))
        self.targets = {node: self.targets[node] for node in order}
        classes = grouped(self.facts, lambda node: (self._board(node), rdma_gbit(self.facts[node])))
        self.speed_class = {node: number for number, peers in enumerate(classes) for node in peers}

    def open_nodes(self) -> list[str]:
        closed = self.states.keys() | self.busy.keys() | self.undecided.keys()
        return [name for name in self.targets if name not in closed]

    def with_agents(self, nodes: Iterable[str]) -> list[str]:
        return [node for node in nodes if node not in self.record.lost]

    def rank_count(self, node: str) -> int:
        return len(self.facts[node]["gpus"]) if self.policy.backend == "nccl" else self.policy.cpu_ranks

    def rails(self, *nodes: str) -> range:
        """The rails that these nodes can be tried on one by one. A node with one GPU has none apart from itself."""
        count = min(map(self.rank_count, nodes))
        return range(count if count > 1 and self.policy.backend == "nccl" else 0)

    def trial(self, kind: Work, nodes: Iterable[str], purpose: Purpose, nvlink: bool = False) -> Trial:
        """With every GPU of these nodes."""
        parts = tuple([Part(node, tuple(range(self.rank_count(node)))) for node in nodes])
        return Trial(kind, parts, purpose, nvlink=nvlink)

    def gpu_of(self, trial: Trial) -> Gpu:
        """For a trial on one GPU."""
        ((node, numbers),) = trial.parts
        return self.gpus[node][numbers[0]]

    def figures_of(self, gpu: Gpu) -> dict[str, float]:
        """By check: what its card has said, and what was measured on it and on its rail."""
        said, measured = self.readings.get((gpu.node, gpu.number), {}), self.figures.get(gpu.node, {})
        figures = {name: said[name] for name in _SAID_BY_CARDS if name in said}
        for name in _MEASURED_ON_GPUS:
            values = measured.get(name, ())
            if gpu.number < len(values) and (value := values[gpu.number]) is not None:
                figures[name] = value
        return figures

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

    def speed_classes(self, nodes: Iterable[str]) -> list[list[str]]:
        return grouped(nodes, self.speed_class.__getitem__)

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

    def proven(self) -> dict[str, set[str]]:
        """For each node, the checks that would have shown a fault of their kind."""
        return {
            node: {check for check, nodes in self.proven_by_check.items() if node in nodes} for node in self.targets
        }

    def prove(self, check: str, nodes: Iterable[str]) -> None:
        self.proven_by_check.setdefault(check, set()).update(nodes)

    def prove_by_peers(self, check: str, peers: Sequence[str]) -> None:
        """Nodes that were all marked for a fault may all still have it, and look fine beside each other."""
        if not all(self.targets[node].marked for node in peers):
            self.prove(check, peers)

    def lacks(self, purpose: Purpose, nodes: Iterable[str], seen: str = "") -> None:
        """The record ends before these nodes are decided, as when it is judged again under other variables."""
        for node in nodes:
            if node not in self.undecided or (seen and not self.undecided[node].seen):
                self.undecided[node] = Lack(purpose, seen)

    def conclude(
        self, state: State, scope: Scope, nodes: Iterable[str], cause: str, evidence: str, fix: str = ""
    ) -> None:
        finding = Finding(scope, tuple(sorted(nodes, key=natural)), cause, evidence, fix)
        self.findings.append(finding)
        for node in finding.nodes:
            if self.states.get(node) != "faulty":
                self.states[node] = state

    def blame(self, blames: Iterable[Blame]) -> None:
        for state, scope, nodes, explanation in blames:
            self.conclude(state, scope, nodes, *explanation)

    def conclude_unless_waived(
        self, state: State, scope: Scope, nodes: Iterable[str], cause: str, evidence: str
    ) -> None:
        """Only for a check's own finding. A trial that failed is never waived, whatever cause its log names."""
        if cause in self.policy.waived:
            self.hint(scope, nodes, cause, evidence)
        else:
            self.conclude(state, scope, nodes, cause, evidence)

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
