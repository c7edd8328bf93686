"""The paths between a node's GPUs: whether NCCL uses NVLink or xGMI, how fast they are, and which one is slow."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence

from ..._base.findings import Scope
from ..._base.text import listing
from . import bars, judging
from .checks import Source, checks_from
from .expected import is_linked
from .ledger import Ledger
from .trials import Outcome, Part, Plan, Trial, attempt, round_robin, together

# The paths of one board are equal by design, but other pairs run beside each.
_PATH_SHARE = 0.7


def judge(ledger: Ledger, outcomes: Sequence[Outcome]) -> Plan[None]:
    """`outcomes` are of each node's all-reduce among its own GPUs."""
    by_node = {outcome.trial.nodes[0]: outcome for outcome in outcomes}
    checks = checks_from(Source.INSIDE)
    for check in checks:
        judging.record(ledger, check, [judging.reading_of(ledger, check, outcome) for outcome in outcomes])
    if ledger.policy.backend != "nccl":
        return
    _links_unused(ledger, by_node)
    plans: list[Plan[object]] = []
    for peers in ledger.board_classes(node for node in ledger.open_nodes() if node in by_node):
        if len(peers) < 3:
            plans += [_find_slow_paths(ledger, node) for node in peers]
        for check in checks:
            readings = [judging.reading_of(ledger, check, by_node[node]) for node in peers]
            plans += [_confirm(ledger, doubt) for doubt in bars.doubts(ledger, check, readings)]
    yield from together(plans)


def _links_unused(ledger: Ledger, outcomes: dict[str, Outcome]) -> None:
    for peers in ledger.board_classes(node for node in outcomes if all(map(is_linked, ledger.gpus[node]))):
        unused = [node for node in peers if outcomes[node].transports().names() == {"SHM"}]
        # Some clouds hand out part of a board, without its links.
        certain = [node for node in unused if all(gpu.at_first("gpu_links") for gpu in ledger.gpus[node])]
        evidence = "NCCL passed data between the node's GPUs through host memory, and not over NVLink or xGMI."
        if doubtful := set(unused) - set(certain):
            ledger.hint("node", doubtful, "gpu-links-unused", evidence)
        if certain:
            scope: Scope = "cluster" if len(certain) == len(peers) > 1 else "node"
            ledger.conclude_unless_waived("suspect", scope, certain, "gpu-links-unused", evidence)


def _confirm(ledger: Ledger, doubt: bars.Doubt) -> Plan[None]:
    node = doubt.reading.node
    again = yield from attempt(ledger.trial("speed", [node], "measuring again"))
    evidence = doubt.evidence(again.busbw if again.ok else None)
    if evidence and not (yield from _find_slow_paths(ledger, node)):
        ledger.conclude_unless_waived("faulty", doubt.check.scope, [node], doubt.cause, evidence)


def _find_slow_paths(ledger: Ledger, node: str) -> Plan[bool]:
    """Time every two GPUs, on a board whose paths should be equal. Return whether something was blamed."""
    gpus = ledger.gpus[node]
    if len(gpus) < 4 or not all(gpu.device and is_linked(gpu) for gpu in gpus):
        return False

    def trial(pair: tuple[int, int], purpose: str) -> Trial:
        return Trial("speed", (Part(node, pair),), purpose)

    speeds = {}
    for pairs in round_robin(range(len(gpus))):
        for pair, outcome in zip(pairs, (yield [trial(pair, "pairs of GPUs") for pair in pairs])):
            speeds[pair] = outcome.speed
    usual, slow = statistics.median_high(speeds.values()), {}
    for pair in [pair for pair, speed in speeds.items() if speed < _PATH_SHARE * usual]:
        again = yield from attempt(trial(pair, "measuring again"))
        if (speed := max(speeds[pair], again.speed)) < _PATH_SHARE * usual:
            slow[pair] = speed
    if not slow:
        return False
    ((number, count),) = Counter(number for pair in slow for number in pair).most_common(1)
    figures = f"at most {max(slow.values()):.4g} GB/s, twice; other pairs reach {usual:.4g}."
    if count == len(slow) > 1:
        ledger.blame_gpu(
            "faulty", gpus[number], "slow-path", f"{gpus[number]} and each of {count} others reached {figures}"
        )
    else:
        paths = listing((f"{gpus[one]} with {gpus[other]}" for one, other in slow), 3)
        ledger.conclude_unless_waived("faulty", "gpu", [node], "slow-path", f"{paths} reached {figures}")
        ledger.note_cause("slow-path", {(node, number) for pair in slow for number in pair})
    return True
