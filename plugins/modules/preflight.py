#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Check the variables of several roles before any of them runs
description:
  - Checks each role's variables and files as its module will, without a cluster, so that nothing is written first.
  - A variable that is nearly one of ours is an error that offers the right name.
  - If the probe is to run, it moves the last reports aside, so that a run that fails early leaves no old verdict.
extends_documentation_fragment:
  - gpuready.cluster.options
options:
  roles:
    description: The roles to check.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Check the variables
  gpuready.cluster.preflight:
    roles: [nfd, amd_gpu, ddp_probe]
"""

RETURN = r"""
vendors:
  description: The vendors that C(gpuready_vendors) names. It is empty where they are to be detected.
  returned: success
  type: list
  elements: str
given:
  description: For each role, the options that a variable sets.
  returned: success
  type: dict
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Error, Json, Task

ARGUMENT_SPEC = {"roles": {"type": "list", "elements": "str", "required": True}}


def run(params: Json, task: Task) -> Json:
    raise Error("preflight reads the play's variables, so it runs only through its action plugin.")


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
