#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: log_info
short_description: Name the rank, node and cause behind a dead or hung training job
description:
  - Reads NCCL, RCCL, gloo and torchrun logs and torch's flight recorder dumps, and asks the scheduler. It tells the
    culprit from the victims, and gives each fault's fix.
  - Logs are read a piece at a time, so they may be of any size. The limit is 20,000 files.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
options:
  files:
    description:
      - Files, folders or glob patterns of logs and dumps, on the host where the task runs.
      - Names ending in C(.gz), C(.xz) or C(.bz2) are unpacked.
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
  slurm_job:
    description: Number of a Slurm job. Its output, nodes and state are looked up.
    type: str
  report_dir:
    description:
      - Folder on the controller for C(diagnosis.json) and C(diagnosis.html). Without one, nothing is written.
      - Falls back to the variable C(gpuready_report_dir).
    type: str
"""

EXAMPLES = r"""
- name: Explain a Slurm job's output
  gpuready.cluster.log_info:
    slurm_job: "4711"

- name: Explain a job's pods
  gpuready.cluster.log_info:
    namespace: research
    job: llama
"""

RETURN = r"""
culprit:
  description:
    - Null where nothing is wrong, or where the evidence names no cause. C(rank) and C(node) are null unless it singles
      one out.
    - C(origin) is V(hardware), V(site), V(job) or V(unknown). Only the first is a reason to take a node away.
  returned: success
  type: dict
  sample: {rank: 2, node: gpu-2, gpu: 0, cause: exception, origin: job, evidence: KeyError, fix: Read the traceback.}
candidates:
  description: Where no single rank is the culprit, up to 100 that may be, each with C(rank) and C(node).
  returned: success
  type: list
  elements: dict
victims:
  description: The ranks that only waited or lost a peer, in one line.
  returned: success
  type: str
job:
  description: Its C(scheduler), C(state), C(nodes) and C(size), and whether it is C(running).
  returned: success
  type: dict
ranks:
  description: Each rank's node, role, last collective and events. It is empty where it would be too large for AWX.
  returned: success
  type: list
  elements: dict
findings:
  description:
    - Faults, each with C(cause), C(candidates) in order, C(evidence), C(fix), C(where) and C(count).
    - The culprit's comes first. For the others, C(nodes) holds the hosts that printed the line.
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
  description: How many logs and dumps were read.
  returned: success
  type: int
summary:
  description: The result as text.
  returned: success
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._diagnose.request import answer
from ..module_utils._kube.options import CONNECTION_SPEC

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    "files": {"type": "list", "elements": "str", "default": []},
    "job": {"type": "str"},
    "selector": {"type": "str"},
    "namespace": {"type": "str"},
    "slurm_job": {"type": "str"},
    "report_dir": {"type": "str"},
}


def run(params: Params, task: Task) -> Result:
    return answer(params, task)


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
