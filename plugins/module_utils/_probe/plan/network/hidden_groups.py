"""Whether an accused node may be healthy after all, and behind a bad switch with others that it was not tried with."""

from __future__ import annotations

from functools import cached_property

from ..assessment import Assessment
from .doubts import Doubt, Shape
from .layer import Layer
from .new_partners import TRIES
from .thresholds import best_speed

# Nodes behind one bad uplink are equally slow across it, within this factor.
_ALIKE = 1.5


class LoneMembers:
    def __init__(self, assessment: Assessment, layer: Layer) -> None:
        self._assessment, self._graph = assessment, layer.graph
        self._doubts = [doubt for doubt in layer.search.doubts if doubt.shape is Shape.MEMBER]

    @cached_property
    def _unplaced(self) -> dict[str, Doubt]:
        """A node that is bad even with a good one on its own leaf is not behind an uplink. These are the others."""
        return {doubt.members[0]: doubt for doubt in self._doubts if not self._is_bad_on_its_leaf(doubt)}

    def _is_bad_on_its_leaf(self, doubt: Doubt) -> bool:
        node = doubt.members[0]
        leaf = self._assessment.switches(node)
        partners = {sample.other(node) for sample in doubt.confirming}
        return bool(leaf) and any(self._assessment.switches(partner) == leaf for partner in partners)

    def may_be_in_a_group(self, doubt: Doubt) -> bool:
        node, graph = doubt.members[0], self._graph
        if node not in self._unplaced:
            return False
        tried = graph.partners_tried(node)
        if any(len(tried[group]) < TRIES for group in range(len(graph.groups))):
            return True
        with_groups = best_speed(doubt.samples)
        with_accused = [sample for sample in graph.streak(node) if sample.other(node) in tried[None]]
        if best_speed(with_accused) > _ALIKE * with_groups:
            return True
        untried = (other for name, other in self._unplaced.items() if name != node and name not in tried[None])
        return any(_same_symptom(doubt, other) for other in untried)


def _same_symptom(one: Doubt, other: Doubt) -> bool:
    slower, faster = sorted((best_speed(one.samples), best_speed(other.samples)))
    return faster <= _ALIKE * slower
