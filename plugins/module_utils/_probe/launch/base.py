"""What a launcher does. It only starts agents and hands back their pipes, so control never crosses the fabric."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from ..._base.findings import Finding
from ..channel import Agent
from ..plan.record import Target
from ..report.schema import Report


@dataclass
class NodeSelection:
    """The selected nodes, and why any of them is not being tested."""

    # The cluster's name.
    cluster: str = ""
    targets: dict[str, Target] = field(default_factory=dict)
    # Every node of the cluster that is switched on, selected or not.
    everyone: Collection[str] = ()
    # In use or out of service. That is nobody's fault, and makes the verdict `partial`.
    skipped: dict[str, str] = field(default_factory=dict)
    # Known to be broken before anything ran.
    findings: list[Finding] = field(default_factory=list)
    # What kept the probe itself from running. That blames nobody, and makes the verdict `inconclusive`.
    problems: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def available(self) -> list[Target]:
        out = {*self.skipped, *(node for item in (*self.findings, *self.problems) for node in item.nodes)}
        return [target for name, target in self.targets.items() if name not in out]

    def keep(self, names: Collection[str]) -> None:
        """Forget every other node."""

        def about_these(items: list[Finding]) -> list[Finding]:
            cut = ((item, tuple(node for node in item.nodes if node in names)) for item in items)
            return [replace(item, nodes=nodes) for item, nodes in cut if nodes or not item.nodes]

        self.targets = {name: target for name, target in self.targets.items() if name in names}
        self.skipped = {name: reason for name, reason in self.skipped.items() if name in names}
        self.findings, self.problems = about_these(self.findings), about_these(self.problems)

    def problem(self, nodes: Sequence[str], cause: str, evidence: str, fix: str = "") -> None:
        self.problems.append(Finding("node" if nodes else "cluster", tuple(nodes), cause, evidence, fix))


class Conclusion(NamedTuple):
    report: Report
    # For each node, the checks that would have shown a fault of their kind.
    proven: Mapping[str, Collection[str]]


class Launcher(Protocol):
    def select(self, selection: NodeSelection) -> None: ...

    def start(self, selection: NodeSelection) -> dict[str, Agent]:
        """Start an agent on each available node. One that does not start goes into the selection's problems."""

    def why_lost(self, node: str) -> str: ...

    def stop(self, agents_ended: bool) -> None: ...

    def act(self, conclusion: Conclusion) -> None:
        """Label, quarantine or release nodes, where the user asked for that."""
