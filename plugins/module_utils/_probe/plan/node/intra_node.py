"""An all-reduce among each node's own GPUs: whether it works, whether it uses NVLink or xGMI, and how fast it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...._base.findings import Scope
from ..assessment import Assessment, Blame
from ..checks import Source, checks_from
from ..expected import is_linked
from ..outcomes import Outcome
from ..symptoms import explain_failures
from ..trials import Purpose, Rounds
from . import follow_up, node_faults, slow_figures
from .follow_up import FollowUp
from .gpu_paths import GpuPaths, has_equal_paths
from .slow_figures import Measured

(_CHECK,) = checks_from(Source.INSIDE)


def judge(assessment: Assessment) -> Rounds:
    nodes = [node for node in assessment.open_nodes() if assessment.rank_count(node) > 1]
    whole, of_pairs = _recorded(assessment, nodes)
    missing = [node for node in nodes if node not in whole]
    first = [assessment.trial("speed", [node], Purpose.INSIDE) for node in assessment.with_agents(missing)]
    yield from follow_up.in_one_round(first, lambda trial: trial.nodes)

    boards = assessment.board_classes(whole)
    failures = follow_up.failures(assessment, [[whole[node] for node in peers] for peers in boards])
    passed = {node: own for node in whole if (own := [outcome for outcome in whole[node] if outcome.ok])}
    measured = [[Measured(node, None, passed[node], {}) for node in peers if node in passed] for peers in boards]
    slow = [
        shortfall
        for alike in (measured if assessment.policy.backend == "nccl" else [])
        for shortfall in slow_figures.shortfalls(assessment, _CHECK, alike, lambda outcome: outcome.speed)
        if whole[shortfall.node][-1].ok
    ]
    doubted = {_node_of(item): item for item in (*failures, *(item.follow_up for item in slow if item.follow_up))}
    # What shows twice is first looked for among the node's GPUs. So is a slow path, where there are too few peers.
    searched = {node for node, item in doubted.items() if len(item.outcomes) > 1}
    searched |= {node for peers in boards if len(peers) < 3 for node in peers if whole[node][-1].ok}
    paths = {}
    for node in (node for node in nodes if node in searched or node in of_pairs):
        timed = whole[node][-1].ok and has_equal_paths(assessment, node)
        if timed or (not whole[node][-1].ok and assessment.rank_count(node) > 2):
            paths[node] = GpuPaths(assessment, node, of_pairs.get(node, []), timed)
    if trials := [trial for own in paths.values() for trial in own.trials()]:
        yield trials
    traced = {node for node, own in paths.items() if own.confirmed()}
    follow_ups = [item for node, item in doubted.items() if node not in traced]
    yield from follow_up.in_one_round((item.trial for item in follow_ups), lambda trial: trial.nodes)

    faults = {node: fault for node, own in paths.items() if (fault := own.failure())}
    for failure in failures:
        if _node_of(failure) not in traced and failure.is_decided:
            explanation = explain_failures(failure.outcomes)
            faults[_node_of(failure)] = Blame(node_faults.state_of([failure]), "node", [_node_of(failure)], explanation)
    node_faults.blame(assessment, nodes, faults)
    for own_paths in paths.values():
        own_paths.blame_slow_paths()
    for shortfall in slow:
        if shortfall.is_confirmed and shortfall.node not in traced:
            assessment.conclude("faulty", _CHECK.scope, [shortfall.node], _CHECK.cause, shortfall.evidence)
    for node, outcomes in passed.items():
        assessment.figures.setdefault(node, {})[_CHECK.name] = [outcomes[0].speed]
    assessment.lacks(Purpose.INSIDE, missing)
    follow_up.note_the_rest(assessment, whole.values(), follow_ups)
    for own_paths in paths.values():
        own_paths.note_the_rest()
    if assessment.policy.backend == "nccl":
        _links_unused(assessment, {node: outcomes[-1] for node, outcomes in passed.items()})
        slow_figures.note_proof_and_hints(assessment, _CHECK, measured, slow)


def _node_of(doubt: FollowUp) -> str:
    return doubt.outcomes[0].trial.parts[0].node


def _recorded(
    assessment: Assessment, nodes: Sequence[str]
) -> tuple[dict[str, list[Outcome]], dict[str, list[Outcome]]]:
    """By node, the trials of all its GPUs and those of two."""
    whole: dict[str, list[Outcome]] = {}
    of_pairs: dict[str, list[Outcome]] = {}
    for node in nodes:
        for outcome in assessment.record.on_node["speed"].get(node, ()):
            has_all = len(outcome.trial.parts[0].gpus) == assessment.rank_count(node)
            (whole if has_all else of_pairs).setdefault(node, []).append(outcome)
    return whole, of_pairs


def _links_unused(assessment: Assessment, outcomes: Mapping[str, Outcome]) -> None:
    through_host = {node for node, outcome in outcomes.items() if outcome.transports_used == {"SHM"}}
    if not through_host:
        return
    for peers in assessment.board_classes(node for node in outcomes if all(map(is_linked, assessment.gpus[node]))):
        unused = [node for node in peers if node in through_host]
        # Some clouds hand out part of a board, without its links.
        certain = [node for node in unused if all(gpu.at_first("gpu_links") for gpu in assessment.gpus[node])]
        evidence = "NCCL passed data between the node's GPUs through host memory, and not over NVLink or xGMI."
        if doubtful := set(unused) - set(certain):
            assessment.hint("node", doubtful, "gpu-links-unused", evidence)
        if certain:
            scope: Scope = "cluster" if len(certain) == len(peers) > 1 else "node"
            assessment.conclude_unless_waived("suspect", scope, certain, "gpu-links-unused", evidence)
