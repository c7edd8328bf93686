"""The lanes among like nodes, and how fast each must be.

A lane is one GPU of a pair of nodes, with its NICs. With gloo it is the whole pair.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from ..._base.cause import RAILS
from ..method import METHODS
from .hardware import active_ports, rail_rate
from .ledger import Ledger
from .rails import rail_trial
from .trials import Outcome, Plan, Trial, attempt

# A healthy rail gives 80 to 95% of its rate, and one at half speed under 50%.
_RATE_SHARE = 0.6
# GPUs that share a NIC divide it unevenly.
_SHARED_NIC_SHARE = 0.4


class Lanes:
    def __init__(self, ledger: Ledger, peers: list[str]) -> None:
        self.ledger, self.peers, self.half = ledger, peers, len(peers) // 2
        self._on_gpus = ledger.policy.backend == "nccl"
        self.rails = ledger.part(peers[0]).gpus if self._on_gpus else (0,)
        self.share = 1 - METHODS[ledger.policy.backend].margin
        # For each rail, what a lane reaches alone, and the least that it may.
        self.usual: dict[int, float] = {}
        self.least: dict[int, float] = {}
        self.rate_floor = 0.0

    def _lane(self, one: str, other: str, rail: int, purpose: str) -> Trial:
        if self._on_gpus:
            return rail_trial(self.ledger, one, other, rail, purpose)
        return self.ledger.trial("speed", (one, other), purpose)

    def measure(self, pairs: Sequence[tuple[str, ...]], purpose: str) -> Plan[list[Outcome]]:
        outcomes = yield [self._lane(one, other, rail, purpose) for one, other in pairs for rail in self.rails]
        if len(self.rails) == 1:
            self.ledger.pairs += outcomes
        return outcomes

    def is_fast(self, outcome: Outcome) -> bool:
        return outcome.speed >= self.least[rail_of(outcome)]

    def earlier(self) -> list[float]:
        return [item.busbw for item in self.ledger.passed_among(self.peers) if item.trial.purpose == "pairs"]

    def set_bars(self, by_pair: list[list[Outcome]]) -> Plan[list[Outcome]]:
        """The best pair runs again, alone. A node left over takes the place of one end, and its lanes are returned."""
        ledger, alone = self.ledger, []
        left_over = self.peers[2 * self.half :]
        self.usual = dict.fromkeys(self.rails, 0.0)
        if not self._on_gpus:
            # gloo is faster alone only because it has the CPUs to itself, so it is held to the earlier full rounds.
            self.usual[0] = statistics.median(self.earlier() or [0])
        elif by_pair:
            best = max(by_pair, key=lambda own: min(lane.busbw for lane in own))
            if self.half > 1 or left_over:
                alone = yield from self.measure([(*left_over, *best[0].trial.nodes)[:2]], "one pair alone")
            for lane in (*best, *alone):
                self.usual[rail_of(lane)] = max(self.usual[rail_of(lane)], lane.speed)
            transports = best[0].transports()
            # Through sockets or host memory the port's rate is out of reach, and that has a finding of its own.
            if transports.gpudirect and "sockets" not in transports.names():
                self.rate_floor = _RATE_SHARE * min(rail_rate(ledger.facts[node]) for node in self.peers)
        if self.rate_floor:
            ledger.speed_judged.update(self.peers)
        least = {rail: self.share * usual for rail, usual in self.usual.items()}
        if len(self.rails) > max(1, len(active_ports(ledger.facts[self.peers[0]]))):
            least = dict.fromkeys(least, _SHARED_NIC_SHARE * statistics.fmean(self.usual.values()))
        # A lane that failed has no speed, and is never fast enough.
        self.least = {rail: max(value, self.rate_floor, 1e-9) for rail, value in least.items()}
        return alone if left_over else []

    def record(self, lane: Outcome) -> None:
        """A node's figure is its best, since a lane is as slow as its slower end."""
        for node in lane.trial.nodes if self._on_gpus else ():
            own = self.ledger.rails.setdefault(node, {})
            own[rail_of(lane)] = max(own.get(rail_of(lane), 0), lane.speed)
            if self.rate_floor:
                self.ledger.floors.setdefault((node, rail_of(lane)), {})[RAILS] = self.rate_floor

    def alone(self, one: str, other: str, rail: int) -> Plan[Outcome]:
        outcome = yield from attempt(self._lane(one, other, rail, "measuring again, alone"))
        if len(self.rails) == 1:
            self.ledger.pairs.append(outcome)
        self.record(outcome)
        return outcome


def total(lanes: list[Outcome]) -> float:
    return sum(lane.speed for lane in lanes)


def rail_of(lane: Outcome) -> int:
    return lane.trial.parts[0].gpus[0]
