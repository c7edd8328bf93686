"""NVLink between the nodes of one domain. The other rounds switch it off, so that they test the NICs."""

from __future__ import annotations

from collections.abc import Sequence

from ...._base.data import grouped
from ...._base.text import listing
from ...._logs.transports import NETWORKS
from ..assessment import Assessment
from ..record import among
from .layer import Layer
from .node_pairs import NodePairs


def may_use_nvlink(assessment: Assessment, nodes: Sequence[str]) -> bool:
    """NCCL fails on a node of a domain that has no IMEX channel."""
    return all(assessment.facts[node]["imex_channel"] or not assessment.domain(node) for node in nodes)


class Domains:
    def __init__(self, assessment: Assessment, nodes: Sequence[str]) -> None:
        self._assessment = assessment
        members = filter(assessment.domain, nodes) if assessment.policy.backend == "nccl" else ()
        domains = [nodes for nodes in grouped(members, assessment.domain) if len(nodes) > 1]
        self._without_channel = [node for nodes in domains if not may_use_nvlink(assessment, nodes) for node in nodes]
        usable = [nodes for nodes in domains if may_use_nvlink(assessment, nodes)]
        self._pairs = [
            NodePairs(assessment, nodes, samples, domain=assessment.domain(nodes[0]))
            for nodes, samples in zip(usable, among(assessment.record.samples(nvlink=True), usable))
        ]

    def connectivity(self) -> list[list[Layer]]:
        return [[pairs.connectivity] for pairs in self._pairs]

    def speed(self) -> list[list[Layer]]:
        return [pairs.speed for pairs in self._pairs if not _used_the_network(pairs)]

    def say_what_was_not_tested(self) -> None:
        if self._without_channel:
            self._assessment.notes.append(
                f"NVLink between {listing(self._without_channel)} was not tested: the probe has no IMEX channel there."
            )
        for layer in (pairs.connectivity for pairs in self._pairs if _used_the_network(pairs)):
            evidence = f"NCCL used the network inside the NVLink domain {layer.domain}."
            self._assessment.hint("node", layer.graph.members, "gpu-links-unused", evidence)


def _used_the_network(pairs: NodePairs) -> bool:
    """The domain's label may be wrong, and then its pairs are not alike."""
    return any(
        sample.speed and sample.outcome.transports_used & NETWORKS for sample in pairs.connectivity.graph.samples
    )
