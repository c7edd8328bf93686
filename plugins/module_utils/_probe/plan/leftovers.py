"""The failed trials that no stage has traced to a fault. None is ever dropped."""

from __future__ import annotations

from ..._base.data import grouped
from ..._base.text import listing
from .assessment import Assessment, scope_for
from .symptoms import in_words

WRONG_RESULT = "data-corruption"


def name_wrong_results(assessment: Assessment) -> None:
    """A wrong result is always a finding, whatever happened later or is waived."""
    named = {node for finding in assessment.findings if finding.cause == WRONG_RESULT for node in finding.nodes}
    wrong = [outcome for outcome in assessment.record.failures if outcome.is_wrong]
    # A small trial narrows a fault down further, and may explain a larger one.
    for outcome in sorted(wrong, key=lambda outcome: len(outcome.trial.parts)):
        nodes = outcome.trial.nodes
        if named.isdisjoint(nodes):
            evidence = f"{in_words([outcome])} No later trial traced this to one GPU or node."
            assessment.conclude("suspect", scope_for(nodes), nodes, WRONG_RESULT, evidence)
            named.update(nodes)


def hint_at_failures(assessment: Assessment) -> None:
    """Any other failure is a hint, unless a node that took part already has a finding or was not decided."""
    accounted_for = assessment.targets.keys() - set(assessment.open_nodes())
    failed = [
        outcome
        for outcome in assessment.record.failures
        if outcome.trial.kind != "cards" and accounted_for.isdisjoint(outcome.trial.nodes)
    ]
    # A failure of many nodes together gets a hint of its own, or it would hide which pairs failed.
    for outcomes in grouped(failed, lambda outcome: len(outcome.trial.parts) > 2):
        nodes = {node for outcome in outcomes for node in outcome.trial.nodes}
        evidence = f"{in_words(outcomes)} Later trials did not confirm a fault."
        if lost := sorted(nodes & assessment.record.lost):
            evidence = f"{in_words(outcomes)} That may not have been followed up, since {listing(lost)} dropped out."
        assessment.hint(scope_for(nodes), nodes, "transient-failure", evidence)
