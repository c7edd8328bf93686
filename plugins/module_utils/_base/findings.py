"""A fault, as every module reports it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

from .causes import fix_for
from .text import listing, printable

Scope = Literal["gpu", "nic", "node", "link", "switch", "cluster"]


class FindingEntry(TypedDict):
    """A finding as results and reports hold it."""

    scope: Scope
    nodes: list[str]
    cause: str
    evidence: str
    fix: str


@dataclass(frozen=True)
class Finding:
    scope: Scope
    nodes: tuple[str, ...]
    cause: str
    evidence: str
    # Where there is more to say than the cause's own fix.
    fix: str = ""

    @classmethod
    def from_json(cls, entry: FindingEntry) -> Finding:
        return cls(entry["scope"], tuple(entry["nodes"]), entry["cause"], entry["evidence"], entry["fix"])

    def as_json(self) -> FindingEntry:
        return {
            "scope": self.scope,
            "nodes": list(self.nodes),
            "cause": self.cause,
            "evidence": printable(self.evidence),
            "fix": self.fix or fix_for(self.cause),
        }


def describe(findings: Iterable[FindingEntry], most: int = 20) -> str:
    every = list(findings)
    lines = [
        f"  {listing(item['nodes']) or item['scope']}: {item['cause']}. {item['evidence']}\n    {item['fix']}"
        for item in every[:most]
    ]
    if len(every) > most:
        lines.append(f"  ... and {len(every) - most} more")
    return "\n".join(lines)
