"""Which nodes and links are slow, among nodes that should be equally fast."""

from __future__ import annotations

import statistics
from bisect import bisect
from collections.abc import Sequence

from ..._base.cause import FLOOR, NETWORK_SPEED
from ..._base.text import listing
from ..method import METHODS
from . import crowding, lesser, slow_sides
from .diagnosis import Diagnosis
from .ledger import Ledger
from .rails import blame_node
from .trials import Outcome, Plan, neighbours, outwards, spread, together

_WIDEST_MARGIN = 0.5
_PARTNERS_TRIED = 4


def judge(ledger: Ledger) -> Plan[None]:
    yield from judge_among(ledger, ledger.open_nodes())
    yield from lesser.judge(ledger)


def judge_among(ledger: Ledger, nodes: Sequence[str]) -> Plan[None]:
    for peers in ledger.speed_classes(nodes):
        yield from _judge_class(ledger, peers)


def _judge_class(ledger: Ledger, peers: Sequence[str]) -> Plan[None]:
    if len(peers) > 1:
        yield from _measure_all(ledger, peers)
        if outcomes := ledger.passed_among(peers):
            threshold = _Judge(ledger, peers, outcomes).threshold
            left, measured = yield from slow_sides.set_apart(ledger, peers, outcomes, threshold)
            # Pairs that were measured again had more of the fabric to themselves, and do not raise the bar.
            yield from _Judge(ledger, left, measured, threshold).run()


def _measure_all(ledger: Ledger, peers: Sequence[str]) -> Plan[None]:
    """Measure each node with a like one, and make sure that a healthy majority has shown one healthy pair."""
    covered = {node for outcome in ledger.passed_among(peers) for node in outcome.trial.nodes}
    lacking = [node for node in peers if node not in covered]
    if len(lacking) % 2:
        lacking.append(next(node for node in peers if node != lacking[-1]))
    yield from together(ledger.measure_pair(*pair, "pairs") for pair in neighbours(lacking))

    apart: list[tuple[str, ...]] = []
    paired: set[str] = set()
    for outcome in ledger.passed_among(peers):
        if paired.isdisjoint(outcome.trial.nodes):
            apart.append(outcome.trial.nodes)
            paired.update(outcome.trial.nodes)
    # Each of these pairs could hold one slow node, so that all look alike, unless that takes more than a minority.
    # A node left over is healthy then, and so is one end of any pair.
    faulty = len(ledger.states) if len(peers) + len(ledger.states) == len(ledger.targets) else 0
    if 2 * (len(apart) + faulty) < len(peers) + faulty:
        tried = {frozenset(outcome.trial.nodes) for outcome in ledger.pairs}
        options = (
            [(end, spare) for end in pair if frozenset((end, spare)) not in tried]
            for spare in [node for node in peers if node not in paired][:_PARTNERS_TRIED]
            for pair in apart
        )
        for one, other in min(options, key=len, default=[]):
            yield from ledger.measure_pair(one, other, "the node left over")


