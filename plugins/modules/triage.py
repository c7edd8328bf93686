#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: triage
short_description: Say whether a failed job's nodes or the job itself is at fault
description:
  - Probes the free nodes of a diagnosed job beside idle partners, and gives one answer.
  - The probe takes the play's C(ddp_probe_*) variables, and writes its usual reports. It quarantines only with
    C(ddp_probe_quarantine), and only what it finds faulty itself.
  - Writes C(triage.json) on the controller. With C(--check) it is skipped.
extends_documentation_fragment:
  - gpuready.cluster.options
options:
  diagnosis:
    description: The result of M(gpuready.cluster.log_info).
    type: dict
    required: true
  report_dir:
    description: Folder on the controller for the reports. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
"""

EXAMPLES = r"""
- name: Probe the nodes of a job that log_info has read
  gpuready.cluster.triage:
    diagnosis: "{{ result_of_log_info }}"
"""

RETURN = r"""
ansible_facts:
  description: C(triage), and the probe's C(ddp_probe) if it ran.
  returned: unless skipped
  type: dict
  sample: {triage: {answer: the node is bad, why: "gpu-3: node-unreachable", nodes: [gpu-3], quarantined: []}}
succeeded:
  description: Whether the nodes are proven fine.
  returned: unless skipped
  type: bool
msg:
  description: The answer and its reason.
  returned: always
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task

ARGUMENT_SPEC = {"diagnosis": {"type": "dict", "required": True}, "report_dir": {"type": "str", "default": "reports"}}


def run(params: Params, task: Task) -> Result:
    """The action plugin does the work, since it needs the play's variables."""
    return {}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
