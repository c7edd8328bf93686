#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_patrol
short_description: Probe the idle nodes whose turn it is, and keep each node's history
description:
  - Each run probes the idle nodes that were proven longest ago, on Kubernetes or Slurm, with the play's C(ddp_probe_*)
    variables. It holds each node to its own history, and gives way to any job.
  - It sets the node condition C(GpuProven), and gives Prometheus its series and alerts.
  - Writes C(gpu_patrol.json) and C(gpu_patrol.html) on the controller. With C(--check) it says which nodes it would
    probe.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
options:
  node_count:
    description:
      - The most nodes whose turn it is in one run. The default is a quarter of the nodes, and at least 16.
      - Up to as many again that failed or are in quarantine are tried beside them.
    type: int
  max_age:
    description: A node that has not been proven for this long is overdue. A time with its unit.
    type: str
    default: 7d
  max_silence:
    description: The alert C(GpuPatrolStopped) fires when no patrol has run for this long.
    type: str
    default: 50h
  reset:
    description: Nodes that start a new history in this run, or V(all).
    type: list
    elements: str
    default: []
  namespace:
    description: On Kubernetes, the namespace of the history. The default is the probe's.
    type: str
  monitoring:
    description:
      - The Prometheus or VMAgent to use, as C(namespace/name). Falls back to the variable C(gpuready_monitoring).
    type: str
  dir:
    description: On Slurm, the folder of the history, on the host where the task runs.
    type: str
    default: ~/.local/state/gpuready/patrol
  textfile:
    description:
      - On Slurm, the file for node-exporter's text file collector. The default is C(gpu_patrol.prom) in O(dir).
    type: str
  probe_settings:
    description: Internal. The action plugin passes the probe's settings here.
    type: dict
    default: {}
  report_dir:
    description: Folder on the controller for the reports. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
  fail:
    description:
      - Fail the task on a finding, or where the probe could not do its work. Busy and overdue nodes fail nothing.
      - Ansible keeps no facts from a failed task, so the role turns this off and fails in a task of its own.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Prove up to 64 idle nodes
  gpuready.cluster.gpu_patrol:
    node_count: 64
"""

RETURN = r"""
ansible_facts:
  description: C(gpu_patrol). See docs/patrol.md.
  returned: unless skipped
  type: dict
  sample: {gpu_patrol: {probed: [gpu-1, gpu-2], deferred: [gpu-3], overdue: [], nodes: {}}}
succeeded:
  description: Whether the result lets the play pass.
  returned: unless skipped
  type: bool
msg:
  description: The result as text.
  returned: always
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._patrol.settings import parse
from ..module_utils._probe.launch.settings import parse as parse_probe

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    "node_count": {"type": "int"},
    "max_age": {"type": "str", "default": "7d"},
    "max_silence": {"type": "str", "default": "50h"},
    "reset": {"type": "list", "elements": "str", "default": []},
    "namespace": {"type": "str"},
    "monitoring": {"type": "str"},
    "dir": {"type": "str", "default": "~/.local/state/gpuready/patrol"},
    "textfile": {"type": "str"},
    "probe_settings": {"type": "dict", "default": {}},
    "report_dir": {"type": "str", "default": "reports"},
    "fail": {"type": "bool", "default": True},
}


def run(params: Params, task: Task) -> Result:
    # Every playbook loads this module to check its variables, and Ansible compiles each import anew.
    from ..module_utils._patrol import patrol

    probe = parse_probe({**params["probe_settings"], **{name: params[name] for name in CONNECTION_SPEC}})
    return patrol.run(parse(params), probe, task)


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
