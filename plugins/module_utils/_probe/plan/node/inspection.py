"""The first round: what each node and its cards say about themselves, before any load."""

from __future__ import annotations

from ...._base.text import plural
from ..assessment import Assessment, Blame
from ..checks import Source, checks_from
from ..gpus import gpus_of
from ..outcomes import Outcome
from ..symptoms import Explanation, explain_failures, from_log
from ..trials import Part, Purpose, Rounds, Trial
from . import cards, follow_up, judging, node_faults, ports
from .comparison import compare
from .judging import Reading


def judge(assessment: Assessment) -> Rounds:
    recorded, nodes = assessment.record.on_node["inspect"], assessment.open_nodes()
    missing = [node for node in assessment.with_agents(nodes) if node not in recorded]
    histories = [recorded[node] for node in nodes if node in recorded]
    failures = follow_up.failures(assessment, [histories])
    first = [Trial("inspect", (Part(node, (0,)),), Purpose.FACTS) for node in missing]
    yield from follow_up.in_one_round([*first, *(item.trial for item in failures)], lambda trial: trial.nodes)

    assessment.lacks(Purpose.FACTS, (node for node in nodes if node not in recorded))
    faults = {}
    for failure in failures:
        (node,) = failure.outcomes[0].trial.nodes
        if failure.is_decided:
            explanation = explain_failures(failure.outcomes, otherwise="gpu-error")
            faults[node] = Blame(node_faults.state_of([failure]), "node", [node], explanation)
        else:
            assessment.lacks(Purpose.FACTS, [node])
    for history in histories:
        (node,) = history[0].trial.nodes
        passed = next((outcome for outcome in history if outcome.ok), None)
        if passed and (lack := _take_facts(assessment, node, passed)):
            faults[node] = Blame("faulty", "node", [node], lack)
    follow_up.note_the_rest(assessment, histories, failures)
    cpu_only = [node for node, facts in assessment.facts.items() if not facts["nccl"]]
    if cpu_only and assessment.policy.backend == "nccl":
        evidence = (
            f"torch {assessment.facts[cpu_only[0]]['torch']} was built without NCCL or RCCL, so it can use no GPU."
        )
        assessment.conclude("untested", "cluster", cpu_only, "cpu-only-torch", evidence)
    node_faults.blame(assessment, assessment.open_nodes(), faults)
    assessment.arrange()
    assessment.inspected = assessment.open_nodes()
    _compare_with_peers(assessment)


def _take_facts(assessment: Assessment, node: str, outcome: Outcome) -> Explanation | None:
    """Return what is wrong, if the node lacks GPUs."""
    facts, expected = outcome.reading["facts"], assessment.targets[node].gpus
    if assessment.targets[node].unscheduled and facts["gpu_processes"]:
        assessment.busy[node] = f"busy: {facts['gpu_processes']} processes use its GPUs"
        return None
    assessment.facts[node], assessment.gpus[node] = facts, gpus_of(node, facts)
    cards.note(assessment, node, facts["cards"])
    seen = len(facts["gpus"])
    if assessment.policy.backend != "nccl" or not facts["nccl"] or seen >= (expected or 1):
        return None
    evidence = f"torch sees {plural(seen, 'GPU')}" + (f" of the {expected} that it was given." if expected else ".")
    return from_log([outcome], evidence) or Explanation("gpus-missing" if seen else "no-gpu-visible", evidence)


def _compare_with_peers(assessment: Assessment) -> None:
    compare(assessment)
    for check in checks_from(Source.NODE_FACTS):
        readings = [Reading(node, None, check.read(facts)) for node, facts in assessment.facts.items() if check.read]
        for node, __, value in readings:
            assessment.figures.setdefault(node, {})[check.name] = [value]
        if assessment.policy.backend == "nccl":
            judging.as_much_as_peers(assessment, check, readings)
    if assessment.policy.backend == "nccl":
        ports.compare(assessment)
