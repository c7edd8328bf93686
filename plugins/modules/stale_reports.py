#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stale_reports
short_description: Move the last run's reports aside
description:
  - Renames them to C(*.previous), so that a run that fails before its own probe leaves no old verdict looking current.
extends_documentation_fragment:
  - gpuready.cluster.options
options:
  beside_the_probe:
    description: Another job whose reports go too.
    type: str
    choices: [triage, gpu_patrol, gpu_rollout]
  report_dir:
    description: Folder on the controller for the reports. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
"""

EXAMPLES = r"""
- name: Leave no old verdict
  gpuready.cluster.stale_reports:
"""

RETURN = r""" # """

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Error, Params, Result, Task

ARGUMENT_SPEC = {
    "beside_the_probe": {"type": "str", "choices": ["triage", "gpu_patrol", "gpu_rollout"]},
    "report_dir": {"type": "str", "default": "reports"},
}


def run(params: Params, task: Task) -> Result:
    raise Error("stale_reports works on the controller's files, so it runs only through its action plugin.")


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
