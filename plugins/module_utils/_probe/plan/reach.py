"""Which nodes and links carry an all-reduce at all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from ..._base.text import listing
from .diagnosis import Diagnosis, diagnose
from .isolation import Isolation
from .ledger import Ledger
from .rails import blame_node
from .trials import Outcome, Plan, neighbours, outwards, round_robin, together

_MORE_TRIES = 4


def pairs(ledger: Ledger) -> Plan[None]:
    classes = ledger.speed_classes(ledger.open_nodes())
    nodes = [node for peers in classes for node in peers]
    if len(nodes) < 2:
        return
    isolation = Isolation(nodes, ledger.measure)
    first = [pair for peers in classes for pair in neighbours(peers)]
    yield from isolation.run(round_robin(nodes) if ledger.policy.all_pairs else [first])
    if not isolation.good:
        yield from _nothing_passes(ledger, nodes)
        return

    def blame(node: str) -> Plan[None]:
        failures = isolation.against(node)
        partners = [other for outcome in failures for other in outcome.trial.nodes if other != node]
        cause, evidence, fix = diagnose(failures, "node-unreachable")
        evidence += f" {listing(partners, 2)} pass with other nodes."
        yield from blame_node(ledger, node, partners[0], Diagnosis(cause, evidence, fix))

    for node in isolation.undecided():
        ledger.conclude(
            "suspect", "node", [node], *diagnose(list(isolation.failures[node].values()), "node-unreachable")
        )
    yield from together(map(blame, isolation.bad()))


def _nothing_passes(ledger: Ledger, nodes: Sequence[str]) -> Plan[None]:
    if len(nodes) > 2:
        cause, evidence, fix = diagnose(ledger.pairs, "fabric-down")
        evidence = f"None of {len(ledger.pairs)} pairs passed. {evidence}"
        ledger.conclude("suspect", "cluster", nodes, cause, evidence, fix)
    else:
        yield from explain_pair(ledger, ledger.pairs[0], nodes)


def links(ledger: Ledger) -> Plan[None]:
    """Explain each failed pair whose nodes both passed with others."""
    nodes = ledger.open_nodes()
    failed = {frozenset(outcome.trial.nodes): outcome for outcome in ledger.pairs if not outcome.ok}
    alive = set(nodes)
    yield from together(explain_pair(ledger, outcome, nodes) for pair, outcome in failed.items() if pair <= alive)


def explain_pair(ledger: Ledger, first: Outcome, nodes: Sequence[str]) -> Plan[None]:
    """Try a failed pair again, then each of its nodes with others: one may have broken since it last passed."""
    ends = first.trial.nodes
    if frozenset(ends) in ledger.explained or any(ledger.states.get(end) == "faulty" for end in ends):
        return
    ledger.explained.add(frozenset(ends))
    again = yield from ledger.measure_pair(ends[0], ends[1], "trying a pair again")
    if again.ok:
        diagnosis = diagnose([first], "link-down")
        if first.failure == "wrong":
            ledger.conclude(
                "suspect", "link", ends, *diagnosis._replace(evidence=f"{diagnosis.evidence} It did not recur.")
            )
        else:
            yield from _passing_fault(ledger, ends, diagnosis.evidence)
        return
    cleared = []
    for end in ends:
        failures, partners = [], list(islice(_others(ledger, nodes, end, ends), 2))
        for partner in partners:
            outcome = yield from ledger.measure_pair(partner, end, "new partners")
            if outcome.ok:
                cleared.append(end)
                break
            failures.append(outcome)
        if len(failures) == 2 and (yield from ledger.measure_pair(partners[0], partners[1], "new partners")).ok:
            yield from blame_node(ledger, end, partners[0], diagnose(failures, "node-unreachable"))
    if not any(ledger.states.get(end) == "faulty" for end in ends):
        cause = "link-down" if len(cleared) == 2 else "pair-unreachable"
        ledger.conclude("suspect", "link", ends, *diagnose([first, again], cause))


def _passing_fault(ledger: Ledger, ends: Sequence[str], evidence: str) -> Plan[None]:
    """Each try makes new connections, which may take another path. One pass does not clear a bad path among several."""
    for tries in range(3, 3 + _MORE_TRIES):
        if not (yield from ledger.measure_pair(ends[0], ends[1], "trying a pair again")).ok:
            ledger.conclude("suspect", "link", ends, "link-unsteady", f"{evidence} It failed 2 of {tries} tries.")
            return
    ledger.hint("link", ends, "transient-failure", f"{evidence} The pair then passed {_MORE_TRIES + 1} times.")


def _others(ledger: Ledger, nodes: Sequence[str], node: str, ends: Sequence[str]) -> Iterator[str]:
    around = outwards(nodes, nodes.index(node))
    return (other for other in around if other not in ends and ledger.states.get(other) != "faulty")
