"""From the searches' doubts to findings: whose fault each is, how sure that is, and the evidence in words."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from ...._base.data import grouped
from ...._base.findings import Scope
from ...._base.text import listing, plural
from .. import nics
from ..assessment import Assessment, Blame, State, scope_for
from ..leftovers import WRONG_RESULT
from ..nics import BadNics, rails_in_words, switch_in_words
from ..record import Sample
from ..recurrence import Standing
from ..symptoms import Explanation, explain_failures, in_words
from . import hidden_groups
from .bad_rails import BadRails
from .doubts import Doubt, Shape
from .layer import Layer
from .thresholds import best_speed

# No NIC takes part over NVLink, and a domain is not the cluster.
_SCOPES_IN_A_DOMAIN: dict[Scope, Scope] = {"nic": "gpu", "cluster": "switch"}


def blames_for(assessment: Assessment, layers: Sequence[Layer]) -> Iterator[Blame]:
    bad_nics: list[BadNics] = []
    for layer in (layer for layer in layers if layer.rail is None):
        found = list(_of_whole_nodes(assessment, layer))
        blames = [item for item in found if isinstance(item, Blame)]
        own_nics = [item for item in found if isinstance(item, BadNics)]
        if layer.domain:
            yield from (
                _over_nvlink(blame, layer.domain) for blame in (*blames, *nics.blames_for(assessment, own_nics))
            )
        else:
            yield from blames
            bad_nics += own_nics
    for item in _of_rails(assessment, [layer for layer in layers if layer.rail is not None]):
        if isinstance(item, Blame):
            yield item
        else:
            bad_nics.append(item)
    yield from nics.blames_for(assessment, bad_nics)


def _findings_of(assessment: Assessment, layer: Layer) -> list[Doubt]:
    waived = layer.waived_majority(assessment.policy)
    return [doubt for doubt in layer.search.doubts if layer.is_finding(doubt) and doubt.members is not waived]


def _of_whole_nodes(assessment: Assessment, layer: Layer) -> Iterator[Blame | BadNics]:
    yield from (_comeback(doubt, "") for doubt in layer.search.comebacks)
    doubts = _findings_of(assessment, layer)
    if not doubts:
        return
    rails, lone = BadRails(assessment, layer), hidden_groups.LoneMembers(assessment, layer)
    for doubt in doubts:
        bad = rails.of(doubt) if doubt.shape in (Shape.MEMBER, Shape.ALL) else ()
        explanation = explain(assessment, layer, doubt)
        if bad:
            explanation = _with(explanation, f"Only {rails_in_words(bad)} shows it.")
        if doubt.shape is Shape.MEMBER and bad:
            speed = statistics.median(rails.speeds(doubt)[rail] for rail in bad)
            yield _bad_nics(doubt, bad, speed, explanation)
        elif doubt.shape is Shape.MEMBER:
            yield _bad_node(
                doubt, explanation, lone.may_be_in_a_group(doubt) or rails.works_with_another_accused(doubt)
            )
        elif bad and len(doubt.members) > 2 and explanation.cause != WRONG_RESULT:
            yield Blame("suspect", "switch", doubt.members, Explanation("rail-switch", explanation.evidence))
        else:
            yield Blame("suspect", _scope(doubt), doubt.members, explanation)


def _of_rails(assessment: Assessment, layers: Sequence[Layer]) -> Iterator[Blame | BadNics]:
    """What the same nodes show on several rails is one finding."""
    comebacks = [(layer, doubt) for layer in layers for doubt in layer.search.comebacks]
    for same in grouped(comebacks, lambda item: tuple(item[1].members)):
        yield _comeback(same[0][1], f" That was on {rails_in_words(_rails_of(same))}.")
    found = [(layer, doubt) for layer in layers for doubt in _findings_of(assessment, layer)]
    for same in grouped(found, lambda item: (item[1].shape, tuple(item[1].members))):
        (layer, doubt), rails = min(same, key=lambda item: item[1].standing is not Standing.CONFIRMED), _rails_of(same)
        every_rail = len(rails) == assessment.rank_count(doubt.members[0])
        explanation = explain(assessment, layer, doubt)
        explanation = _with(
            explanation, "Every rail shows it." if every_rail else f"Only {rails_in_words(rails)} shows it."
        )
        if doubt.shape is not Shape.MEMBER:
            scope = "switch" if _scope(doubt) == "cluster" and not every_rail else _scope(doubt)
            yield Blame("suspect", scope, doubt.members, explanation)
        elif every_rail:
            yield _bad_node(doubt, explanation, hidden_groups.LoneMembers(assessment, layer).may_be_in_a_group(doubt))
        else:
            yield _bad_nics(doubt, rails, best_speed(doubt.confirming), explanation)


def _rails_of(found: Sequence[tuple[Layer, Doubt]]) -> tuple[int, ...]:
    return tuple(layer.rail for layer, __ in found if layer.rail is not None)


def _with(explanation: Explanation, sentence: str) -> Explanation:
    return explanation._replace(evidence=f"{explanation.evidence} {sentence}")


def _scope(doubt: Doubt) -> Scope:
    return (
        "switch" if doubt.shape is Shape.GROUP else "cluster" if doubt.shape is Shape.MOST else scope_for(doubt.members)
    )


def _state(doubt: Doubt) -> State:
    return "faulty" if doubt.standing is Standing.CONFIRMED else "suspect"


def _bad_node(doubt: Doubt, explanation: Explanation, may_be_in_a_group: bool) -> Blame:
    if may_be_in_a_group and doubt.standing is Standing.CONFIRMED:
        doubt_in_words = "It may share a bad switch with other nodes, since not all of them could be tried together."
        return Blame("suspect", "node", doubt.members, _with(explanation, doubt_in_words))
    return Blame(_state(doubt), "node", doubt.members, explanation)


def _bad_nics(doubt: Doubt, rails: tuple[int, ...], speed: float, explanation: Explanation) -> BadNics:
    cause = explanation.cause if doubt.is_failure else "slow-nic"
    return BadNics(doubt.members[0], rails, speed, _state(doubt), explanation._replace(cause=cause))


def _over_nvlink(blame: Blame, domain: str) -> Blame:
    cause = WRONG_RESULT if blame.explanation.cause == WRONG_RESULT else "nvlink-domain"
    explanation = Explanation(cause, f"Over NVLink, in the domain {domain}: {blame.explanation.evidence}")
    return blame._replace(scope=_SCOPES_IN_A_DOMAIN.get(blame.scope, blame.scope), explanation=explanation)


def _comeback(doubt: Doubt, where: str) -> Blame:
    outcomes, times = [sample.outcome for sample in doubt.samples], len(doubt.samples)
    if any(outcome.is_wrong for outcome in outcomes):
        cause = WRONG_RESULT
    elif doubt.is_failure:
        cause = "link-unsteady" if doubt.shape is Shape.LINK else "intermittent-failure"
    else:
        cause = "intermittent-slowness"
    what = in_words(outcomes) or f"{speeds_in_words(doubt.samples)}."
    evidence = f"{what} This happened {times} times, with good trials in between.{where}"
    return Blame("suspect", scope_for(doubt.members), doubt.members, Explanation(cause, evidence))


def speeds_in_words(samples: Sequence[Sample]) -> str:
    return listing(
        (f"{' and '.join(sample.outcome.trial.nodes)} reached {sample.speed:.3g} GB/s" for sample in samples), 3
    )


def explain(assessment: Assessment, layer: Layer, doubt: Doubt) -> Explanation:
    explanation = _failure(layer, doubt) if doubt.is_failure else _slowness(layer, doubt)
    if doubt.shape is Shape.GROUP:
        main, groups = layer.graph.groups[0], {layer.graph.group_of[node] for node in doubt.members}
        others = plural(len(main), "other")
        start = f"These {len(doubt.members)} nodes work among themselves, as do {others}, but not across."
        if len(groups) > 1:
            start = f"The nodes fall into {len(groups) + 1} groups that work only among themselves."
        start += switch_in_words(assessment, doubt.members, main)
        explanation = explanation._replace(evidence=f"{start} {explanation.evidence}")
    if doubt.standing is Standing.UNCONFIRMED:
        return _with(explanation, "That could not be confirmed, since trials without them failed too.")
    return explanation


def _failure(layer: Layer, doubt: Doubt) -> Explanation:
    outcomes = [sample.outcome for sample in doubt.samples if not sample.speed]
    if doubt.shape is Shape.MEMBER:
        explanation = explain_failures(outcomes, "node-unreachable")
        partners = dict.fromkeys(sample.other(doubt.members[0]) for sample in doubt.confirming)
        return (
            _with(explanation, f"{listing(partners)} passed with others before and after.") if partners else explanation
        )
    if doubt.shape is Shape.GROUP:
        explanation = explain_failures(outcomes)
        # A log knows only its own end, and would blame the node's NIC.
        is_certain = explanation.cause in ("mtu-black-hole", WRONG_RESULT)
        return explanation if is_certain else Explanation("uplink-down", explanation.evidence)
    if len(doubt.members) == 2:
        explanation = explain_failures(outcomes, "link-down" if doubt.confirming else "pair-unreachable")
        return _with(explanation, f"That happened {len(outcomes)} times in a row.")
    cause, evidence, fix = explain_failures(outcomes, "fabric-down")
    start = (
        "Most nodes passed with no partner." if doubt.shape is Shape.MOST else f"None of {len(outcomes)} tries passed."
    )
    return Explanation(cause, f"{start} {evidence}", fix)


def _slowness(layer: Layer, doubt: Doubt) -> Explanation:
    controls = f"Other pairs reached {doubt.control_speed:.3g} or more, in between."
    if doubt.confirming and doubt.shape is Shape.MEMBER:
        node = doubt.members[0]
        reached = listing(f"{sample.speed:.3g} GB/s with {sample.other(node)}" for sample in doubt.confirming)
        lesser = " Its lesser hardware does not explain that." if layer.is_degraded else ""
        return Explanation("slow-node", f"{node} reached {reached}. {controls}{lesser}")
    if doubt.confirming:
        causes = {Shape.GROUP: "uplink-slow", Shape.LINK: "slow-link", Shape.MOST: layer.majority_cause}
        fast = listing(layer.graph.groups[0], 4)
        start = f"Most like nodes are slow beside {fast}. " if doubt.shape is Shape.MOST else ""
        return Explanation(causes[doubt.shape], f"{start}{speeds_in_words(doubt.confirming)}. {controls}")
    best = best_speed(doubt.samples)
    start = f"The best pair reached {best:.3g} GB/s, and no more alone."
    if best < layer.users_floor:
        return Explanation("below-floor", f"{start} The floor is {layer.users_floor:.3g}.")
    return Explanation("slow-rail", f"{start} Its port and PCIe link should give at least {layer.port_floor:.3g}.")
