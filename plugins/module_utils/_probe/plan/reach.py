"""Which nodes and links carry an all-reduce at all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from ..._base.text import listing, natural
from . import speed, switches
from .diagnosis import Diagnosis, diagnose
from .islands import Islands
from .isolation import Isolation
from .ledger import Ledger
from .rails import bad_rails, blame_node, rails_name
from .trials import Outcome, Plan, neighbours, outwards, round_robin, together

_MORE_TRIES = 4
# Up to this many nodes, trying nearly every pair takes few rounds.
_SMALL = 8


def pairs(ledger: Ledger) -> Plan[None]:
    classes = ledger.speed_classes(ledger.open_nodes())
    nodes = [node for peers in classes for node in peers]
    if len(nodes) < 2:
        return
    isolation = Isolation(nodes, ledger.measure)
    # Together these two rounds chain all like nodes, so every edge of the fabric is crossed.
    first = [pair for peers in classes for pair in neighbours(peers)]
    second = [pair for peers in classes if len(peers) > 2 for pair in neighbours([*peers[1:], peers[0]])]
    yield from isolation.run(round_robin(nodes) if ledger.policy.all_pairs else [first, second])
    islands = Islands(
        nodes, lambda outcome: outcome.ok, lambda some: ledger.measure(some, "across groups"), try_lone=True
    )
    islands.take(ledger.pairs)
    if isolation.good or len(nodes) <= _SMALL:
        yield from islands.run()
    if not islands.groups():
        yield from _nothing_passes(ledger, nodes)
        return
    main, *sides = switches.by_size(islands.groups())
    failures = islands.bad_across()
    yield from _judge_lone(ledger, islands, main, failures)
    for side in sides:
        yield from speed.judge_among(ledger, [node for node in side if node not in ledger.states])
    explained = [(side, [outcome for node in side for outcome in failures[node]]) for side in sides]
    switches.blame_sides(ledger, main, [(side, _across(own, islands, main)) for side, own in explained])


def _across(failures: Sequence[Outcome], islands: Islands, main: list[str]) -> Diagnosis:
    with_main = [item for item in failures if any(islands.together(node, main[0]) for node in item.trial.nodes)]
    if not failures:
        return Diagnosis("uplink-down", "There were too many groups to try them all with each other.")
    diagnosis = diagnose(with_main or failures, "uplink-down", "uplink-down")
    # A log knows only its own end, and would blame the node's NIC.
    return (
        diagnosis
        if diagnosis.cause in ("mtu-black-hole", "data-corruption")
        else Diagnosis("uplink-down", diagnosis.evidence)
    )


def _judge_lone(ledger: Ledger, islands: Islands, main: list[str], failures: Mapping[str, list[Outcome]]) -> Plan[None]:
    """A node that fails beside two members of every group is at fault, unless most nodes do."""
    lone, groups, members = islands.lone(), islands.groups(), set(main)
    unsure = len(lone) > _SMALL and 2 * len(lone) > len(ledger.open_nodes())

    def blame(node: str) -> Plan[None]:
        own = [outcome for outcome in failures[node] if members.intersection(outcome.trial.nodes)]
        partners = list(dict.fromkeys(other for outcome in own for other in outcome.trial.nodes if other != node))
        cause, evidence, fix = diagnose(own, "node-unreachable")
        evidence += f" {listing(partners, 2)} pass with other nodes."
        yield from blame_node(ledger, node, partners[0], Diagnosis(cause, evidence, fix))

    if unsure:
        cause, evidence, fix = diagnose(failures[lone[0]], "fabric-down")
        ledger.conclude("suspect", "cluster", lone, cause, f"Most nodes passed with no partner. {evidence}", fix)
        return
    certain = [node for node in lone if all(islands.apart(node, group[0]) for group in groups)]
    for node in sorted(set(lone) - set(certain), key=natural):
        ledger.conclude("suspect", "node", [node], *diagnose(failures[node], "node-unreachable"))
    yield from together(map(blame, certain))


def _nothing_passes(ledger: Ledger, nodes: Sequence[str]) -> Plan[None]:
    if len(nodes) == 2:
        yield from explain_pair(ledger, ledger.pairs[0], nodes)
        return
    cause, evidence, fix = diagnose(ledger.pairs, "fabric-down")
    evidence = f"None of {len(ledger.pairs)} pairs passed. {evidence}"
    one, other = ledger.pairs[0].trial.nodes
    if dead := (yield from bad_rails(ledger, one, other)):
        ledger.conclude(
            "suspect",
            "switch",
            nodes,
            "rail-switch",
            f"{evidence} On {one} and {other}, only {rails_name(dead)} fails.",
        )
    else:
        ledger.conclude("suspect", "cluster", nodes, cause, evidence, fix)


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
