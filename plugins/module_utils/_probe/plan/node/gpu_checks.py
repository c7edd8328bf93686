"""The work on each GPU: what to run, and what its results say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...._base.data import grouped
from ...contracts import Load
from .. import expected
from ..assessment import Assessment, Blame
from ..checks import Check, Rule, Source, checks_from
from ..leftovers import WRONG_RESULT
from ..outcomes import Outcome
from ..recurrence import Standing
from ..symptoms import Explanation, explain_failures
from ..trials import Part, Purpose, Rounds, Trial
from . import cards, digests, follow_up, judging, node_faults, slow_figures
from .follow_up import FollowUp, History
from .judging import GpuFault
from .slow_figures import Measured, Shortfall

# Seconds between one node's start and the next one's, and between the first and the last.
_STAGGER, _LONGEST_STAGGER = 0.02, 10
_CHECKS = checks_from(Source.EACH_GPU)
_SPEEDS = [check for check in _CHECKS if check.rule is Rule.FAST_ENOUGH]
_ERROR_COUNTS = [check for check in _CHECKS if check.rule is Rule.NONE_ALLOWED]


def judge(assessment: Assessment) -> Rounds:
    nodes, recorded = assessment.open_nodes(), assessment.record.on_node["compute"]
    by_node = {node: grouped(recorded.get(node, ()), lambda outcome: outcome.trial.parts) for node in nodes}
    unfinished = [node for node in nodes if len(by_node[node]) < assessment.rank_count(node)]
    yield from _in_one_round(assessment, _first_trials(assessment, assessment.with_agents(unfinished)))

    histories = [history for own in by_node.values() for history in own]
    on_gpus = assessment.policy.backend == "nccl"
    classes = grouped(histories, lambda own: assessment.kind_of(assessment.gpu_of(own[0].trial)) if on_gpus else None)
    # Whatever has shown a wrong result is faulty at once, and needs no more trials.
    wrong = list(_wrong_results(assessment, classes)) if on_gpus else []
    wrong_ranks = [outcome for history in histories for outcome in history if outcome.is_wrong]
    settled = {fault.gpu.node for fault in wrong} | {outcome.trial.nodes[0] for outcome in wrong_ranks}
    failures = [
        item for item in follow_up.failures(assessment, classes) if item.outcomes[0].trial.nodes[0] not in settled
    ]
    settled |= {failure.outcomes[0].trial.nodes[0] for failure in failures}
    measured = [_measured(assessment, alike) for alike in classes] if on_gpus else []
    slow = {check: _shortfalls(assessment, check, measured, settled) for check in _SPEEDS}
    follow_ups = [*failures, *(item.follow_up for found in slow.values() for item in found if item.follow_up)]
    yield from _in_one_round(assessment, [item.trial for item in follow_ups if item.trial])

    _blame_failures(assessment, nodes, failures, [] if on_gpus else wrong_ranks)
    if on_gpus:
        _note_figures(assessment, by_node, measured)
        confirmed = [item for found in slow.values() for item in found if item.is_confirmed]
        too_slow = [GpuFault(item.gpu, item.threshold.cause, item.evidence) for item in confirmed if item.gpu]
        judging.blame_gpus(assessment, [*wrong, *too_slow], [assessment.gpu_of(own[0].trial) for own in histories])
        digests.hint_at_differences(assessment, classes)
    assessment.lacks(Purpose.EACH_GPU, unfinished)
    follow_up.note_the_rest(assessment, histories, follow_ups)
    for check in _SPEEDS:
        slow_figures.note_proof_and_hints(assessment, check, measured, slow[check])
    cards.compare(assessment)


def _sharers(assessment: Assessment, node: str) -> int:
    return max(assessment.targets[node].sharers, 1 + assessment.facts[node]["gpu_processes"])


def _first_trials(assessment: Assessment, nodes: Sequence[str]) -> list[Trial]:
    trials, recorded = [], assessment.record.on_node["compute"]
    for position, node in enumerate(nodes):
        delay = round(position * min(_STAGGER, _LONGEST_STAGGER / len(nodes)), 3)
        done = {outcome.trial.parts[0].gpus[0] for outcome in recorded.get(node, ())}
        shared = _sharers(assessment, node) > 1
        for number in sorted(set(range(assessment.rank_count(node))) - done):
            load = None
            if assessment.policy.backend == "nccl":
                bus = assessment.facts[node]["devices"][number]["bus"]
                load = Load(delay=delay, seconds=assessment.policy.burn_seconds, shared=shared, bus=bus)
            trials.append(Trial("compute", (Part(node, (number,)),), Purpose.EACH_GPU, load))
    return trials


def _in_one_round(assessment: Assessment, trials: Sequence[Trial]) -> Rounds:
    def hardware_used(trial: Trial) -> object:
        """Agents that see the same GPU take turns. Those on one machine have the same first GPU."""
        ((node, (number,)),) = trial.parts
        if not trial.load:
            return node, number
        return assessment.facts[node]["devices"][0 if trial.purpose is Purpose.FEWER else number]["identity"]

    return follow_up.in_one_round(trials, hardware_used)


def _wrong_results(assessment: Assessment, classes: Sequence[Sequence[History]]) -> Iterator[GpuFault]:
    """One is enough: a wrong result that does not come back is what ruins a run."""
    for outcome in [outcome for alike in classes for history in alike for outcome in history]:
        figures = outcome.reading.get("figures", {})
        for check in _ERROR_COUNTS:
            if figures.get(check.name):
                gpu = assessment.gpu_of(outcome.trial)
                yield GpuFault(gpu, check.cause, f"{gpu} had {check.unit}: {figures[check.name]:g}.")
        if outcome.is_wrong:
            gpu = assessment.gpu_of(outcome.trial)
            yield GpuFault(gpu, WRONG_RESULT, f"{gpu} got a wrong product.")
    yield from digests.dissenters(assessment, classes)


def _measured(assessment: Assessment, alike: Sequence[History]) -> list[Measured]:
    found = []
    # Like GPUs have the same floors, unless they differ in one of these.
    floors: dict[object, dict[str, float]] = {}
    for history in alike:
        if passed := [outcome for outcome in history if outcome.failure is None]:
            gpu = assessment.gpu_of(passed[0].trial)
            sharers = _sharers(assessment, gpu.node)
            key = sharers, expected.power_share(gpu), gpu.device and gpu.device["memory"]
            if key not in floors:
                floors[key] = expected.floors(gpu, sharers, assessment.policy.floors)
            found.append(Measured(gpu.node, gpu, passed, floors[key]))
    return found


def _shortfalls(
    assessment: Assessment, check: Check, classes: Sequence[Sequence[Measured]], settled: set[str]
) -> list[Shortfall]:
    def value_of(outcome: Outcome) -> float | None:
        return outcome.reading.get("figures", {}).get(check.name)

    found = (item for alike in classes for item in slow_figures.shortfalls(assessment, check, alike, value_of))
    return [item for item in found if item.node not in settled]


def _blame_failures(
    assessment: Assessment, nodes: Sequence[str], failures: Sequence[FollowUp], wrong_ranks: Sequence[Outcome]
) -> None:
    """`wrong_ranks` are the wrong results of ranks that have no GPU."""
    faults = {}
    decided = [failure for failure in failures if failure.is_decided]
    decided += [FollowUp([outcome], Standing.CONFIRMED) for outcome in wrong_ranks]
    for own in grouped(decided, lambda failure: failure.outcomes[0].trial.nodes):
        (node,) = own[0].outcomes[0].trial.nodes
        cause, evidence, fix = explain_failures([item.outcomes[0] for item in own], otherwise="gpu-error")
        if cause == "gpu-out-of-memory" and _sharers(assessment, node) > 1:
            assessment.busy[node] = "busy: other jobs have filled its GPUs' memory"
            continue
        numbers = [failure.outcomes[0].trial.parts[0].gpus[0] for failure in own]
        only_some = len(numbers) < assessment.rank_count(node) or cause == WRONG_RESULT
        explanation = Explanation(cause, f"{node_faults.name_gpus(assessment, node, numbers, cause)}: {evidence}", fix)
        faults[node] = Blame(node_faults.state_of(own), "gpu" if only_some else "node", [node], explanation)
    node_faults.blame(assessment, [node for node in nodes if node not in assessment.busy], faults)


def _note_figures(
    assessment: Assessment, by_node: dict[str, list[list[Outcome]]], classes: Sequence[Sequence[Measured]]
) -> None:
    """A GPU's figures are those of its first try that passed, and its card's readings those of every try."""
    firsts = {}
    for item in (item for alike in classes for item in alike):
        place = item.node, item.history[0].trial.parts[0].gpus[0]
        assessment.floors[place], firsts[place] = item.floors, item.history[0].reading.get("figures", {})
    for node, histories in by_node.items():
        by_gpu = [firsts.get((node, number), {}) for number in range(assessment.rank_count(node))]
        figures = assessment.figures.setdefault(node, {})
        for check in _CHECKS:
            figures[check.name] = [own.get(check.name) for own in by_gpu]
        for check in _ERROR_COUNTS:
            assessment.prove(check.name, [node] if None not in figures[check.name] else [])
        loaded = [card for history in histories for outcome in history for card in outcome.reading.get("cards", [])]
        cards.note(assessment, node, loaded, loaded=True)
