"""The options that name a job, and reading what they name."""

from __future__ import annotations

import contextlib
import re

from .._base.task import Error, Params, Result, Task
from .._kube.client import connect
from .._kube.connection import Access
from . import dumps, files, pods, slurm
from .diagnosis import diagnose
from .job import Job
from .summary import summary


def answer(params: Params, task: Task) -> Result:
    job, number = Job(), (params["slurm_job"] or "").strip()
    name, selector = (params["job"] or "").strip(), params["selector"]
    if number and not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", number):
        raise Error(f"diagnose_slurm_job is {number!r}, but must be a job's number, such as 1234 or 1234_5.")
    if number and (name or selector):
        raise Error("diagnose_slurm_job and diagnose_job or diagnose_selector each name a job. Give one of them.")
    paths = files.find(params["files"])
    if number:
        paths = files.without_repeats([*slurm.gather(number, bool(paths), job), *paths])
    elif not (paths or name or selector):
        raise Error("Name the logs: set diagnose_files, diagnose_job, diagnose_selector or diagnose_slurm_job.")
    is_dump = {path: dumps.is_dump(path) for path in paths}
    logs = files.logs([path for path in paths if not is_dump[path]])
    with contextlib.ExitStack() as stack:
        if name or selector:
            client = stack.enter_context(connect(Access.from_params(params)))
            namespace = params["namespace"] or client.connection.default_namespace()
            logs += pods.gather(client, namespace, selector, name, job)
        diagnosis, count = diagnose(job, logs, [path for path in paths if is_dump[path]], task.warn)
    return {**diagnosis, "logs": count, "summary": summary(diagnosis, count)}
