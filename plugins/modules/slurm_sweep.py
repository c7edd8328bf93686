#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_sweep
short_description: Run a benchmark over a matrix of cases on Slurm, and lose none of them
description:
  - Runs on a login node, and needs no root. Each layout of nodes and GPUs gets one batch job, which runs its cases
    one after another and records each. The jobs need no controller.
  - A rerun attaches to what is still running, and repeats no finished case. A changed command gets new cases, and the
    old ones stay in the folder. A job of this sweep that no longer matches its variables is cancelled and replaced.
  - Writes C(slurm_sweep.json), C(slurm_sweep.csv) and C(slurm_sweep.html) on the controller.
  - With C(--check) it lists the cases and asks C(sbatch --test-only).
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.slurm
  - gpuready.cluster.options.files
options:
  name:
    description: The sweep's name.
    type: str
    default: sweep
  dir:
    description: A folder on the cluster's shared file system. The sweep gets a folder of its name in it.
    type: str
    default: ~/gpuready-sweeps
  command:
    description:
      - The command of each rank, as a list of words. No shell sees it.
      - C({axis}) stands for an axis's value, C({nodes}), C({gpus_per_node}) and C({gpus}) for the layout, and
        C({output_dir}) for the attempt's own folder.
    type: raw
    required: true
  matrix:
    description:
      - Axis name to list of values, for at most 10,000 cases.
      - Axes named C(nodes) and C(gpus_per_node) set the layout.
    type: dict
    default: {}
  exclude:
    description: Combinations to leave out, each a mapping from axes to a value or a list of values.
    type: list
    elements: dict
    default: []
  nodes:
    description: Nodes for each case, where that is no axis.
    type: int
    default: 1
  gpus_per_node:
    description: GPUs on each node, where that is no axis.
    type: int
    default: 1
  tasks_per_node:
    description: Ranks on each node. The default is one for each GPU.
    type: int
  cpus_per_task:
    description: CPUs for each rank.
    type: int
  exclusive:
    description: Keep other jobs off the nodes.
    type: bool
    default: false
  time_limit:
    description:
      - Limit for one job, in Slurm's notation. The default fits every case's timeout, or else the partition's limit.
      - Put it in quotes, since YAML reads C(1:30:00) as 5400. Cases that do not fit go on in another job.
    type: raw
  sbatch_args:
    description: Further options for sbatch, such as C(--mem=0).
    type: list
    elements: str
    default: []
  env:
    description: Environment variables for the ranks. The values may hold placeholders.
    type: dict
    default: {}
  workdir:
    description: The ranks' working folder.
    type: str
    default: "~"
  case_timeout:
    description: Seconds after which a case is ended on all ranks.
    type: int
    default: 600
  size_axis:
    description: After a case runs out of memory, skip those that differ only in a larger value of this axis.
    type: str
  retry_failed:
    description: Run again each case that did not succeed. Its earlier attempts stay.
    type: bool
    default: false
  result_file:
    description:
      - The JSON file that the program writes into C({output_dir}), of at most 64 KiB.
      - The default is the last JSON that rank 0 prints.
    type: str
  metrics:
    description: Name to a JMESPath expression that picks a number from the program's JSON.
    type: dict
    default: {}
  time_metric:
    description: The metric to chart and to work out scaling efficiency from. The default is the wall time.
    type: str
  profiler:
    description: Run each rank under this profiler, with a report and a scratch folder of its own.
    type: str
    choices: [nsys, rocprofv3]
  profiler_args:
    description: The profiler's options, in place of ours for what to trace.
    type: list
    elements: str
    default: []
  probe:
    description: Run C(probe/ddp_probe.py) first in each job's allocation, and no case if that fails. It needs torch.
    type: bool
    default: false
  probe_backend:
    description: The backend of that probe.
    type: str
    choices: [nccl, gloo]
    default: nccl
  wait:
    description: Wait until the sweep has ended. Otherwise it is submitted, and a later run collects it.
    type: bool
    default: true
  queue_timeout:
    description: Stop waiting after this many seconds with no job running. The jobs stay queued.
    type: int
    default: 86400
  report_dir:
    description: Folder on the controller for the reports. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
  fail:
    description:
      - Fail the task if a case did not succeed.
      - Ansible keeps no facts from a failed task, so the role turns this off and fails in a task of its own.
    type: bool
    default: true
  retrying:
    description: Internal. The action plugin passes on which cases this run tries again.
    type: dict
    default: {}
  follow_up:
    description: Internal. The action plugin sets this while it waits.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: See how a solver scales
  gpuready.cluster.slurm_sweep:
    name: solver
    venv: ~/venvs/solver
    command: [python, bench.py, --grid, "{grid}"]
    matrix:
      grid: [512, 1024, 2048]
      nodes: [1, 2, 4]
    gpus_per_node: 8
    size_axis: grid
    metrics: {step_time: timings.step}
    time_metric: step_time
"""

RETURN = r"""
ansible_facts:
  description: The result.
  returned: always
  type: dict
  contains:
    slurm_sweep:
      description: The sweep with its C(cases). See docs/slurm.md.
      returned: always
      type: dict
      sample: {name: solver, counts: {ok: 1}, cases: [{params: {grid: 512}, state: ok}]}
succeeded:
  description: Whether every case that was waited for succeeded.
  returned: always
  type: bool
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._slurm.placement import SLURM_SPEC
from ..module_utils._sweep.settings import parse

ARGUMENT_SPEC = {
    "name": {"type": "str", "default": "sweep"},
    "dir": {"type": "str", "default": "~/gpuready-sweeps"},
    "command": {"type": "raw", "required": True},
    "matrix": {"type": "dict", "default": {}},
    "exclude": {"type": "list", "elements": "dict", "default": []},
    **SLURM_SPEC,
    "nodes": {"type": "int", "default": 1},
    "gpus_per_node": {"type": "int", "default": 1},
    "tasks_per_node": {"type": "int"},
    "cpus_per_task": {"type": "int"},
    "exclusive": {"type": "bool", "default": False},
    "time_limit": {"type": "raw"},
    "sbatch_args": {"type": "list", "elements": "str", "default": []},
    "env": {"type": "dict", "default": {}},
    "workdir": {"type": "str", "default": "~"},
    "case_timeout": {"type": "int", "default": 600},
    "size_axis": {"type": "str"},
    "retry_failed": {"type": "bool", "default": False},
    "result_file": {"type": "str"},
    "metrics": {"type": "dict", "default": {}},
    "time_metric": {"type": "str"},
    "profiler": {"type": "str", "choices": ["nsys", "rocprofv3"]},
    "profiler_args": {"type": "list", "elements": "str", "default": []},
    "probe": {"type": "bool", "default": False},
    "probe_backend": {"type": "str", "choices": ["nccl", "gloo"], "default": "nccl"},
    "wait": {"type": "bool", "default": True},
    "queue_timeout": {"type": "int", "default": 86400},
    "report_dir": {"type": "str", "default": "reports"},
    "fail": {"type": "bool", "default": True},
    "files": {"type": "dict", "default": {}},
    "retrying": {"type": "dict", "default": {}},
    "follow_up": {"type": "bool", "default": False},
}


def run(params: Params, task: Task) -> Result:
    # Every playbook loads this module for its options, and Ansible compiles each import anew.
    from ..module_utils._sweep.campaign import Campaign

    return Campaign(parse(params), task).look()


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
