#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: standalone_probe
short_description: Write the probe as one file that a job can run on its own nodes
description:
  - Writes C(ddp_probe.pyz) on the controller. It needs only Python and torch, and no rights on the cluster.
  - The play's floors, waivers and other C(ddp_probe_*) variables that judge a result are built in.
extends_documentation_fragment:
  - gpuready.cluster.options
options:
  report_dir:
    description: Folder on the controller for the file. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
"""

EXAMPLES = r"""
- name: Write ddp_probe.pyz
  gpuready.cluster.standalone_probe:
"""

RETURN = r"""
path:
  description: The file.
  returned: success
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task

ARGUMENT_SPEC = {"report_dir": {"type": "str", "default": "reports"}}


def run(params: Params, task: Task) -> Result:
    """The action plugin does the work, since it needs the collection's files."""
    return {}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
