"""Whether a slow lane is the fault of one end, of the path between them, or of a whole rail."""

from __future__ import annotations

from itertools import islice

from ..._base.cause import NETWORK_SPEED, RAILS
from ..._base.data import grouped
from ..._base.findings import Scope
from ..._base.text import listing
from . import crowding
from .diagnosis import Diagnosis
from .lanes import Lanes, rail_of
from .ledger import State
from .rails import rails_name
from .trials import Outcome, Plan, outwards, together

# This many slow lanes on one rail are a switch's doing, and their ends are not told apart.
_MANY = 8


def judge(lanes: Lanes, measured: list[Outcome]) -> Plan[None]:
    plans: list[Plan[None]] = []
    widespread = []
    for on_rail in grouped(measured, rail_of):
        fast = [lane for lane in on_rail if lanes.is_fast(lane)]
        slow = [lane for lane in on_rail if not lanes.is_fast(lane)]
        if slow and (not fast or len(slow) > _MANY):
            one, other = max(slow, key=lambda lane: lane.speed).trial.nodes
            again = yield from lanes.alone(one, other, rail_of(slow[0]))
            if not lanes.is_fast(again):
                widespread.append((again, slow))
                continue
            fast.append(again)
            slow = sorted(slow, key=lambda lane: lane.speed)[:_MANY]
        plans += [_look_into(lanes, lane, fast) for lane in slow]
    yield from together(plans, crowding.quiet_width(lanes.ledger, len(plans)))
    if widespread:
        _blame_widespread(lanes, widespread)


def _evidence(lanes: Lanes, lane: Outcome) -> str:
    rail = rail_of(lane)
    bar = f"its port and PCIe link should give at least {lanes.rate_floor:.3g}"
    if lanes.least[rail] > lanes.rate_floor:
        bar = f"others reach {lanes.usual[rail]:.3g}"
    where = f" on {rails_name([rail])}" if len(lanes.rails) > 1 else ""
    return f"{' and '.join(lane.trial.nodes)} reached {lane.speed:.3g} GB/s{where}, also alone; {bar}."


def _blame_widespread(lanes: Lanes, found: list[tuple[Outcome, list[Outcome]]]) -> None:
    nodes = {node for __, slow in found for lane in slow for node in lane.trial.nodes}
    evidence = _evidence(lanes, found[0][0])
    scope: Scope = "link"
    if len(nodes) > 2:
        scope = "cluster" if len(found) == len(lanes.rails) and len(nodes) == len(lanes.peers) else "switch"
        rails = rails_name(rail_of(again) for again, __ in found)
        evidence = f"The pairs of {len(nodes)} nodes are slow on {rails}. {evidence}"
    lanes.ledger.conclude_unless_waived("suspect", scope, nodes, "slow-rail", evidence)


def _look_into(lanes: Lanes, first: Outcome, fast: list[Outcome]) -> Plan[None]:
    """An end is slow if it is so with two fast partners, while a fast lane stays fast."""
    ledger, ends, rail = lanes.ledger, first.trial.nodes, rail_of(first)
    again = yield from lanes.alone(ends[0], ends[1], rail)
    if lanes.is_fast(again):
        return
    good = {node for lane in fast for node in lane.trial.nodes}
    slow_with: dict[str, list[str]] = {end: [] for end in ends}
    for end in ends:
        nearby = (node for node in outwards(lanes.peers, lanes.peers.index(end)) if node in good and node not in ends)
        for partner in islice(nearby, 2):
            if lanes.is_fast((yield from lanes.alone(partner, end, rail))):
                break
            slow_with[end].append(partner)
    one, other = fast[0].trial.nodes
    if not lanes.is_fast((yield from lanes.alone(one, other, rail))):
        ledger.hint("link", ends, "speed-unsteady", f"{_evidence(lanes, again)} But other pairs slowed down too.")
        for end in ends:
            ledger.proven.get(end, set()).difference_update((NETWORK_SPEED, RAILS))
        return
    guilty = [end for end in ends if len(slow_with[end]) == 2]
    for end in guilty:
        evidence = f"{_evidence(lanes, again)} {end} was as slow with {listing(slow_with[end])}."
        _conclude(lanes, "faulty", [end], rail, evidence)
    if not guilty:
        _conclude(lanes, "suspect", list(ends), rail, _evidence(lanes, again))


def _conclude(lanes: Lanes, state: State, nodes: list[str], rail: int, evidence: str) -> None:
    one_node = len(nodes) == 1
    if len(lanes.rails) > 1:
        diagnosis = Diagnosis("slow-nic" if one_node else "slow-link", evidence)
        lanes.ledger.conclude_for_rails(rails_name([rail]), state, "nic" if one_node else "link", nodes, diagnosis)
    elif one_node:
        lanes.ledger.conclude(state, "node", nodes, "slow-node", evidence)
    else:
        lanes.ledger.conclude(state, "link", nodes, "slow-link", evidence)
