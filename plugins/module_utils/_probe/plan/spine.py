"""One round between two halves of the nodes, all at once. It loads the spine, and times each GPU with its NIC."""

from __future__ import annotations

import math
import statistics

from ..._base.cause import RAILS
from ..._base.data import grouped
from . import crowding, slow_lanes, speed
from .diagnosis import diagnose
from .lanes import Lanes, total
from .ledger import Bisection, Ledger
from .trials import Outcome, Plan, together

# With fewer nodes, the earlier rounds have already tried every pair.
_FEWEST_FOR_GLOO = 4


def judge(ledger: Ledger) -> Plan[None]:
    # The largest class comes last. Its figures are the ones reported, and held to the floor.
    classes = sorted((peers for peers in ledger.speed_classes(ledger.open_nodes()) if len(peers) > 1), key=len)
    floor = ledger.policy.min_bisection
    for peers in classes:
        if ledger.policy.backend == "nccl" or len(peers) >= _FEWEST_FOR_GLOO or floor:
            yield from _across(Lanes(ledger, peers))
    if floor and classes:
        yield from _against_floor(Lanes(ledger, classes[-1]), floor)


def _halves(lanes: Lanes) -> list[tuple[str, str]]:
    near, far = lanes.peers[: lanes.half], lanes.peers[lanes.half : 2 * lanes.half]
    # The earlier pairs joined even places to odd ones, which may be two racks. So these join even to even.
    turn = lanes.half % 2
    return list(zip(near, far[turn:] + far[:turn]))


def _across(lanes: Lanes) -> Plan[None]:
    ledger = lanes.ledger
    measured = yield from lanes.measure(_halves(lanes), "across the halves")
    by_pair = [own for own in grouped(measured, lambda lane: lane.trial.nodes) if all(lane.ok for lane in own)]
    left_over = yield from lanes.set_bars(by_pair)
    if by_pair:
        totals = list(map(total, by_pair))
        ledger.crowded_pair = statistics.median(totals)
        ledger.bisection = Bisection(sum(totals), max(1, sum(lanes.usual.values()) / statistics.fmean(totals)))
        yield from _judge_earlier_again(lanes, max(by_pair, key=total))
    open_nodes = set(ledger.open_nodes())
    lanes.peers = [node for node in lanes.peers if node in open_nodes]

    def still_open(some: list[Outcome]) -> list[Outcome]:
        return [lane for lane in some if open_nodes.issuperset(lane.trial.nodes)]

    measured = yield from crowding.settle(ledger, still_open(measured), lanes.is_fast)
    measured = yield from _without_broken_pairs(lanes, measured + still_open(left_over))
    for lane in measured:
        lanes.record(lane)
    if lanes.half > 1:
        ledger.prove_by_peers(RAILS, lanes.peers)
    yield from slow_lanes.judge(lanes, measured)


def _judge_earlier_again(lanes: Lanes, best: list[Outcome]) -> Plan[None]:
    """The earlier pairs may all have crossed one slow uplink, and so looked alike."""
    earlier, now = max(lanes.earlier(), default=math.inf), max(total(best), sum(lanes.usual.values()))
    if earlier < lanes.share * now and len(lanes.rails) > 1:
        one, other = best[0].trial.nodes
        now = (yield from lanes.ledger.measure_pair(one, other, "one pair alone")).speed
    if earlier < lanes.share * now:
        yield from speed.judge_among(lanes.ledger, lanes.peers)


def _without_broken_pairs(lanes: Lanes, measured: list[Outcome]) -> Plan[list[Outcome]]:
    """A pair that fails as a whole is explained with the other failed pairs, later."""
    if len(lanes.rails) == 1:
        return [lane for lane in measured if lane.ok]
    broken: set[tuple[str, ...]] = set()

    def try_whole(own: list[Outcome]) -> Plan[None]:
        one, other = own[0].trial.nodes
        if not (yield from lanes.ledger.measure_pair(one, other, "trying a pair again")).ok:
            broken.add((one, other))
        elif wrong := [lane for lane in own if lane.failure == "wrong"]:
            lanes.ledger.conclude("suspect", "link", (one, other), *diagnose(wrong))

    failed = grouped((lane for lane in measured if not lane.ok), lambda lane: lane.trial.nodes)
    yield from together(map(try_whole, failed))
    return [lane for lane in measured if lane.trial.nodes not in broken]


def _against_floor(lanes: Lanes, floor: float) -> Plan[None]:
    first = lanes.ledger.bisection
    if first and first.busbw < floor:
        again = total((yield from lanes.measure(_halves(lanes), "measuring again")))
        if again < floor:
            evidence = f"{first.busbw:.4g} GB/s crossed between the halves, then {again:.4g}. The floor is {floor:.4g}."
            lanes.ledger.conclude("suspect", "cluster", lanes.peers, "below-floor", evidence)
