"""Judging a node's RDMA ports one by one: which are down, and which counted errors during the probe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...._base.cause import PORT_COUNTERS
from ...._base.text import listing
from ...contracts import RdmaPort
from .. import nics
from ..assessment import Assessment
from ..hardware import active_ports, fabric_ports
from ..nics import BadNics
from ..symptoms import Explanation

# Any rise in these means that the link dropped or lost data. The others also rise on links that work.
_FATAL = ("link_downed", "excessive_buffer_overrun_errors", "local_link_integrity_errors")


def compare(assessment: Assessment) -> None:
    """A port that one like node has up should be up on all, if without it there are fewer ports than GPUs.

    This needs no majority, so a dead rail switch and one node of two are found too.
    """
    found = []
    for peers in assessment.peer_groups(assessment.inspected):
        up = [port for node in peers for port in active_ports(assessment.facts[node])]
        kinds = Counter((port["gbit"], port["link_layer"]) for port in up).most_common(1)
        names = {port["name"] for port in up if (port["gbit"], port["link_layer"]) == kinds[0][0]}
        for node in peers:
            own = [port for port in fabric_ports(assessment.facts[node]) if port["name"] in names]
            down = [port["name"] for port in own if not port["active"]]
            if down and len(own) - len(down) < len(assessment.facts[node]["gpus"]) and node not in assessment.states:
                evidence = f"Its port {listing(down)} is down, and is up on like nodes."
                found.append(BadNics(node, tuple(down), 0, "suspect", Explanation("rdma-ports-degraded", evidence)))
    conclude(assessment, found)


def note(assessment: Assessment, node: str, ports: Sequence[RdmaPort]) -> BadNics | None:
    """Take in a later reading of a node's ports, and return those that call themselves faulty."""
    now, fatal, lesser = {port["name"]: port for port in ports}, {}, {}
    before = [port for port in active_ports(assessment.facts[node]) if port["name"] in now]
    for port in before:
        later = now[port["name"]]
        rises = {name: later["counters"].get(name, 0) - value for name, value in port["counters"].items()}
        words = listing(f"{name} rose by {rise:g}" for name, rise in rises.items() if rise > 0)
        if not later["active"] or any(rises.get(name, 0) > 0 for name in _FATAL):
            fatal[port["name"]] = words or "it went down"
        elif words:
            lesser[port["name"]] = words
    if before:
        assessment.prove(PORT_COUNTERS, [node])
    if fatal:
        return BadNics(node, tuple(fatal), 0, "faulty", Explanation("rdma-port-errors", _during_the_probe(fatal)))
    if lesser:
        assessment.hint("nic", [node], "rdma-port-errors", _during_the_probe(lesser))
    return None


def _during_the_probe(found: dict[str, str]) -> str:
    return "During the probe, " + "; ".join(f"on port {name} {words}" for name, words in found.items()) + "."


def conclude(assessment: Assessment, found: Sequence[BadNics]) -> None:
    waived = assessment.policy.waived
    for item in found:
        if item.explanation.cause in waived:
            assessment.hint("nic", [item.node], item.explanation.cause, item.explanation.evidence)
    assessment.blame(nics.blames_for(assessment, [item for item in found if item.explanation.cause not in waived]))
