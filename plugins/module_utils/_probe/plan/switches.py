"""Findings about switches: the nodes behind a bad uplink, and a rail that is bad on several nodes."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.data import grouped
from ..._base.text import listing, natural, plural
from .diagnosis import Diagnosis
from .ledger import Ledger


def by_size(groups: Sequence[list[str]]) -> list[list[str]]:
    """The largest first. Of two that are equal, the one with the first node."""
    return sorted(groups, key=lambda group: (-len(group), min(map(natural, group))))


def named(ledger: Ledger, nodes: Sequence[str], others: Sequence[str] = ()) -> str:
    """A sentence that names the lowest switch which the labels show above all of `nodes` and none of `others`."""
    above = ledger.switches(nodes[0])
    for depth in range(len(above), 0, -1):
        below = [ledger.switches(node)[:depth] == above[:depth] for node in (*nodes, *others)]
        if all(below[: len(nodes)]) and not any(below[len(nodes) :]):
            return f" They are behind {above[depth - 1]}."
    return ""


def blame_sides(ledger: Ledger, main: list[str], sides: Sequence[tuple[list[str], Diagnosis]]) -> None:
    """Several sides that together outweigh the largest are one fault, of the spine."""
    if len(sides) > 1 and sum(len(side) for side, __ in sides) >= len(main):
        cause, evidence, fix = sides[0][1]
        evidence = f"The nodes fall into {len(sides) + 1} groups that work only among themselves. {evidence}"
        ledger.conclude("suspect", "switch", [node for side, __ in sides for node in side], cause, evidence, fix)
        return
    for side, (cause, evidence, fix) in sides:
        start = f"These {len(side)} nodes work among themselves, as do {plural(len(main), 'other')}, but not across."
        ledger.conclude("suspect", "switch", side, cause, f"{start}{named(ledger, side, main)} {evidence}", fix)


def merge_rail_findings(ledger: Ledger) -> None:
    """One switch explains the same rail on several nodes better than a fault in each."""
    for alike in grouped(ledger.rail_findings, lambda item: item[1]):
        if len(alike) < 2:
            continue
        merged, (first, rails) = {id(finding) for finding, __ in alike}, alike[0]
        nodes = list({node for finding, __ in alike for node in finding.nodes})
        ledger.findings = [finding for finding in ledger.findings if id(finding) not in merged]
        blamed_too = {node for finding in ledger.findings if len(finding.nodes) == 1 for node in finding.nodes}
        ledger.states.update({node: "suspect" for node in nodes if node not in blamed_too})
        evidence = (
            f"{len(nodes)} nodes show the same fault on {rails}.{named(ledger, nodes)} "
            f"On {listing(first.nodes)}: {first.evidence}"
        )
        ledger.conclude("suspect", "switch", nodes, "rail-switch", evidence)
    ledger.rail_findings.clear()
