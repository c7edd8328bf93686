"""The two functions of a record: which round it still lacks, and what it shows. They do no I/O.

Both go through the same stages. A stage reads the record. It first yields the rounds that it lacks, and only after that
adds to the assessment, so a stage that is abandoned at its first round has changed nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from . import leftovers
from .assessment import Assessment
from .network import stage as network
from .node import cards, gpu_checks, inspection, intra_node
from .policy import Policy
from .record import Record
from .trials import Rounds, Trial

Stage = Callable[[Assessment], Rounds]
# Everything that loads the nodes, and then what their cards say of it. A burn-in repeats these.
UNDER_LOAD: tuple[Stage, ...] = (gpu_checks.judge, intra_node.judge, network.judge, cards.judge_after_load)
_PROBE = (inspection.judge, *UNDER_LOAD)
# Far more than any simulated cluster has needed. It keeps a fault that we have not foreseen from holding GPUs for ever.
_MOST_ROUNDS, _MOST_ROUNDS_FOR_A_NODE = 1000, 20


class Judge:
    """Both answers depend on the record and the policy alone.

    A stage that lacks nothing is not affected by later rounds. So a judge that follows a growing record runs each such
    stage once, and gives the same answers as a new judge would.
    """

    def __init__(self, assessment: Assessment, stages: Sequence[Stage] = _PROBE) -> None:
        self._assessment, self._stages = assessment, list(stages)
        self.record = assessment.record

    def next_round(self) -> list[Trial]:
        """The trials to run and add to the record. There are none once it is complete."""
        if len(self.record.rounds) >= _MOST_ROUNDS + _MOST_ROUNDS_FOR_A_NODE * len(self.record.targets):
            return []
        while self._stages:
            if trials := next(self._stages[0](self._assessment), None):
                return trials
            del self._stages[0]
        return []

    def explain(self) -> Assessment:
        """The only source of findings, states and what was proven. It is a judge's last word."""
        assessment = self._assessment
        for stage in self._stages:
            # A stage goes on past the rounds that it lacks, and names the nodes that those leave undecided.
            for __ in stage(assessment):
                pass
        leftovers.name_wrong_results(assessment)
        leftovers.hint_at_failures(assessment)
        # Only the last round makes a node healthy.
        passed = set(assessment.final.trial.nodes) if assessment.final else set()
        for node in assessment.with_agents(assessment.open_nodes()):
            if node in passed:
                assessment.states[node] = "healthy"
        return assessment


def judge_of(record: Record, policy: Policy) -> Judge:
    return Judge(Assessment(record, policy))
