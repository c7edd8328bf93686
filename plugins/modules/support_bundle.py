#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: support_bundle
short_description: Collect the GPU components' objects and logs for a vendor's support
description:
  - Runs C(oc adm inspect) on the nodes, the components' namespaces and their custom resources. It changes nothing in
    the cluster, and C(oc) leaves out the values of Secrets.
requirements:
  - openshift-client
  - oc
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
options:
  path:
    description: A folder on the host where the task runs. Each bundle gets a new folder in it.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Collect a bundle
  gpuready.cluster.support_bundle:
    path: reports
"""

RETURN = r"""
path:
  description: The bundle's folder.
  returned: success
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import Access
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._site.support import collect

ARGUMENT_SPEC = {**CONNECTION_SPEC, "path": {"type": "path", "required": True}}


def run(params: Params, task: Task) -> Result:
    with connect(Access.from_params(params)) as client:
        return {"path": collect(client, task, params["path"])}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
