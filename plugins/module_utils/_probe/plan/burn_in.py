"""A burn-in: the probe's rounds again and again, on the nodes that have passed all so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..._base.cause import BURN_IN
from . import cards, rounds
from .ledger import Ledger
from .timeline import Timeline
from .trials import Plan, together

# Long enough to reach the working temperature, and well inside the time after which an agent ends a rank.
_LONGEST_BURN = 60
_MOST_HINTS = 200


class BurnIn:
    def __init__(self, ledgers: Sequence[Ledger], duration: float) -> None:
        self._ledgers, self._burn_seconds = ledgers, min(_LONGEST_BURN, duration / 4)
        self._cold = {
            node: figures["burn_tflops"]
            for ledger in ledgers
            for node, figures in ledger.figures.items()
            if "burn_tflops" in figures
        }
        self.cycles = 0
        self.timeline = Timeline()
        self.timeline.add(0, ledgers)

    def nodes(self) -> list[str]:
        return [node for ledger in self._ledgers for node in _healthy(ledger)]

    def drop(self, node: str) -> None:
        """Its agent is gone, so it has not lasted the burn-in."""
        for ledger in self._ledgers:
            if ledger.states.get(node) == "healthy":
                del ledger.states[node]

    def cycle(self, seconds_so_far: Callable[[], float]) -> Plan[None]:
        """Each cycle has a ledger of its own, of which little is kept, so memory does not grow."""
        cycles = [self._fresh(ledger) for ledger in self._ledgers]
        try:
            yield from together(map(_run, cycles))
        finally:
            # What a cycle has found stands, even if the cycle is cut short.
            for ledger, cycle in zip(self._ledgers, cycles):
                _keep_findings(ledger, cycle)
        self.cycles += 1
        self.timeline.add(seconds_so_far(), cycles)
        for ledger in self._ledgers:
            ledger.prove(BURN_IN, _healthy(ledger))

    def _fresh(self, ledger: Ledger) -> Ledger:
        nodes = _healthy(ledger)
        policy = replace(
            ledger.policy, burn_seconds=max(self._burn_seconds, ledger.policy.burn_seconds), all_pairs=False
        )
        cycle = ledger.afresh(nodes, policy)
        cycle.cold = self._cold
        return cycle


def _healthy(ledger: Ledger) -> list[str]:
    return [node for node in ledger.targets if ledger.states.get(node) == "healthy"]


def _run(cycle: Ledger) -> Plan[None]:
    yield from cards.read_again(cycle)
    yield from rounds.exercise(cycle)


def _keep_findings(ledger: Ledger, cycle: Ledger) -> None:
    ledger.findings += cycle.findings
    ledger.states.update(cycle.states)
    ledger.gpu_causes.update(cycle.gpu_causes)
    for node, figures in cycle.figures.items():
        ledger.figures[node].update({name: values for name, values in figures.items() if set(values) != {None}})
    known = {(hint.cause, hint.nodes) for hint in ledger.hints}
    new = [hint for hint in cycle.hints if (hint.cause, hint.nodes) not in known]
    ledger.hints += new[: max(0, _MOST_HINTS - len(ledger.hints))]
