#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: readiness_info
short_description: Wait until the cluster's GPUs are usable, and say which nodes' are not
description:
  - Waits until the operators and their operands have rolled out and every GPU is allocatable.
  - A fault of the whole cluster fails the task. A fault of some nodes is returned, so that the others can be probed.
  - Nodes that are NotReady are listed, not awaited. With C(--check) nothing is awaited.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
options:
  vendors:
    description: The vendors whose GPUs to wait for. The default is all. Falls back to the variable C(gpuready_vendors).
    type: list
    elements: str
    default: []
  after_change:
    description:
      - Something has just changed. All must then stay ready for a few seconds, since a rollout takes time to begin.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Wait for the GPUs
  gpuready.cluster.readiness_info:
  register: readiness
  failed_when: readiness is failed or readiness.findings | length > 0
"""

RETURN = r"""
findings:
  description: Why nodes cannot be used, each with C(scope), C(nodes), C(cause), C(evidence) and C(fix).
  returned: always
  type: list
  elements: dict
summary:
  description: The findings as text.
  returned: success
  type: str
not_ready:
  description: The GPU nodes that Kubernetes reports as NotReady.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._base.findings import describe
from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._install.site import TIMEOUT_SPEC
from ..module_utils._inventory.cards import parse_vendors
from ..module_utils._inventory.nodes import read_nodes
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import Access
from ..module_utils._kube.obstacles import settle
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._kube.watch import Watcher
from ..module_utils._site.readiness import check_for, list_not_ready

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **TIMEOUT_SPEC,
    "vendors": {"type": "list", "elements": "str", "default": []},
    "after_change": {"type": "bool", "default": False},
}


def run(params: Params, task: Task) -> Result:
    check = check_for(parse_vendors(params["vendors"]))
    with connect(Access.from_params(params)) as client, Watcher(client) as watcher:
        found = [] if task.check else settle(watcher, task, check, params["timeout"], params["after_change"])
        not_ready = list_not_ready(task, read_nodes(watcher))
    findings = [finding.as_json() for finding in found]
    summary = f"Some nodes cannot be used:\n{describe(findings)}" if findings else ""
    return {"findings": findings, "summary": summary, "not_ready": not_ready}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
