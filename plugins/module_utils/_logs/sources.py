"""Reading logs from files and pods, a chunk at a time."""

from __future__ import annotations

import glob
import gzip
import os
import zlib
from collections.abc import Iterator, Sequence

from .._base.data import dig
from .._base.task import Error, Json
from .._base.text import natural
from .._kube import pods
from .._kube.client import ApiError, Client
from .._kube.kinds import POD
from .explain import CHUNK

Log = tuple[str, Iterator[bytes]]
MOST_LOGS = 20_000
# The labels by which Jobs, JobSets, Kubeflow and Volcano mark a job's pods.
_JOB_LABELS = ("job-name", "jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name", "volcano.sh/job-name")


def from_files(patterns: Sequence[str]) -> list[Log]:
    paths: dict[str, None] = {}
    for pattern in filter(None, (os.path.expanduser(text.strip()) for text in patterns)):
        if os.path.isdir(pattern):
            matches = (os.path.join(folder, name) for folder, __, names in os.walk(pattern) for name in names)
        else:
            matches = (path for path in ([pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True)))
        found = []
        for path in filter(os.path.isfile, matches):
            found.append(path)
            if len(paths) + len(found) > MOST_LOGS:
                raise Error(f"{pattern} brings the number of logs past the limit of {MOST_LOGS}.")
        if not found:
            raise Error(f"There is no file at {pattern}.")
        paths.update(dict.fromkeys(sorted(found, key=natural)))
    return [(path, _file(path)) for path in paths]


def _file(path: str) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb") as file:
            chunk = file.read(CHUNK)
            # Finding nothing in text that we cannot read would look like a healthy log.
            if chunk[:2] in (b"\xff\xfe", b"\xfe\xff") or (b"\0" in chunk[:4] and chunk[:4].strip(b"\0")):
                raise Error(f"{path} is not UTF-8 text. Save it as UTF-8, or leave it out.")
            while chunk:
                yield chunk
                chunk = file.read(CHUNK)
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"Cannot read {path}: {error}.") from None


def from_pods(client: Client, namespace: str, selector: str | None, job: str | None) -> list[Log]:
    selectors = [",".join(filter(None, (selector, f"{label}={job}"))) for label in _JOB_LABELS] if job else [selector]
    found = next(filter(None, (list(client.items(POD, namespace, labels=labels)) for labels in selectors)), None)
    if not found:
        raise Error(f"Namespace {namespace} has no pods of {job or selector}.")
    logs = []
    for pod in found:
        for container in pods.statuses(pod):
            name = f"{pods.name_of(pod)}/{container['name']} on {pod['spec'].get('nodeName')}"
            if "terminated" in container.get("lastState", {}):
                logs.append((f"{name} (previous)", _container(client, pod, container, "lastState")))
            if "waiting" not in container["state"]:
                logs.append((name, _container(client, pod, container, "state")))
    if not logs:
        why = next((trouble.evidence for trouble in map(pods.trouble, found) if trouble), "")
        raise Error(f"No container of {job or selector} has started, so there is no log. {why}".strip())
    return logs


def _container(client: Client, pod: Json, container: Json, state: str) -> Iterator[bytes]:
    query = {"container": container["name"], "previous": "true" if state == "lastState" else None}
    try:
        with client.reaching():
            yield from client.open("GET", f"{client.path(pod)}/log", query).stream(CHUNK)
    except ApiError as error:
        if error.status in (401, 403):
            raise
        # The node that broke the job is the likeliest to be out of reach.
        raise Unreadable(str(error)) from None
    # The kernel's reason is in the status, not in the log.
    if dig(container, state, "terminated", "reason") == "OOMKilled":
        yield b"\nThe container was OOMKilled.\n"


class Unreadable(Exception):
    pass
