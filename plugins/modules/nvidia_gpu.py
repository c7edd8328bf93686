#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_gpu
short_description: Install the NVIDIA GPU operator and make the GPUs allocatable
description:
  - Installs the operator and its ClusterPolicy with what the distribution needs, and sets MIG and time-slicing by pool.
  - On OpenShift the values are merged into the ClusterPolicy's spec, which spells them as the chart does.
  - An operator, ClusterPolicy or device plugin that someone else installed is used as it is.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
  - gpuready.cluster.options.release
  - gpuready.cluster.options.guard
  - gpuready.cluster.options.operands
  - gpuready.cluster.options.files
options:
  driver_enabled:
    description: Let the operator install the driver. The default is yes, unless a node had one at the first install.
    type: bool
  driver_version:
    description:
      - Version of the driver that the operator installs. On nodes with a driver of their own it needs
        O(driver_enabled).
      - Without it, a version that was set stays. With V(none), and at first, it is that of the operator's release.
    type: str
  toolkit_enabled:
    description: Let the operator install the container toolkit. The default is yes, unless the nodes' image has it.
    type: bool
  exporter_enabled:
    description: Run dcgm-exporter.
    type: bool
    default: true
  counters_file:
    description:
      - A DCGM counters file on the controller, of at most 1 MiB. It replaces the exporter's own list.
      - Once it was set, a run without it is refused. V(none) removes what it made.
    type: str
  mig_strategy:
    description: The default is V(single), or V(mixed) where a pool's profile cuts GPUs into unlike parts.
    type: str
    choices: [single, mixed]
  pools:
    description:
      - Node pools that share their GPUs. No node may be in two. A node that joins later needs another run.
      - Once it was set, a run without it is refused. V([]) removes what it made.
    type: list
    elements: dict
    suboptions:
      name:
        description: Name of the pool.
        type: str
        required: true
      selector:
        description: Labels of the pool's nodes.
        type: dict
        default: {}
      mig_profile:
        description: A profile of the MIG manager, such as V(all-1g.10gb).
        type: str
      time_slices:
        description: How many pods may share each GPU.
        type: int
        default: 1
"""

EXAMPLES = r"""
- name: Make the NVIDIA GPUs allocatable
  gpuready.cluster.nvidia_gpu:

- name: Cut up the inference nodes' GPUs
  gpuready.cluster.nvidia_gpu:
    pools:
      - name: inference
        selector: {pool: inference}
        mig_profile: all-1g.10gb
"""

RETURN = r"""
operator:
  description: Its C(owner), C(namespace) and C(version), or null beside a device plugin that needs no operator.
  returned: success
  type: dict
driver:
  description: V(host) or V(operator), or null where the settings are someone else's.
  returned: success
  type: str
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""


from ..module_utils._base.pools import POOL_SPEC
from ..module_utils._base.shipped import run_module
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._install.provider import OPERANDS_SPEC, RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._nvidia.component import COMPONENT

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    **OPERANDS_SPEC,
    "files": {"type": "dict", "default": {}},
    "driver_enabled": {"type": "bool"},
    "driver_version": {"type": "str"},
    "toolkit_enabled": {"type": "bool"},
    "exporter_enabled": {"type": "bool", "default": True},
    "counters_file": {"type": "str"},
    "mig_strategy": {"type": "str", "choices": ["single", "mixed"]},
    "pools": {
        "type": "list",
        "elements": "dict",
        "options": {
            **POOL_SPEC,
            "mig_profile": {"type": "str"},
            "time_slices": {"type": "int", "default": 1},
        },
    },
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
