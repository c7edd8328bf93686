"""The last round, on all nodes that passed, and the search for the link that breaks it."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.cause import FLOOR, NETWORK, NETWORK_SPEED
from ..._logs.transports import Transports
from ..method import GIB, METHODS
from .diagnosis import diagnose
from .domains import may_use_nvlink
from .ledger import Ledger
from .reach import explain_pair
from .trials import Outcome, Plan, attempt, round_robin, together

_BLOCKS = 8
# Each costs a few step timeouts. This many bad links are one fault of the fabric.
_SEARCHES = 4
# A pair's tree halves what crosses the wire, and a large ring loses up to half again to latency and routing.
_PREDICTED_SHARE = 0.25


def prove(ledger: Ledger) -> Plan[None]:
    unexplained = None
    for searches_left in range(_SEARCHES, -1, -1):
        nodes = ledger.open_nodes()
        if not nodes:
            return
        outcome = yield from attempt(
            ledger.trial("full", nodes, "sweep and DDP step")._replace(nvlink=may_use_nvlink(ledger, nodes))
        )
        if outcome.ok:
            if unexplained:
                evidence = f"{diagnose([unexplained], 'fabric-down').evidence} The round then passed."
                ledger.hint("cluster", [], "transient-failure", evidence)
            yield from _against_floor(ledger, outcome)
            return
        if unexplained or not searches_left:
            break
        yield from _narrow(ledger, nodes, nodes)
        if len(ledger.open_nodes()) == len(nodes):
            if outcome.failure == "wrong":
                break
            unexplained = outcome
    cause, evidence, fix = diagnose([outcome], "fabric-down")
    ledger.conclude("suspect", "cluster", nodes, cause, f"Pairs pass, but all nodes together do not. {evidence}", fix)


def _narrow(ledger: Ledger, failing: Sequence[str], everyone: Sequence[str]) -> Plan[None]:
    """Cut the nodes into blocks, try every two blocks together, and go on inside those that fail.

    Blocks keep the nodes' order, so two that were neighbours in the failing ring are so again.
    """
    count = min(len(failing), _BLOCKS)
    blocks = [failing[len(failing) * index // count : len(failing) * (index + 1) // count] for index in range(count)]
    for pairs in filter(None, round_robin(blocks)):
        outcomes = yield [ledger.trial("reach", [*one, *other], "narrowing down") for one, other in pairs]
        if failed := [outcome for outcome in outcomes if not outcome.ok]:
            ledger.pairs += [outcome for outcome in failed if len(outcome.trial.nodes) == 2]
            yield from together(
                explain_pair(ledger, outcome, everyone)
                if len(outcome.trial.nodes) == 2
                else _narrow(ledger, outcome.trial.nodes, everyone)
                for outcome in failed
            )
            return


def peak(outcome: Outcome) -> float:
    """Zero for a lone rank, whose all-reduce moves nothing."""
    return max((row["busbw"] for row in outcome.table().get("all_reduce", [])), default=0)


def _against_floor(ledger: Ledger, outcome: Outcome) -> Plan[None]:
    policy, nodes = ledger.policy, outcome.trial.nodes
    earlier = policy.baseline.peaks.get(frozenset(nodes), 0) if policy.baseline else 0
    floor = max(policy.min_busbw or 0, (1 - METHODS[policy.backend].margin) * earlier) if len(outcome.ranks) > 1 else 0
    ledger.final = outcome
    predicted = _PREDICTED_SHARE * _prediction(ledger, outcome)
    if floor:
        ledger.speed_judged.update(nodes)
        ledger.prove(FLOOR, nodes)
        if earlier:
            ledger.held_to_baseline.update(nodes)
    if len(nodes) > 1:
        ledger.prove(NETWORK, nodes)
        if floor:
            ledger.prove(NETWORK_SPEED, nodes)
    least = max(floor, predicted)
    if peak(outcome) < least:
        again = yield from attempt(outcome.trial._replace(purpose="measuring again"))
        if again.ok and peak(again) >= least:
            ledger.final = again
        else:
            second = f"{peak(again):.3g}" if again.ok else "nothing"
            evidence = f"All nodes together peaked at {peak(outcome):.3g} GB/s, then {second}."
            if floor >= predicted:
                ledger.conclude("suspect", "cluster", nodes, "below-floor", f"{evidence} The floor is {floor:.3g}.")
            else:
                evidence += f" Their pairs predict {predicted / _PREDICTED_SHARE:.3g}."
                ledger.conclude_unless_waived("suspect", "cluster", nodes, "slow-together", evidence)


def _prediction(ledger: Ledger, outcome: Outcome) -> float:
    """What a ring should reach: no more than its slowest pair did with the fabric full. 0 is no prediction.

    Small messages are bound by latency, and gloo and sockets by the CPUs, so none of these follows from the pairs.
    """
    rows = outcome.table().get("all_reduce", [])
    if ledger.policy.backend != "nccl" or not ledger.crowded_pair or not rows or rows[-1]["bytes"] < GIB:
        return 0
    if "sockets" in Transports.of(outcome.ranks[0].get("log", ())).names():
        return 0
    pairs = [item.busbw for item in ledger.passed_among(outcome.trial.nodes)]
    return min(ledger.crowded_pair, *pairs) if pairs else 0
