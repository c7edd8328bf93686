"""A job on Kubernetes: its pods' logs, and what the API says of their ends."""

from __future__ import annotations

import codecs
import re
import signal
from collections.abc import Iterator, Sequence

from .._base.data import dig
from .._base.task import Error, Json
from .._base.text import natural
from .._inventory.occupancy import main_container
from .._kube import pods
from .._kube.client import ApiError, Client
from .._kube.converge import labels_of
from .._kube.kinds import EVENT, POD
from .._logs.line_filter import CHUNK
from .files import MOST_LOGS, Log, Unreadable
from .job import Event, Exit, Job, Rank, Stream
from .launchers import of_shell

_INDEX = "batch.kubernetes.io/job-completion-index"
_ROLES = ("training.kubeflow.org/job-role", "jobset.sigs.k8s.io/replicatedjob-name")
# The reasons of a pod's status, of its DisruptionTarget condition and of its events.
_REASONS = {
    **dict.fromkeys(("Evicted", "EvictionByEvictionAPI", "TerminationByKubelet"), "evicted"),
    **dict.fromkeys(("Preempted", "Preempting", "PreemptionByScheduler"), "preempted"),
    **dict.fromkeys(("NodeLost", "NodeShutdown", "Terminated", "DeletionByPodGC"), "node-failure"),
    **dict.fromkeys(("DeletionByTaintManager", "TaintManagerEviction"), "evicted"),
    "DeadlineExceeded": "time-limit",
}


def gather(client: Client, namespace: str, selector: str | None, name: str | None, job: Job) -> list[Log]:
    found = (
        pods.pods_of_job(client, namespace, name, selector)
        if name
        else list(client.items(POD, namespace, labels=selector or ""))
    )
    if len(found) > MOST_LOGS:
        raise Error(f"{name or selector} has {len(found)} pods; the limit is {MOST_LOGS}.")
    # A pod that replaces a failed one comes after it.
    found.sort(key=lambda pod: (pod["metadata"]["creationTimestamp"], natural(pod["metadata"]["name"])))
    owners = {name, *(labels_of(pod).get("job-name") for pod in found)} - {None}
    _note_events(client.items_if_allowed(EVENT, namespace), found, owners, job)
    if not found and not job.endings and not job.ranks:
        raise Error(f"Namespace {namespace} has no pods of {name or selector}.")
    phases = {pod["status"].get("phase") for pod in found}
    job.scheduler, job.state = "kubernetes", ", ".join(sorted(filter(None, phases)))
    job.running, job.succeeded = "Running" in phases, phases == {"Succeeded"}
    logs = [log for pod in found for log in _note_pod(client, pod, job)]
    job.nodes = sorted({*job.nodes, *job.aliases.values()}, key=natural)
    if found and not logs:
        why = next((trouble.evidence for trouble in map(pods.trouble, found) if trouble), "")
        raise Error(f"No container of {name or selector} has started, so there is no log. {why}".strip())
    return logs


def _note_events(events: Sequence[Json], found: Sequence[Json], owners: set[str | None], job: Job) -> None:
    """A pod that was preempted or evicted is gone, and only events still tell of it."""
    present, ours = {pod["metadata"]["name"] for pod in found}, set()
    for event in events:
        if event["involvedObject"].get("name") in owners:
            if created := re.match(r"Created pod: (\S+)", event.get("message", "")):
                ours.add(created[1])
            elif event.get("reason") == "DeadlineExceeded":
                job.endings["time-limit"] = Event(("time-limit",), event.get("message", ""))
    by_pod: dict[str, list[Json]] = {}
    for event in events:
        if event["involvedObject"].get("kind") == "Pod" and event["involvedObject"]["name"] in ours - present:
            by_pod.setdefault(event["involvedObject"]["name"], []).append(event)
    for pod, own in by_pod.items():
        node = next(filter(None, (dig(event, "source", "host") for event in own)), "")
        job.nodes += filter(None, [node])
        for event in own:
            if event.get("reason") in _REASONS and "Cancelling" not in event.get("message", ""):
                text = f"Pod {pod} is gone. {event['reason']}: {event.get('message', '')}"
                job.add(Rank(host=node, error=Event((_REASONS[event["reason"]],), text)))
                break


