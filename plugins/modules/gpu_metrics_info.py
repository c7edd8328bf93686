#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_metrics_info
short_description: Name the first broken hop between a GPU exporter and an HPA
description:
  - Walks V(exporter), V(scrape-target), V(series), V(workload-labels), V(custom-metrics-api) and V(hpa), and fails
    at the first that is broken, with its fix. It works on a cluster that this collection did not set up.
  - An empty list from the custom metrics API is a failure, unless the workload has no running pods.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.monitoring
options:
  workloads:
    description: The workloads to follow. The default is each that an HPA scales on a GPU metric.
    type: list
    elements: dict
    suboptions:
      name:
        description: Name of the workload.
        type: str
        required: true
      namespace:
        description: Its namespace.
        type: str
        default: default
      kind:
        description: Its kind.
        type: str
        choices: [Deployment, StatefulSet]
        default: Deployment
  wait_seconds:
    description: Go on asking for this long before failing.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Find out why the inference servers do not scale
  gpuready.cluster.gpu_metrics_info:
    workloads:
      - {name: inference, namespace: serving}
"""

RETURN = r"""
hops:
  description: Each hop's name in C(hop), whether it is C(ok), its C(evidence), and for a broken one the C(fix).
  returned: always
  type: list
  elements: dict
broken:
  description: The name of the broken hop, or null.
  returned: always
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import Access
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._metrics.chain import Question, prove
from ..module_utils._metrics.workloads import WORKLOAD_SPEC, Workload

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    "monitoring": {"type": "str"},
    "workloads": {"type": "list", "elements": "dict", "options": WORKLOAD_SPEC},
    "wait_seconds": {"type": "int", "default": 0},
}


def run(params: Params, task: Task) -> Result:
    workloads = [Workload.from_params(item) for item in params["workloads"] or ()] or None
    with connect(Access.from_params(params)) as client:
        return prove(client, task, Question(params["monitoring"], workloads), params["wait_seconds"])


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
