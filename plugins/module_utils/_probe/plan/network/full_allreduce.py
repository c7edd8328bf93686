"""The last round: a size sweep and a DDP step on all nodes that passed, and the search for the link that breaks it."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Mapping, Sequence

from ...._base.cause import FLOOR, NETWORK, NETWORK_SPEED
from ...._base.data import grouped
from ...method import GIB, METHODS
from .. import recurrence
from ..assessment import Assessment
from ..outcomes import Outcome
from ..record import among
from ..symptoms import explain_failures, in_words
from ..trials import Purpose, Rounds, Trial
from .nvlink import may_use_nvlink
from .pairings import round_robin

_BLOCKS = 8
# Each search for a link costs a few step timeouts. This many bad links are one fault of the fabric.
_MOST_SEARCHES = 4
# A pair's tree halves what crosses the wire, and a large ring loses up to half again to latency and routing.
_PREDICTED_SHARE = 0.25


def peak(outcome: Outcome) -> float:
    """Zero for a lone rank, whose all-reduce moves nothing."""
    return max((row["busbw"] for row in outcome.sweeps.get("all_reduce", [])), default=0)


class LastRound:
    def __init__(self, assessment: Assessment) -> None:
        self._assessment, self._tries = assessment, assessment.record.all_nodes
        self._predictions = {outcome.round: self._prediction(outcome) for outcome in self._tries}
        # The tries that went badly, in runs with the same nodes.
        self._bad_runs = grouped(filter(self._is_bad, self._tries), lambda outcome: frozenset(outcome.trial.nodes))

    @property
    def pairs_stale_before(self) -> int:
        """Where this round goes badly, something may have broken since the pairs ran. They are then measured again."""
        return self._bad_runs[-1][0].round if self._bad_runs else 0

    def _is_bad(self, outcome: Outcome) -> bool:
        return not outcome.ok or peak(outcome) < self._least(outcome)

    def _least(self, outcome: Outcome) -> float:
        return max(self._floor(outcome), _PREDICTED_SHARE * self._predictions[outcome.round])

    def _earlier_peak(self, outcome: Outcome) -> float:
        baseline = self._assessment.policy.baseline
        return baseline.peaks.get(frozenset(outcome.trial.nodes), 0) if baseline else 0

    def _floor(self, outcome: Outcome) -> float:
        policy = self._assessment.policy
        floor = max(policy.min_busbw or 0, (1 - METHODS[policy.backend].margin) * self._earlier_peak(outcome))
        return floor if len(outcome.trial.places) > 1 else 0

    def _prediction(self, outcome: Outcome) -> float:
        """What a ring should reach: no more than a typical pair did with the fabric full. 0 is no prediction.

        Small messages are bound by latency, and gloo and sockets by the CPUs, so none of these follows from the pairs.
        """
        assessment, rows, nodes = self._assessment, outcome.sweeps.get("all_reduce", []), outcome.trial.nodes
        if assessment.policy.backend != "nccl" or not rows or rows[-1]["bytes"] < GIB:
            return 0
        if "sockets" in outcome.transports_used:
            return 0
        first_try, rails = self._tries[0].round, assessment.rails(*nodes)
        speeds = []
        for rail in (None, *rails[:1]):
            (samples,) = among(assessment.record.samples(rail=rail), [nodes])
            timed = [sample for sample in samples if sample.speed and sample.round < first_try]
            for kinds in grouped(timed, lambda sample: frozenset(map(assessment.speed_class.get, sample.pair))):
                full = [sample for sample in kinds if sample.purpose in (Purpose.SURVEY, Purpose.HALVES)]
                # One slow pair must not lower the prediction, so only rounds of several count.
                rounds = [own for own in grouped(full, lambda sample: sample.round) if len(own) > 1]
                typical = [statistics.median_high([sample.speed for sample in own]) for own in rounds]
                speed = min(typical, default=max(sample.speed for sample in kinds))
                speeds.append(speed if rail is None else speed * len(rails))
        return min(speeds, default=0)

    def _passed(self, nodes: Sequence[str]) -> bool:
        return (
            bool(self._tries) and not self._is_bad(self._tries[-1]) and set(nodes) <= set(self._tries[-1].trial.nodes)
        )

    def _bad_run(self, nodes: Sequence[str]) -> list[Outcome]:
        """The last tries, if they went badly and none of their nodes has been accused since."""
        if not self._bad_runs or self._bad_runs[-1][-1] is not self._tries[-1]:
            return []
        run = self._bad_runs[-1]
        has_agent = set(self._assessment.with_agents(run[0].trial.nodes))
        return run if set(nodes) == has_agent else []

    def _is_settled(self, run: Sequence[Outcome]) -> bool:
        return bool(run) and (len(self._bad_runs) > _MOST_SEARCHES or not recurrence.without_controls(len(run)).is_open)

    def rounds(self, nodes: Sequence[str]) -> Rounds:
        assessment, run = self._assessment, self._bad_run(nodes)
        if not nodes or self._passed(nodes) or self._is_settled(run):
            return
        if run and not run[0].ok:
            tried = {item.trial.nodes: item for item in assessment.record.narrowing if item.round > run[0].round}
            if trials := self._narrow(nodes, tried):
                yield trials
                return
        yield [assessment.trial("full", nodes, Purpose.ALL_NODES, may_use_nvlink(assessment, nodes))]

    def _narrow(self, failing: Sequence[str], tried: Mapping[tuple[str, ...], Outcome]) -> list[Trial]:
        """Cut the nodes into blocks, try every two blocks together, and go on inside those that fail.

        Blocks keep the nodes' order, so two that were neighbours in the failing ring are so again. A pair that fails
        is then a sample like any other, and the search among the nodes takes it up.
        """
        count = min(len(failing), _BLOCKS)
        blocks = [
            failing[len(failing) * index // count : len(failing) * (index + 1) // count] for index in range(count)
        ]
        for pairs in round_robin(blocks):
            sets = [(*one, *other) for one, other in pairs]
            if missing := [nodes for nodes in sets if nodes not in tried]:
                return [self._assessment.trial("reach", nodes, Purpose.NARROWING) for nodes in missing]
            if failed := [nodes for nodes in sets if not tried[nodes].ok]:
                return [trial for nodes in failed if len(nodes) > 2 for trial in self._narrow(nodes, tried)]
        return []

    def judge(self, nodes: Sequence[str], unsteady: Collection[str]) -> None:
        """The speed of the `unsteady` nodes does not count as judged, even by a floor."""
        assessment, run = self._assessment, self._bad_run(nodes)
        if self._is_settled(run):
            self._judge_bad_run(nodes, run)
        elif self._tries and not self._is_bad(self._tries[-1]):
            assessment.final = self._tries[-1]
            alike = (item for item in self._tries if item.trial.parts == self._tries[-1].trial.parts)
            if slow := [item for item in alike if item.ok and self._is_bad(item)]:
                evidence = (
                    f"All nodes together peaked at {peak(slow[0]):.3g} GB/s, and later at {peak(self._tries[-1]):.3g}."
                )
                assessment.hint("cluster", nodes, "speed-unsteady", evidence)
            assessment.lacks(Purpose.ALL_NODES, set(nodes) - set(self._tries[-1].trial.nodes))
        elif self._tries:
            last = self._tries[-1]
            seen = in_words([last]) or (
                f"All nodes together peaked at {peak(last):.3g} GB/s, and must reach {self._least(last):.3g}."
            )
            assessment.lacks(Purpose.ALL_NODES, last.trial.nodes, seen)
            assessment.lacks(Purpose.ALL_NODES, nodes)
        else:
            assessment.lacks(Purpose.ALL_NODES, nodes)
        if assessment.final:
            self._note_what_it_proves(assessment.final, unsteady)

    def _judge_bad_run(self, nodes: Sequence[str], run: Sequence[Outcome]) -> None:
        assessment, slow = self._assessment, [outcome for outcome in run if outcome.ok]
        if 2 * len(slow) <= len(run):
            cause, evidence, fix = explain_failures([outcome for outcome in run if not outcome.ok], "fabric-down")
            evidence = f"Smaller trials pass, but all nodes together do not. {evidence}"
            assessment.conclude("suspect", "cluster", nodes, cause, evidence, fix)
            return
        best = max(slow, key=peak)
        assessment.final = best
        evidence = f"All nodes together peaked at no more than {peak(best):.3g} GB/s, in {len(slow)} tries."
        if peak(best) < self._floor(best):
            assessment.conclude(
                "suspect", "cluster", nodes, "below-floor", f"{evidence} The floor is {self._floor(best):.3g}."
            )
        else:
            evidence += f" Their pairs predict {self._predictions[best.round]:.3g}."
            assessment.conclude_unless_waived("suspect", "cluster", nodes, "slow-together", evidence)

    def _note_what_it_proves(self, outcome: Outcome, unsteady: Collection[str]) -> None:
        assessment, nodes = self._assessment, outcome.trial.nodes
        steady = [node for node in nodes if node not in unsteady]
        if len(nodes) > 1:
            assessment.prove(NETWORK, nodes)
        if self._floor(outcome):
            assessment.speed_judged.update(steady)
            assessment.prove(FLOOR, steady)
            assessment.prove(NETWORK_SPEED, steady if len(nodes) > 1 else [])
            assessment.compared_with_baseline.update(nodes if self._earlier_peak(outcome) else [])
