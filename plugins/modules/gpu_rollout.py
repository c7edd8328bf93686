#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_rollout
short_description: Change drivers and layouts node by node, with the probe as the gate
description:
  - Takes the play's C(amd_gpu_*), C(nvidia_gpu_*), C(rdma_network_*) and C(ddp_probe_*) variables. Each node that they
    change is cordoned, probed, changed, probed again and given back. A node that gets worse is put back, and stops it.
  - Its state is in the cluster, so a rerun goes on, and a run with the old variables rolls back.
  - Writes C(gpu_rollout.json) on the controller. With C(--check) it prints the waves.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.guard
options:
  wave:
    description: The most nodes that it holds out of service at one time.
    type: int
    default: 2
  deadline:
    description:
      - How long after its cordon a node's jobs are evicted, as a time with its unit. Disruption budgets hold.
      - The default is to wait for as long as they run.
    type: str
  vendors:
    description: The vendors to change. The default is those detected. Falls back to the variable C(gpuready_vendors).
    type: list
    elements: str
    default: []
  roles:
    description: Internal. The action plugin passes the roles' settings here.
    type: dict
    default: {}
  probe_settings:
    description: Internal. The action plugin passes the probe's settings here.
    type: dict
    default: {}
  report_dir:
    description: Folder on the controller for the report. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
  fail:
    description:
      - Fail the task if the rollout has stopped.
      - Ansible keeps no facts from a failed task, so the role turns this off and fails in a task of its own.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Roll a new driver, eight nodes at a time
  gpuready.cluster.gpu_rollout:
    wave: 8
  vars:
    nvidia_gpu_driver_version: 580.173.02
"""

RETURN = r"""
ansible_facts:
  description: C(gpu_rollout). See docs/rollout.md.
  returned: unless in check mode
  type: dict
  sample: {gpu_rollout: {succeeded: true, nodes: {gpu-1: {state: done}}}}
succeeded:
  description: Whether the result lets the play pass.
  returned: always
  type: bool
msg:
  description: The result or the plan as text.
  returned: always
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Error, Params, Result, Task
from ..module_utils._base.text import words
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._inventory.cards import parse_vendors
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._probe.launch.settings import parse as parse_probe
from ..module_utils._rollout.settings import parse

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **GUARD_SPEC,
    "wave": {"type": "int", "default": 2},
    "deadline": {"type": "str"},
    "vendors": {"type": "list", "elements": "str", "default": []},
    "roles": {"type": "dict", "default": {}},
    "probe_settings": {"type": "dict", "default": {}},
    "report_dir": {"type": "str", "default": "reports"},
    "fail": {"type": "bool", "default": True},
}


def run(params: Params, task: Task) -> Result:
    # Every playbook loads this module to check its variables, and Ansible compiles each import anew.
    from ..module_utils._rollout import rollout

    probe = parse_probe({**params["probe_settings"], **{name: params[name] for name in CONNECTION_SPEC}})
    if probe.launcher != "kubernetes":
        raise Error(f"A rollout needs Kubernetes, and ddp_probe_launcher is {probe.launcher}.")
    vendors = parse_vendors(params["vendors"]) if words(params["vendors"]) else []
    return rollout.run(parse(params), probe, params["roles"], vendors, params["allow_disruption"], task)


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
