"""Reading a pod's state."""

from __future__ import annotations

from typing import NamedTuple

from .._base.data import dig
from .._base.task import Json
from .client import Client
from .kinds import POD

ACTIVE = "status.phase!=Succeeded,status.phase!=Failed"
# The labels by which Jobs, JobSets, Kubeflow and Volcano mark a job's pods.
_JOB_LABELS = ("job-name", "jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name", "volcano.sh/job-name")


class Trouble(NamedTuple):
    cause: str
    evidence: str


# The reason that a container is waiting for, to the cause.
_WAITING = {
    **dict.fromkeys(("ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "InvalidImageName"), "image-pull"),
    **dict.fromkeys(("CreateContainerConfigError", "CreateContainerError", "RunContainerError"), "container-start"),
    "CrashLoopBackOff": "crash-loop",
}


def condition(item: Json, name: str) -> Json:
    return next((entry for entry in dig(item, "status", "conditions", default=[]) if entry["type"] == name), {})


def is_true(item: Json, name: str) -> bool:
    return condition(item, name).get("status") == "True"


def name_of(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def statuses(pod: Json) -> list[Json]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def trouble(pod: Json) -> Trouble | None:
    """Why the pod does not run, where waiting is unlikely to help."""
    status, name = pod["status"], f"Pod {name_of(pod)}"
    if condition(pod, "PodScheduled").get("reason") == "Unschedulable":
        message = condition(pod, "PodScheduled").get("message")
        return Trouble("unschedulable", f"{name} cannot be scheduled: {message}")
    if status.get("phase") == "Failed" and status.get("reason"):
        cause = "evicted" if status["reason"] in ("Evicted", "Preempting") else "unschedulable"
        evidence = f"{name} ended with {status['reason']}: {status.get('message')}"
        return Trouble(cause, evidence)
    for container in statuses(pod):
        waiting, ended = dig(container, "state", "waiting", default={}), dig(container, "state", "terminated")
        if waiting.get("reason") in _WAITING:
            return Trouble(_WAITING[waiting["reason"]], f"{name} is in {waiting['reason']}: {waiting.get('message')}")
        if ended and ended["exitCode"] and status.get("phase") == "Failed":
            evidence = f"{name} ended with {ended.get('reason')} (exit {ended['exitCode']}): {ended.get('message', '')}"
            return Trouble("container-start", evidence.strip()[-1000:])
    return None


def stuck_init_container(pod: Json) -> str | None:
    running = (item for item in pod["status"].get("initContainerStatuses", []) if "running" in item["state"])
    return next((item["name"] for item in running), None)


def pods_of_job(client: Client, namespace: str, job: str, selector: str | None = None) -> list[Json]:
    selectors = (",".join(filter(None, (selector, f"{label}={job}"))) for label in _JOB_LABELS)
    return next(filter(None, (list(client.items(POD, namespace, labels=labels)) for labels in selectors)), [])
