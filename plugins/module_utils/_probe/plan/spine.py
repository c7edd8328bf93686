"""One round between two halves of the nodes, all at once. It loads the spine, and times each GPU with its NIC.

A lane is one GPU of a pair of nodes. With gloo it is the whole pair.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from itertools import islice

from ..._base.causes import NETWORK_SPEED, RAILS
from ..._base.findings import Scope
from ..._base.text import listing
from ..._logs.transports import Transports
from ..method import METHODS
from . import crowding, speed
from .diagnosis import Diagnosis, diagnose
from .hardware import active_ports, rail_rate
from .ledger import Bisection, Ledger, State, grouped
from .rails import rail_trial, rails_name
from .trials import Outcome, Plan, Trial, attempt, outwards, together

# A healthy rail gives 80 to 95% of its rate, and one at half speed under 50%.
_RATE_SHARE = 0.6
# GPUs that share a NIC divide it unevenly.
_SHARED_NIC_SHARE = 0.4
# With fewer nodes, the earlier rounds have already tried every pair.
_FEWEST_FOR_GLOO = 4
# This many slow lanes on one rail are a switch's doing, and their ends are not told apart.
_MANY = 8


def judge(ledger: Ledger) -> Plan[None]:
    classes = [peers for peers in ledger.speed_classes(ledger.open_nodes()) if len(peers) > 1]
    floor = ledger.policy.min_bisection
    for peers in sorted(classes, key=len):
        if ledger.policy.backend == "nccl" or len(peers) >= _FEWEST_FOR_GLOO or floor:
            yield from _Halves(ledger, peers).run(floor if peers is max(reversed(classes), key=len) else None)


class _Halves:
    def __init__(self, ledger: Ledger, peers: list[str]) -> None:
        self._ledger, self._peers, self._half = ledger, peers, len(peers) // 2
        self._on_gpus = ledger.policy.backend == "nccl"
        self._rails = ledger.part(peers[0]).gpus if self._on_gpus else (0,)
        self._share = 1 - METHODS[ledger.policy.backend].margin
        # For each rail, what a lane reaches alone, and the least that it may.
        self._usual: dict[int, float] = {}
        self._least: dict[int, float] = {}
        self._rate_floor = 0.0

    def _lane(self, one: str, other: str, rail: int, purpose: str) -> Trial:
        if self._on_gpus:
            return rail_trial(self._ledger, one, other, rail, purpose)
        return self._ledger.trial("speed", (one, other), purpose)

    def _measure(self, pairs: Sequence[tuple[str, ...]], purpose: str) -> Plan[list[Outcome]]:
        outcomes = yield [self._lane(one, other, rail, purpose) for one, other in pairs for rail in self._rails]
        if len(self._rails) == 1:
            self._ledger.pairs += outcomes
        return outcomes

    def _is_fast(self, outcome: Outcome) -> bool:
        return outcome.speed >= self._least[_rail(outcome)]

    def run(self, floor: float | None) -> Plan[None]:
        ledger, peers = self._ledger, self._peers
        far = peers[self._half : 2 * self._half]
        # The earlier pairs joined even places to odd ones, which may be two racks. So these join even to even.
        turn = self._half % 2
        pairs = list(zip(peers[: self._half], far[turn:] + far[:turn]))
        lanes = yield from self._measure(pairs, "across the halves")
        by_pair = [own for own in grouped(lanes, lambda lane: lane.trial.nodes) if all(lane.ok for lane in own)]
        left_over = yield from self._set_bars(by_pair)
        if by_pair:
            totals = list(map(_total, by_pair))
            ledger.crowded_pair = statistics.median(totals)
            ratio = max(1, sum(self._usual.values()) / statistics.fmean(totals))
            ledger.bisection = Bisection(sum(totals), ratio)
            yield from self._judge_earlier_again(max(by_pair, key=_total))
        open_nodes = set(ledger.open_nodes())
        self._peers = [node for node in peers if node in open_nodes]
        lanes = yield from crowding.settle(
            ledger, [lane for lane in lanes if open_nodes.issuperset(lane.trial.nodes)], self._is_fast
        )
        lanes += [lane for lane in left_over if open_nodes.issuperset(lane.trial.nodes)]
        lanes = yield from self._without_broken_pairs(lanes)
        for lane in lanes:
            self._record(lane)
        if self._half > 1:
            ledger.prove_by_peers(RAILS, peers)
        yield from self._judge_slow(lanes)
        if floor and ledger.bisection and ledger.bisection.busbw < floor:
            again = _total((yield from self._measure(pairs, "measuring again")))
            if again < floor:
                evidence = (
                    f"{ledger.bisection.busbw:.4g} GB/s crossed between the two halves, then {again:.4g}. The floor "
                    f"is {floor:.4g}."
                )
                ledger.conclude("suspect", "cluster", peers, "below-floor", evidence)

    def _earlier(self) -> list[float]:
        members = set(self._peers)
        whole = (item for item in self._ledger.pairs if item.ok and members.issuperset(item.trial.nodes))
        return [item.busbw for item in whole if item.trial.purpose == "pairs"]

    def _set_bars(self, by_pair: list[list[Outcome]]) -> Plan[list[Outcome]]:
        """The best pair runs again, alone. A node left over takes the place of one end, and its lanes are returned."""
        ledger, alone = self._ledger, []
        left_over = self._peers[2 * self._half :]
        self._usual = dict.fromkeys(self._rails, 0.0)
        if not self._on_gpus:
            # gloo is faster alone only because it has the CPUs to itself, so it is held to the earlier full rounds.
            self._usual[0] = statistics.median(self._earlier() or [0])
        elif by_pair:
            best = max(by_pair, key=lambda own: min(lane.busbw for lane in own))
            if self._half > 1 or left_over:
                alone = yield from self._measure([(*left_over, *best[0].trial.nodes)[:2]], "one pair alone")
            for lane in (*best, *alone):
                self._usual[_rail(lane)] = max(self._usual[_rail(lane)], lane.speed)
            transports = Transports.of(best[0].log().splitlines())
            # Through sockets or host memory the port's rate is out of reach, and that has a finding of its own.
            if transports.gpudirect and "sockets" not in transports.names():
                self._rate_floor = _RATE_SHARE * min(rail_rate(ledger.facts[node]) for node in self._peers)
        if self._rate_floor:
            ledger.speed_judged.update(self._peers)
        least = {rail: self._share * usual for rail, usual in self._usual.items()}
        if len(self._rails) > max(1, len(active_ports(ledger.facts[self._peers[0]]))):
            least = dict.fromkeys(least, _SHARED_NIC_SHARE * statistics.fmean(self._usual.values()))
        # A lane that failed has no speed, and is never fast enough.
        self._least = {rail: max(value, self._rate_floor, 1e-9) for rail, value in least.items()}
        return alone if left_over else []

    def _judge_earlier_again(self, best: list[Outcome]) -> Plan[None]:
        """The earlier pairs may all have crossed one slow uplink, and so looked alike."""
        earlier, now = max(self._earlier(), default=math.inf), max(_total(best), sum(self._usual.values()))
        if earlier < self._share * now and len(self._rails) > 1:
            one, other = best[0].trial.nodes
            now = (yield from self._ledger.measure_pair(one, other, "one pair alone")).speed
        if earlier < self._share * now:
            yield from speed.judge_among(self._ledger, self._peers)

    def _without_broken_pairs(self, lanes: list[Outcome]) -> Plan[list[Outcome]]:
        """A pair that fails as a whole is explained with the other failed pairs, later."""
        failed = grouped((lane for lane in lanes if not lane.ok), lambda lane: lane.trial.nodes)
        if len(self._rails) == 1:
            return [lane for lane in lanes if lane.ok]
        broken: set[tuple[str, ...]] = set()

        def try_whole(own: list[Outcome]) -> Plan[None]:
            one, other = own[0].trial.nodes
            if not (yield from self._ledger.measure_pair(one, other, "trying a pair again")).ok:
                broken.add((one, other))
            elif wrong := [lane for lane in own if lane.failure == "wrong"]:
                self._ledger.conclude("suspect", "link", (one, other), *diagnose(wrong))

        yield from together(map(try_whole, failed))
        return [lane for lane in lanes if lane.trial.nodes not in broken]

    def _record(self, lane: Outcome) -> None:
        """A node's figure is its best, since a lane is as slow as its slower end."""
        for node in lane.trial.nodes if self._on_gpus else ():
            own = self._ledger.rails.setdefault(node, {})
            own[_rail(lane)] = max(own.get(_rail(lane), 0), lane.speed)
            if self._rate_floor:
                self._ledger.floors.setdefault((node, _rail(lane)), {})["rail_busbw"] = self._rate_floor

    def _alone(self, one: str, other: str, rail: int) -> Plan[Outcome]:
        outcome = yield from attempt(self._lane(one, other, rail, "measuring again, alone"))
        if len(self._rails) == 1:
            self._ledger.pairs.append(outcome)
        self._record(outcome)
        return outcome

    def _judge_slow(self, lanes: list[Outcome]) -> Plan[None]:
        plans: list[Plan[None]] = []
        widespread = []
        for on_rail in grouped(lanes, _rail):
            fast = [lane for lane in on_rail if self._is_fast(lane)]
            slow = [lane for lane in on_rail if not self._is_fast(lane)]
            if slow and (not fast or len(slow) > _MANY):
                one, other = max(slow, key=lambda lane: lane.speed).trial.nodes
                again = yield from self._alone(one, other, _rail(slow[0]))
                if not self._is_fast(again):
                    widespread.append((again, slow))
                    continue
                fast.append(again)
                slow = sorted(slow, key=lambda lane: lane.speed)[:_MANY]
            plans += [self._look_into(lane, fast) for lane in slow]
        yield from together(plans, crowding.quiet_width(self._ledger, len(plans)))
        if widespread:
            self._blame_widespread(widespread)

    def _evidence(self, lane: Outcome) -> str:
        rail = _rail(lane)
        bar = f"its port and PCIe link should give at least {self._rate_floor:.3g}"
        if self._least[rail] > self._rate_floor:
            bar = f"others reach {self._usual[rail]:.3g}"
        where = f" on {rails_name([rail])}" if len(self._rails) > 1 else ""
        return f"{' and '.join(lane.trial.nodes)} reached {lane.speed:.3g} GB/s{where}, also alone; {bar}."

    def _blame_widespread(self, found: list[tuple[Outcome, list[Outcome]]]) -> None:
        nodes = {node for __, slow in found for lane in slow for node in lane.trial.nodes}
        evidence = self._evidence(found[0][0])
        scope: Scope = "link"
        if len(nodes) > 2:
            scope = "cluster" if len(found) == len(self._rails) and len(nodes) == len(self._peers) else "switch"
            rails = rails_name(_rail(again) for again, __ in found)
            evidence = f"The pairs of {len(nodes)} nodes are slow on {rails}. {evidence}"
        self._ledger.conclude_unless_waived("suspect", scope, nodes, "slow-rail", evidence)

    def _look_into(self, first: Outcome, fast: list[Outcome]) -> Plan[None]:
        """An end is slow if it is so with two fast partners, while a fast lane stays fast."""
        ledger, ends, rail = self._ledger, first.trial.nodes, _rail(first)
        again = yield from self._alone(ends[0], ends[1], rail)
        if self._is_fast(again):
            return
        good = {node for lane in fast for node in lane.trial.nodes}
        slow_with: dict[str, list[str]] = {end: [] for end in ends}
        for end in ends:
            nearby = (
                node for node in outwards(self._peers, self._peers.index(end)) if node in good and node not in ends
            )
            for partner in islice(nearby, 2):
                if self._is_fast((yield from self._alone(partner, end, rail))):
                    break
                slow_with[end].append(partner)
        one, other = fast[0].trial.nodes
        if not self._is_fast((yield from self._alone(one, other, rail))):
            ledger.hint("link", ends, "speed-unsteady", f"{self._evidence(again)} But other pairs slowed down too.")
            for end in ends:
                ledger.proven.get(end, set()).difference_update((NETWORK_SPEED, RAILS))
            return
        guilty = [end for end in ends if len(slow_with[end]) == 2]
        for end in guilty:
            evidence = f"{self._evidence(again)} {end} was as slow with {listing(slow_with[end])}."
            self._conclude("faulty", [end], rail, evidence)
        if not guilty:
            self._conclude("suspect", list(ends), rail, self._evidence(again))

    def _conclude(self, state: State, nodes: list[str], rail: int, evidence: str) -> None:
        one_node = len(nodes) == 1
        if len(self._rails) > 1:
            diagnosis = Diagnosis("slow-nic" if one_node else "slow-link", evidence)
            self._ledger.conclude_for_rails(rails_name([rail]), state, "nic" if one_node else "link", nodes, diagnosis)
        elif one_node:
            self._ledger.conclude(state, "node", nodes, "slow-node", evidence)
        else:
            self._ledger.conclude(state, "link", nodes, "slow-link", evidence)


def _total(lanes: list[Outcome]) -> float:
    return sum(lane.speed for lane in lanes)


def _rail(lane: Outcome) -> int:
    return lane.trial.parts[0].gpus[0]
