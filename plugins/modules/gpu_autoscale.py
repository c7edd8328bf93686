#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_autoscale
short_description: Scale workloads on their pods' GPU use
description:
  - Installs prometheus-adapter with explicit rules, and gives each workload an HPA. The version, namespace and values
    are the adapter chart's. It needs the series of M(gpuready.cluster.gpu_metrics).
  - If someone else serves the custom metrics API, that is left alone, and the rules that it needs are printed.
  - A workload that requests no GPU, or that has another autoscaler, is refused.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
  - gpuready.cluster.options.release
  - gpuready.cluster.options.guard
  - gpuready.cluster.options.monitoring
options:
  workloads:
    description:
      - The workloads to scale.
      - Once it was set, a run without it is refused. V([]) removes what it made.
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
      min_replicas:
        description: The fewest replicas.
        type: int
        default: 1
      max_replicas:
        description: The most replicas.
        type: int
        required: true
      metric:
        description: What to scale on.
        type: str
        choices: [gpu_utilization, gpu_memory_used_bytes, gpu_power_watts]
        default: gpu_utilization
      target:
        description: The average for a pod to keep to, such as V(70) percent or V(40Gi).
        type: str
        default: "70"
      behavior:
        description: The HPA's C(behavior), which limits how fast it scales.
        type: dict
  window:
    description: Seconds over which a pod's metric is averaged. It must hold at least two of the metrics' intervals.
    type: int
    default: 120
  prometheus_url:
    description: Where the adapter asks. The default is the Service of the server that was found.
    type: str
  wait:
    description: Wait until each HPA is scaling, and name the broken hop if it is not.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Keep the inference servers' GPUs about 60% busy
  gpuready.cluster.gpu_autoscale:
    workloads:
      - {name: inference, namespace: serving, max_replicas: 8, target: 60}
"""

RETURN = r"""
rules:
  description: The adapter rules that these workloads need.
  returned: success
  type: list
  elements: dict
hops:
  description: The hops that were walked, as M(gpuready.cluster.gpu_metrics_info) returns them.
  returned: when it waited
  type: list
  elements: dict
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._install.provider import RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._metrics.adapter import METRICS
from ..module_utils._metrics.autoscaling import COMPONENT
from ..module_utils._metrics.workloads import WORKLOAD_SPEC

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    "monitoring": {"type": "str"},
    "workloads": {
        "type": "list",
        "elements": "dict",
        "options": {
            **WORKLOAD_SPEC,
            "min_replicas": {"type": "int", "default": 1},
            "max_replicas": {"type": "int", "required": True},
            "metric": {"type": "str", "choices": list(METRICS), "default": "gpu_utilization"},
            "target": {"type": "str", "default": "70"},
            "behavior": {"type": "dict"},
        },
    },
    "window": {"type": "int", "default": 120},
    "prometheus_url": {"type": "str"},
    "wait": {"type": "bool", "default": True},
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
