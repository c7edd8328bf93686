#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_metrics
short_description: Collect GPU metrics as one set of series for both vendors
description:
  - Gives the cluster's Prometheus Operator, VictoriaMetrics or OpenShift user-workload monitoring a scrape for each GPU
    exporter, recording rules and alerts, labelled and placed so that its selectors take them up.
  - Where there is no monitoring it says so and goes on, unless asked to install kube-prometheus-stack. The version,
    namespace and values are that chart's.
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
  enabled:
    description: With V(false), our scrapes and rules are removed.
    type: bool
    default: true
  install:
    description: Install kube-prometheus-stack where the cluster has no monitoring.
    type: bool
    default: false
  interval:
    description: Seconds between scrapes, and between evaluations of the rules.
    type: int
    default: 30
  alerts:
    description: Add alerts for ECC errors, XIDs, overheating, an unhealthy GPU and a silent exporter.
    type: bool
    default: true
  wait:
    description: Wait until the series arrive, and name the broken hop if they do not.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Collect GPU metrics, with a new Prometheus if there is none
  gpuready.cluster.gpu_metrics:
    install: true
"""

RETURN = r"""
monitoring:
  description: The server that is used, or null.
  returned: success
  type: str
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
from ..module_utils._metrics.stack import COMPONENT

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    "monitoring": {"type": "str"},
    "enabled": {"type": "bool", "default": True},
    "install": {"type": "bool", "default": False},
    "interval": {"type": "int", "default": 30},
    "alerts": {"type": "bool", "default": True},
    "wait": {"type": "bool", "default": True},
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
