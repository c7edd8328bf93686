#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Check the variables before anything runs, and say which cluster they lead to
description:
  - Checks each role's variables and files as its module will, without a cluster, so that nothing is written first.
  - A variable that is nearly one of ours is an error that offers the right name. Any other that has one of our prefixes
    and is no task's result gets a warning.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
options:
  roles:
    description: The roles to check.
    type: list
    elements: str
    default: []
  components:
    description: Add every role that brings a cluster up to O(roles) and to O(playbook_tags).
    type: bool
    default: false
  acts_on:
    description: What to name. The default is nothing.
    type: str
    choices: [kubernetes, slurm, ssh, local]
  strict:
    description: Make every unknown variable that starts with C(gpuready_) an error.
    type: bool
    default: false
  playbook_tags:
    description:
      - The tags of the playbook's work. Given these, it refuses C(--tags) that select none of that work, and several
        hosts that would write the same reports.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Check the variables
  gpuready.cluster.preflight:
    roles: [nfd, amd_gpu, ddp_probe]
"""

RETURN = r"""
cluster:
  description: The cluster's name, or null without O(acts_on).
  returned: success
  type: str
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

import contextlib
import socket

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._kube.connection import Access, Connection
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._slurm import commands

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    "roles": {"type": "list", "elements": "str", "default": []},
    "components": {"type": "bool", "default": False},
    "acts_on": {"type": "str", "choices": ["kubernetes", "slurm", "ssh", "local"]},
    "strict": {"type": "bool", "default": False},
    "playbook_tags": {"type": "list", "elements": "str"},
}


def run(params: Params, task: Task) -> Result:
    """The action plugin checks the variables. The cluster is named here, where its credentials are."""
    if params["acts_on"] == "kubernetes":
        with contextlib.closing(Connection(Access.from_params(params))) as connection:
            return {"cluster": connection.cluster_name}
    if params["acts_on"] == "slurm":
        commands.require_programs()
        return {"cluster": commands.cluster_name()}
    return {"cluster": "the inventory's hosts" if params["acts_on"] == "ssh" else socket.gethostname()}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
