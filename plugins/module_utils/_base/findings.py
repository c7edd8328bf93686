"""A fault, as every module reports it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .task import Json
from .text import listing, printable


@dataclass(frozen=True)
class Finding:
    scope: str
    nodes: tuple[str, ...]
    cause: str
    evidence: str
    fix: str

    def as_json(self) -> Json:
        return {**vars(self), "nodes": list(self.nodes), "evidence": printable(self.evidence)}


def describe(findings: Iterable[Json], most: int = 20) -> str:
    every = list(findings)
    lines = [
        f"  {listing(item['nodes']) or item['scope']}: {item['cause']}. {item['evidence']}\n    {item['fix']}"
        for item in every[:most]
    ]
    return "\n".join(lines + [f"  ... and {len(every) - most} more"] * (len(every) > most))