def _addresses(pod: Json) -> list[str]:
    # Multus lists those of the other networks.
    status = dig(pod, "metadata", "annotations", "k8s.v1.cni.cncf.io/network-status", default="")
    return [*(item["ip"] for item in pod["status"].get("podIPs", [])), *re.findall(r'"(\d+\.\d+\.\d+\.\d+)"', status)]


def _note_pod(client: Client, pod: Json, job: Job) -> list[Log]:
    name, node, main = pod["metadata"]["name"], pod["spec"].get("nodeName", ""), main_container(pod)
    stream = job.stream(name)
    if node:
        job.aliases.update(dict.fromkeys([name, pod["spec"].get("hostname", name), *_addresses(pod)], node))
    # An MPI job's launcher gathers what its workers write.
    if "launcher" not in map(labels_of(pod).get, _ROLES):
        stream.single, stream.host, stream.has_workers = True, node, True
        job.like = pods.name_of(pod)
        settings = {item["name"]: item.get("value", "") for item in main.get("env", [])}
        indexes = (settings.get("PET_NODE_RANK"), settings.get("RANK"), dig(pod, "metadata", "annotations", _INDEX))
        stream.index = next((int(text) for text in map(str, indexes) if re.fullmatch(r"[0-9]{1,5}", text)), None)
    logs = []
    for container in pods.statuses(pod):
        source = f"{pods.name_of(pod)}/{container['name']} on {node}"
        if "terminated" in container.get("lastState", {}):
            logs.append(Log(f"{source} (previous)", name, _chunks(client, pod, container["name"], previous=True)))
        if "waiting" not in container["state"]:
            started = dig(container, "state", "running", "startedAt", default="")
            logs.append(Log(source, name, _chunks(client, pod, container["name"], previous=False), started))
        if container["name"] == main["name"]:
            _note_end(pod, container, stream, job)
    _note_disruption(pod, bool(logs), stream, job)
    return logs


def _note_end(pod: Json, container: Json, stream: Stream, job: Job) -> None:
    ended = dig(container, "lastState", "terminated") or dig(container, "state", "terminated")
    if not ended:
        return
    code, finished = of_shell(ended["exitCode"]), ended.get("finishedAt") or ""
    text = (
        f"Pod {pods.name_of(pod)} ended with {ended.get('reason', 'Error')} (exit {ended['exitCode']}) at "
        f"{finished or 'an unknown time'}."
    )
    time, rank = finished[5:19].replace("T", " "), job.add(Rank(stream))
    if ended.get("reason") == "OOMKilled":
        rank.error = Event(("host-out-of-memory",), text, time=time)
    elif (
        -code == signal.SIGTERM
        or "deletionTimestamp" in pod["metadata"]
        or ended.get("reason") == "ContainerStatusUnknown"
    ):
        rank.stopped = Event(("killed",), text, time=time)
    elif code:
        rank.exit = Exit(code, text, time=time)


def _note_disruption(pod: Json, has_logs: bool, stream: Stream, job: Job) -> None:
    disruption = pods.condition(pod, "DisruptionTarget") if pods.is_true(pod, "DisruptionTarget") else {}
    told = next((item for item in (pod["status"], disruption) if item.get("reason") in _REASONS), None)
    if told:
        text = f"Pod {pods.name_of(pod)}: {told['reason']}. {told.get('message', '')}".strip()
        event = Event((_REASONS[told["reason"]],), text)
        if event.cause == "time-limit":
            job.endings[event.cause] = event
            for rank in job.ranks:
                rank.exit = None if rank.stream is stream else rank.exit
        else:
            job.add(Rank(stream, error=event))
    elif (trouble := pods.trouble(pod)) and not has_logs:
        job.add(Rank(stream, warning=Event((trouble.cause,), trouble.evidence)))


def _chunks(client: Client, pod: Json, container: str, previous: bool) -> Iterator[str]:
    query = {"container": container, "previous": "true" if previous else None, "timestamps": "true"}
    try:
        with client.reaching():
            answer = client.open("GET", f"{client.path(pod)}/log", query)
            yield from codecs.iterdecode(answer.stream(CHUNK), "utf-8", "replace")
    except ApiError as error:
        if error.status in (401, 403):
            raise
        # The node that broke the job is the likeliest to be out of reach.
        raise Unreadable(str(error)) from None