class _Judge:
    def __init__(
        self, ledger: Ledger, peers: Sequence[str], outcomes: list[Outcome], threshold: float | None = None
    ) -> None:
        self._ledger, self._peers, self._outcomes = ledger, peers, outcomes
        self._place = {node: index for index, node in enumerate(peers)}
        # The best pair is the yardstick, since a minority of slow nodes can be in nearly every pair.
        best = max(outcome.busbw for outcome in outcomes)
        near_best = [outcome for outcome in outcomes if outcome.busbw >= 0.75 * best]
        noise = max(spread([item.busbw for item in near_best]), statistics.median(item.jitter for item in near_best))
        self._share = 1 - min(max(METHODS[ledger.policy.backend].margin, 5 * noise), _WIDEST_MARGIN)
        self._floor = self._pair_floor()
        self._best = best
        self.threshold = max(self._share * best, self._floor) if threshold is None else threshold
        fast = [outcome for outcome in outcomes if outcome.busbw >= self.threshold]
        self._fast_pairs = sorted(fast, key=lambda outcome: self._place[outcome.trial.nodes[0]])
        self._pair_places = [self._place[outcome.trial.nodes[0]] for outcome in self._fast_pairs]
        self._fast = {node for outcome in fast for node in outcome.trial.nodes}
        self._partners = sorted(map(self._place.__getitem__, self._fast))
        self._examined: set[str] = set()
        self._slow: dict[str, tuple[str, str]] = {}

    def _pair_floor(self) -> float:
        policy = self._ledger.policy
        earlier = policy.baseline.pair_speed(self._peers, self._ledger.facts) if policy.baseline else None
        if earlier:
            self._ledger.held_to_baseline.update(self._peers)
        return max(policy.min_pair_busbw or 0, self._share * (earlier or 0))

    def run(self) -> Plan[None]:
        ledger = self._ledger
        measured = list(dict.fromkeys(node for outcome in self._outcomes for node in outcome.trial.nodes))
        if len(self._outcomes) > 1 or self._floor:
            ledger.speed_judged.update(measured)
        if self._floor:
            ledger.prove(FLOOR, measured)
            ledger.prove(NETWORK_SPEED, measured)
        elif len({frozenset(outcome.trial.nodes) for outcome in self._outcomes}) > 1:
            ledger.prove_by_peers(NETWORK_SPEED, measured)
        if not self._fast_pairs:
            yield from self._all_below_floor()
            return
        slow = {frozenset(outcome.trial.nodes): outcome for outcome in self._outcomes if outcome.busbw < self.threshold}
        width = crowding.quiet_width(ledger, len(slow))
        yield from together(map(self._look_into, slow.values()), width)
        if 2 * len(self._slow) > len(self._peers):
            evidence = (
                f"Most like nodes are slow beside {listing(sorted(self._fast), 4)}. {min(self._slow.values())[1]}"
            )
            ledger.conclude_unless_waived("suspect", "cluster", self._slow, "uneven-speed", evidence)
            # A waiver accepts two classes of speed. It does not accept a node that is slow within its class.
            yield from _judge_class(ledger, [node for node in ledger.open_nodes() if node in self._slow])
            return
        blames = (
            blame_node(ledger, node, partner, Diagnosis("slow-node", evidence), self._share)
            for node, (partner, evidence) in self._slow.items()
        )
        yield from together(blames, width)

    def _all_below_floor(self) -> Plan[None]:
        """Side by side, pairs may have slowed each other. The best one gets the fabric to itself."""
        one, other = max(self._outcomes, key=lambda outcome: outcome.busbw).trial.nodes
        again = yield from self._quietly(one, other)
        if again.ok and again.busbw >= self._floor:
            yield from _Judge(self._ledger, self._peers, [*self._outcomes, again]).run()
        else:
            evidence = (
                f"The best pair reached {self._best:.3g} GB/s, and no more alone. The floor is {self._floor:.3g}."
            )
            self._ledger.conclude(
                "suspect", "cluster" if len(self._peers) > 2 else "link", self._peers, "below-floor", evidence
            )

    def _quietly(self, one: str, other: str) -> Plan[Outcome]:
        return self._ledger.measure_pair(one, other, "measuring again, alone")

    def _reference(self, node: str) -> Plan[float]:
        """What a fast pair nearby reaches just now, or 0. It tells a slow node from a slow moment."""
        nearest = self._fast_pairs[min(bisect(self._pair_places, self._place[node]), len(self._fast_pairs) - 1)]
        outcome = yield from self._quietly(*nearest.trial.nodes)
        return outcome.speed

    def _short_of(self, speed: float, reference: float) -> bool:
        return speed < self._share * reference or speed < self._floor <= reference

    def _look_into(self, first: Outcome) -> Plan[None]:
        ends = first.trial.nodes
        if any(end in self._slow for end in ends) and all(end in self._fast or end in self._slow for end in ends):
            return
        again = yield from self._quietly(*ends)
        if again.ok and again.busbw >= self.threshold:
            self._fast.update(ends)
            return
        for end in ends:
            if end not in self._fast and end not in self._examined:
                self._examined.add(end)
                yield from self._examine(end)
        if again.ok and self._fast.issuperset(ends):
            yield from self._slow_link(first, again)

    def _slow_link(self, *slow: Outcome) -> Plan[None]:
        ends = slow[0].trial.nodes
        reference = yield from self._reference(ends[0])
        last = yield from self._quietly(*ends)
        speeds = [outcome.busbw for outcome in (*slow, last) if outcome.ok]
        if self._short_of(max(speeds), reference):
            evidence = (
                f"The pair reached {listing(f'{speed:.3g}' for speed in speeds)} GB/s; another reached {reference:.3g}."
            )
            self._ledger.conclude("suspect", "link", ends, "slow-link", evidence)

    def _examine(self, node: str) -> Plan[None]:
        """A node is slow if it is so with two fast partners, while a fast pair stays fast before and after."""
        speeds: dict[str, float] = {}
        references: list[float] = []
        slow_ones: list[Outcome] = []
        nearby = outwards(self._partners, bisect(self._partners, self._place[node]))
        for place, __ in zip(nearby, range(_PARTNERS_TRIED)):
            outcome = yield from self._quietly(self._peers[place], node)
            if not outcome.ok:
                continue
            if outcome.busbw >= self.threshold:
                self._fast.add(node)
                for slow in slow_ones:
                    yield from self._slow_link(slow)
                return
            slow_ones.append(outcome)
            speeds[self._peers[place]] = outcome.busbw
            references.append((yield from self._reference(node)))
            if len(speeds) > 1 and self._short_of(max(speeds.values()), min(references[-2:])):
                reached = " and ".join(f"{speed:.3g} GB/s with {partner}" for partner, speed in speeds.items())
                self._slow[node] = (
                    min(speeds),
                    f"{node} reached {reached}. Pairs without it reach {min(references[-2:]):.3g}.",
                )
                return
        self._undecided(node, speeds, references)

    def _undecided(self, node: str, speeds: dict[str, float], references: list[float]) -> None:
        reached = listing(f"{speed:.3g} GB/s with {partner}" for partner, speed in speeds.items()) or "nothing"
        if len(speeds) > 1 and not self._short_of(max(speeds.values()), max(references)):
            self._ledger.speed_judged.discard(node)
            self._ledger.proven.get(node, set()).discard(NETWORK_SPEED)
            self._ledger.hint(
                "node", [node], "speed-unsteady", f"It reached {reached}, but other pairs slowed down too."
            )
        else:
            evidence = (
                f"It reached {reached}, where the best pair reached {self._best:.3g}. That could not be confirmed."
            )
            self._ledger.conclude("suspect", "node", [node], "slow-node", evidence)
