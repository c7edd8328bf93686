"""One answer from a job's diagnosis and a probe of its nodes."""

from __future__ import annotations

from typing import Literal, TypedDict

from .._base.findings import describe
from .._base.text import listing
from .._probe.report.schema import Report
from .document import Diagnosis
from .summary import headline

SCHEMA_VERSION = 1
Answer = Literal["the node is bad", "the nodes are fine; fix the job", "not proven"]
BAD: Answer = "the node is bad"
FINE: Answer = "the nodes are fine; fix the job"
UNPROVEN: Answer = "not proven"
# A link that failed for a while looks like this, and passes a probe afterwards.
_ON_THE_NETWORK = ("network-stalled", "rdma-unreachable")


class Triage(TypedDict):
    schema_version: int
    answer: Answer
    why: str
    # The job's nodes that the probe found faulty.
    nodes: list[str]
    quarantined: list[str]


def settles_it(report: Report) -> bool:
    """Of a probe that ran like the job. Its image or its variables may be what is wrong, so only a whole pass does."""
    whole = not any(node.get("some_gpus_only") for node in report["nodes"].values())
    return whole and (report["verdict"] in ("pass", "partial") or report["all_busy"])


def like_the_job(report: Report) -> str:
    trouble = next(iter([*report["findings"], *report["problems"]]), None)
    return f"Run like the job, the probe gave {trouble['cause']}: {trouble['evidence']}" if trouble else ""


def conclude(diagnosis: Diagnosis, report: Report | None, remark: str) -> Triage:
    """There is no report where the job's nodes are unknown."""
    states = {name.lower(): node for name, node in report["nodes"].items()} if report else {}
    bad = [
        name
        for name in diagnosis["job"]["nodes"]
        if name.lower() in states and states[name.lower()]["state"] == "faulty"
    ]
    answer: Answer
    if report and bad:
        answer, why = BAD, describe(item for item in report["findings"] if set(item["nodes"]) & set(bad)).strip()
    elif doubt := _doubt(diagnosis, report):
        answer, why = UNPROVEN, f"{doubt} {headline(diagnosis)}"
    else:
        fix = next((finding["fix"] for finding in diagnosis["findings"]), "")
        answer, why = FINE, f"Each of the job's nodes passed the probe. {headline(diagnosis)} {fix}".strip()
    return {
        "schema_version": SCHEMA_VERSION,
        "answer": answer,
        "why": why if bad else f"{why} {remark}".strip(),
        "nodes": bad,
        "quarantined": report.get("quarantined", []) if report else [],
    }


def _doubt(diagnosis: Diagnosis, report: Report | None) -> str | None:
    """Why the nodes cannot be called fine."""
    names, culprit = diagnosis["job"]["nodes"], diagnosis["culprit"]
    if not report:
        return "Nothing says on which nodes the job ran."
    entries = {name.lower(): node for name, node in report["nodes"].items()}
    if absent := [name for name in names if name.lower() not in entries]:
        return f"{listing(absent)} could not be probed. {describe(report['problems']).strip()}"
    nodes = {name: entries[name.lower()] for name in names}
    if unproven := [
        f"{name} is {node['state']} ({node.get('reason')})"
        for name, node in nodes.items()
        if node["state"] != "healthy"
    ]:
        return f"{listing(unproven)}."
    if shared := [item for item in report["findings"] if not item["nodes"]]:
        return f"The probe found a fault that is no single node's: {shared[0]['cause']}."
    if len(names) > 1 and (alone := [name for name, node in nodes.items() if not node.get("network_tested")]):
        return f"The network of {listing(alone)} was not tested."
    origin, cause = (
        culprit["origin"] if culprit else "unknown",
        next((item["cause"] for item in diagnosis["findings"]), ""),
    )
    if origin == "hardware" or cause in _ON_THE_NETWORK:
        return f"The nodes pass now, but the job ended with {cause}. Burn them in with ddp_probe_duration."
    if origin == "unknown" and report["backend"] == "gloo" and diagnosis["job"]["used_nccl"]:
        return "The job used GPUs, and a probe with gloo tests none."
    if diagnosis["job"]["unplaced"] and not diagnosis["job"]["scheduler"]:
        return "The nodes that the logs name pass, but some ranks ran on nodes that they do not name."
    return None
