"""A search among nodes, with the part of the network on which they meet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..assessment import Assessment
from ..policy import Policy
from ..recurrence import Standing
from ..trials import Part, Purpose, Rounds, Trial
from .doubts import Doubt, Shape
from .graph import Pair, PairGraph
from .search import Search, next_round


class Layer(NamedTuple):
    search: Search
    # Where the nodes meet with one GPU each, or over the NVLink of a domain.
    rail: int | None = None
    domain: str = ""
    # The floors of its threshold: the user's or the baseline's, and that of the ports' rate.
    users_floor: float = 0
    port_floor: float = 0
    # Whether it judges nodes that lack GPUs or ports, by a threshold that is lowered for them.
    is_degraded: bool = False

    @property
    def graph(self) -> PairGraph:
        return self.search.graph

    @property
    def majority_cause(self) -> str:
        return "uneven-speed" if self.rail is None else "slow-rail"

    def is_finding(self, doubt: Doubt) -> bool:
        """Slowness must be confirmed. Nodes that never passed have a finding even if no control did."""
        return doubt.standing is Standing.CONFIRMED or (doubt.standing is Standing.UNCONFIRMED and doubt.is_failure)

    def accused(self, *except_for: Shape) -> set[str]:
        """The members that have a finding, or may still get one."""
        doubts = [doubt for doubt in self.search.doubts if self.is_finding(doubt) or doubt.standing.is_open]
        doubts = [doubt for doubt in doubts if doubt.shape not in except_for]
        return {member for doubt in (*doubts, *self.search.comebacks) for member in doubt.members}

    def waived_majority(self, policy: Policy) -> Sequence[str]:
        """The members, where most are slow and the user accepts that."""
        for doubt in self.search.doubts if self.majority_cause in policy.waived else []:
            if doubt.shape is Shape.MOST and doubt.standing is Standing.CONFIRMED and not doubt.is_failure:
                return doubt.members
        return []


def without_accused(nodes: Sequence[str], layers: Iterable[Layer], policy: Policy) -> list[str]:
    accused = {node for layer in layers for node in layer.accused().difference(layer.waived_majority(policy))}
    return [node for node in nodes if node not in accused]


def pair_trial(assessment: Assessment, pair: Pair, purpose: Purpose, rail: int | None, nvlink: bool = False) -> Trial:
    if rail is None:
        return assessment.trial("speed", pair, purpose, nvlink)
    return Trial("speed", (Part(pair[0], (rail,)), Part(pair[1], (rail,))), purpose, nvlink=nvlink, rail=rail)


def rounds_for(assessment: Assessment, *fabrics: Sequence[Layer]) -> Rounds:
    """The next round of these layers, if they need one. Only those of one fabric can crowd each other."""
    trials = []
    for layers in fabrics:
        layer_of = {layer.search: layer for layer in layers}
        for search, question in next_round(layer_of):
            layer = layer_of[search]
            trials.append(pair_trial(assessment, question.pair, question.purpose, layer.rail, bool(layer.domain)))
    if trials:
        yield trials
