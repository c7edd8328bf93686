"""Whether each node used the transport that it offers, by NCCL's own log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...._base.cause import TRANSPORT
from ...._base.findings import Finding
from ...._base.text import listing
from ...._logs.transports import NETWORKS
from .. import recurrence
from ..assessment import Assessment
from ..hardware import active_ports
from ..outcomes import GPUDIRECT, TOO_FAR, Outcome
from ..record import among
from ..symptoms import in_words

ByGpu = dict[int, tuple[str, ...]]


def _by_node(outcome: Outcome) -> dict[str, ByGpu]:
    transports = iter(outcome.transports)
    return {node: dict(zip(gpus, transports)) for node, gpus in outcome.trial.parts}


def _shortfall(by_gpu: ByGpu) -> tuple[str, str] | None:
    """The cause and the evidence."""
    crossed = {gpu: names for gpu, names in by_gpu.items() if not NETWORKS.isdisjoint(names)}
    if sockets := [str(gpu) for gpu, names in crossed.items() if "sockets" in names]:
        return "socket-fallback", f"The node offers RDMA, but NCCL used sockets for GPU {listing(sockets)}."
    if staged := [str(gpu) for gpu, names in crossed.items() if GPUDIRECT not in names]:
        return "no-gpudirect", f"RDMA for GPU {listing(staged)} went through host memory."
    return None


def judge(assessment: Assessment) -> None:
    # In an NVLink domain the last round may have used no NIC.
    final = assessment.final
    outcomes = [sample.outcome for sample in assessment.record.samples() if sample.speed]
    outcomes += [final] if final and not any(map(assessment.domain, final.trial.nodes)) else []
    # For each node, its transports in each trial that it passed with all its GPUs.
    history: dict[str, list[ByGpu]] = defaultdict(list)
    for outcome in outcomes:
        for node, by_gpu in _by_node(outcome).items():
            history[node].append(by_gpu)
    lacking: dict[str, dict[str, str]] = {"socket-fallback": {}, "no-gpudirect": {}}
    offering, too_far = [], set()
    for node, (*__, latest) in history.items():
        assessment.transports[node] = {
            gpu: [name for name in names if name != TOO_FAR] for gpu, names in latest.items()
        }
        used = {name for names in latest.values() for name in names}
        if used & NETWORKS and (assessment.targets[node].offers_rdma or active_ports(assessment.facts[node])):
            offering.append(node)
            if shortfall := _shortfall(latest):
                lacking[shortfall[0]][node] = shortfall[1]
                too_far.update([node] if shortfall[0] == "no-gpudirect" and TOO_FAR in used else [])
    assessment.prove(TRANSPORT, offering)
    # Where most nodes have GPUs and NICs that meet only at the CPU, that is the machine's design.
    for node in too_far if 2 * len(too_far) >= len(offering) else ():
        del lacking["no-gpudirect"][node]
    for cause, nodes in lacking.items():
        # One node on sockets can force its peers onto them, so only a minority is to blame.
        if nodes and 2 * len(nodes) >= len(offering):
            assessment.conclude_unless_waived("suspect", "cluster", nodes, cause, next(iter(nodes.values())))
            continue
        for node, evidence in nodes.items():
            recurred = len(recurrence.streak(history[node], lambda by_gpu: bool(_shortfall(by_gpu)))) > 1
            assessment.conclude_unless_waived("faulty" if recurred else "suspect", "nic", [node], cause, evidence)


def unused_fabric(assessment: Assessment, nodes: Sequence[str]) -> Finding | None:
    """Where no pair got onto a fabric that needs its vendor's software, the probe's image is at fault, and no node."""
    policy, on_fabric = assessment.policy, [node for node in nodes if assessment.targets[node].fabric]
    (samples,) = among(assessment.record.samples(), [on_fabric])
    if policy.backend != "nccl" or "socket-fallback" in policy.waived or not samples:
        return None
    if any(_reached_the_fabric(sample.outcome) for sample in samples):
        return None
    target = assessment.targets[on_fabric[0]]
    failures = in_words([sample.outcome for sample in samples])
    evidence = f"NCCL did not use {target.fabric}, so the nodes' network was not tested. {failures}".strip()
    return Finding("cluster", tuple(on_fabric), "fabric-unused", evidence, target.fabric_advice)


def _reached_the_fabric(outcome: Outcome) -> bool:
    """A pair that hung on the fabric did reach it. One that raised an error may have lacked a library."""
    raised = outcome.failure is not None and outcome.failure.kind == "error"
    return not raised and bool(outcome.transports_used & NETWORKS - {"sockets"})
