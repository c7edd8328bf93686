#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: log_info
short_description: Explain the logs of a failed training job
description:
  - Reads NCCL, RCCL, gloo and torchrun logs from files or pods, and names the likely causes and their fixes.
  - Logs are read a piece at a time, so they may be of any size. The limit is 20,000 files.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
options:
  files:
    description: Files, folders or glob patterns on the host where the task runs. Names ending in C(.gz) are unpacked.
    type: list
    elements: str
    default: []
  job:
    description: Name of a Job, JobSet, Kubeflow or Volcano job whose pods to read.
    type: str
  selector:
    description: Label selector of the pods to read.
    type: str
  namespace:
    description: Namespace of the pods. The default is the connection's own.
    type: str
"""

EXAMPLES = r"""
- name: Explain a Slurm job's output
  gpuready.cluster.log_info:
    files: ["~/slurm-4711*.out"]

- name: Explain a job's pods
  gpuready.cluster.log_info:
    namespace: research
    job: llama
"""

RETURN = r"""
findings:
  description:
    - Faults, each with C(cause), C(candidates) in order, C(evidence), C(fix), C(where) and C(count).
    - C(nodes) holds the hosts that printed the line. They need not be the ones at fault.
  returned: success
  type: list
  elements: dict
hints:
  description: Lines that alone prove no fault, in the same form.
  returned: success
  type: list
  elements: dict
transports:
  description: The transports that NCCL used.
  returned: success
  type: list
  elements: str
  sample: [IB, P2P, GPUDirect]
logs:
  description: How many logs were read.
  returned: success
  type: int
summary:
  description: The result as text.
  returned: success
  type: str
"""

from ..module_utils._base.findings import describe
from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Error, Params, Result, Task
from ..module_utils._base.text import listing, plural
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import CONNECTION_SPEC, Access
from ..module_utils._logs import sources
from ..module_utils._logs.explain import Explainer

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    "files": {"type": "list", "elements": "str", "default": []},
    "job": {"type": "str"},
    "selector": {"type": "str"},
    "namespace": {"type": "str"},
}


def _read(explainer: Explainer, logs: list[sources.Log], task: Task) -> int:
    """Return how many logs could be read."""
    unread = []
    for name, chunks in logs:
        try:
            explainer.read(chunks, name)
        except sources.Unreadable as error:
            unread.append(f"Cannot read {name}. {error}")
    # No finding in no log would look like a healthy job.
    if logs and len(unread) == len(logs):
        raise Error(f"None of the logs can be read. {unread[0]}")
    for message in unread:
        task.warn(message)
    return len(logs) - len(unread)


def run(params: Params, task: Task) -> Result:
    explainer = Explainer()
    count = _read(explainer, sources.from_files(params["files"]), task)
    if params["job"] or params["selector"]:
        with connect(Access.from_params(params)) as client:
            namespace = params["namespace"] or client.connection.default_namespace()
            count += _read(explainer, sources.from_pods(client, namespace, params["selector"], params["job"]), task)
    elif not count:
        raise Error("Name the logs: set diagnose_files, diagnose_job or diagnose_selector.")
    result = explainer.result()
    if not explainer.recognised and not any(result.values()):
        task.warn("No line is from NCCL, RCCL, gloo or torch. Are these the job's logs, as plain text?")
    lines = [f"{plural(len(result['findings']), 'finding')} in {plural(count, 'log')}.", describe(result["findings"])]
    if result["hints"]:
        lines.append(f"Hints:\n{describe(result['hints'])}")
    if result["transports"]:
        lines.append(f"Transports: {listing(result['transports'])}")
    return {**result, "logs": count, "summary": "\n".join(filter(None, lines))}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
