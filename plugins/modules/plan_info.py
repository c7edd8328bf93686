#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: plan_info
short_description: Rehearse every role of site.yml, and refuse what would hurt before anything is written
description:
  - Works out what each role would change with the play's variables, on one look at the cluster, and writes nothing.
  - Fails if something would go only because a variable is not set, or would be taken from a workload that uses it.
  - The roles that C(--tags) and C(--skip-tags) leave out are not rehearsed.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.guard
options:
  vendors:
    description: The vendors to bring up. The default is those detected. Falls back to the variable C(gpuready_vendors).
    type: list
    elements: str
    default: []
  roles:
    description: Internal. The action plugin passes the roles' settings here.
    type: dict
    default: {}
  chosen:
    description: Internal. The action plugin passes the roles that the tags let run here.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Stop here if bringing the cluster up would take anything away
  gpuready.cluster.plan_info:
"""

RETURN = r"""
idle:
  description: The roles that have nothing to do.
  returned: success
  type: list
  elements: str
ready:
  description: Whether the GPUs are usable already, and no role is about to change that.
  returned: success
  type: bool
done:
  description: Whether they are, and no role has anything to do.
  returned: success
  type: bool
will_change:
  description: Whether a role would change something.
  returned: success
  type: bool
scans:
  description: What NFD found in the nodes, which spares M(gpuready.cluster.ddp_probe) reading that again.
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._base.text import words
from ..module_utils._install.cluster import open_cluster
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._inventory.cards import parse_vendors
from ..module_utils._inventory.scans import pack
from ..module_utils._kube.connection import Access
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._site import plan

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **GUARD_SPEC,
    "vendors": {"type": "list", "elements": "str", "default": []},
    "roles": {"type": "dict", "default": {}},
    "chosen": {"type": "list", "elements": "str", "default": []},
}


def run(params: Params, task: Task) -> Result:
    vendors = parse_vendors(params["vendors"]) if words(params["vendors"]) else []
    with open_cluster(Access.from_params(params)) as cluster:
        made = plan.make(cluster, task, params["roles"], params["chosen"], vendors, params["allow_disruption"])
        return {**made._asdict(), "scans": pack(node.scan for node in cluster.nodes if node.scan)}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
