#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: amd_gpu
short_description: Install the AMD GPU operator and make the GPUs allocatable
description:
  - Installs the operator, with cert-manager where its chart needs that, and a NodeFeatureRule for cards that
    upstream's rule lacks. Gives each node pool a DeviceConfig and a checked exporter configuration.
  - A first install on MI50 cards takes chart v1.3.0. Other cards get v1.5.1.
  - An operator, DeviceConfig or device plugin that someone else installed is used as it is.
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
  pools:
    description:
      - Node pools, each with a DeviceConfig of its own. No node may be in two.
      - Without any, one DeviceConfig named C(gpus) covers every AMD GPU node.
      - Once it was set, a run without it is refused. V([]) removes what it made.
    type: list
    elements: dict
    suboptions:
      name:
        description: Name of the pool and of its DeviceConfig.
        type: str
        required: true
      selector:
        description: Labels of the pool's nodes.
        type: dict
        default: {}
      exporter_version:
        description: Overrides the exporter's version for this pool.
        type: str
      driver_version:
        description: Overrides the driver's version for this pool.
        type: str
      spec:
        description: Merged into this pool's DeviceConfig spec, last.
        type: dict
        default: {}
  spec:
    description:
      - Merged into every DeviceConfig's spec, for fields that have no option here.
      - Once it was set, a run without it is refused. V({}) removes what it made.
    type: dict
  extra_pci_ids:
    description:
      - PCI device IDs of further AMD cards to treat as GPUs, such as V(73ff).
      - Once it was set, a run without it is refused. V([]) removes what it made.
    type: list
    elements: str
  device_plugin_version:
    description: Tag of the device plugin and the node labeller. The default is a pin that suits the operator.
    type: str
  cert_manager_version:
    description: Exact version of cert-manager, where we install it.
    type: str
  driver_enabled:
    description:
      - Let the operator build and load the amdgpu driver. By default the nodes bring their own.
      - Once it was set, a run without it is refused. V(false) removes what it made.
    type: bool
  driver_version:
    description: Version of the driver that the operator builds, such as V(30.20.1).
    type: str
  driver_image:
    description: Repository, without a tag, to which the operator pushes the driver that it builds.
    type: str
  exporter_enabled:
    description: Run the metrics exporter.
    type: bool
    default: true
  exporter_version:
    description: Version of the exporter. The default is the operator's, or v1.3.0 in a pool with MI50 cards.
    type: str
  exporter_config:
    description:
      - The exporter's settings, with the keys of its C(config.json). They are checked against the exporter's version.
      - They are merged over the file where one is given. Otherwise they are merged over our defaults, which are every
        field, the pod's labels, the prefix C(amd_), and no profiler.
    type: dict
    default: {}
  exporter_config_file:
    description: An existing C(config.json) on the controller, of at most 1 MiB.
    type: str
  test_runner_enabled:
    description:
      - Run AMD's test runner, which tests a GPU that turns unhealthy.
      - Once it was set, a run without it is refused. V(false) removes what it made.
    type: bool
  partition_profiles:
    description:
      - The partition manager's C(gpu-config-profiles). With any, the manager runs.
      - A node chooses its profile with the label C(dcm.amd.com/gpu-config-profile).
      - Once it was set, a run without it is refused. V({}) removes what it made.
    type: dict
"""

EXAMPLES = r"""
- name: Make the AMD GPUs allocatable
  gpuready.cluster.amd_gpu:

- name: Keep an old pool on the old exporter
  gpuready.cluster.amd_gpu:
    pools:
      - name: mi50
        selector: {pool: mi50}
        exporter_version: v1.3.0
      - name: mi300x
        selector: {pool: mi300x}
    exporter_config:
      GPUConfig:
        CustomLabels: {CLUSTER_NAME: training}
"""

RETURN = r"""
operator:
  description: Its C(owner), C(namespace) and C(version), or null beside a device plugin that needs no operator.
  returned: success
  type: dict
pools:
  description: Pool name to its number of C(nodes) and its C(exporter) and C(device_plugin) versions.
  returned: success
  type: dict
findings:
  description: Why nodes cannot be used, each with C(scope), C(nodes), C(cause), C(evidence) and C(fix).
  returned: when the wait fails
  type: list
  elements: dict
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""


from ..module_utils._amd.component import COMPONENT
from ..module_utils._base.pools import POOL_SPEC
from ..module_utils._base.shipped import run_module
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._install.provider import OPERANDS_SPEC, RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    **OPERANDS_SPEC,
    "files": {"type": "dict", "default": {}},
    "pools": {
        "type": "list",
        "elements": "dict",
        "options": {
            **POOL_SPEC,
            "exporter_version": {"type": "str"},
            "driver_version": {"type": "str"},
            "spec": {"type": "dict", "default": {}},
        },
    },
    "spec": {"type": "dict"},
    "extra_pci_ids": {"type": "list", "elements": "str"},
    "device_plugin_version": {"type": "str"},
    "cert_manager_version": {"type": "str"},
    "driver_enabled": {"type": "bool"},
    "driver_version": {"type": "str"},
    "driver_image": {"type": "str"},
    "exporter_enabled": {"type": "bool", "default": True},
    "exporter_version": {"type": "str"},
    "exporter_config": {"type": "dict", "default": {}},
    "exporter_config_file": {"type": "str"},
    "test_runner_enabled": {"type": "bool"},
    "partition_profiles": {"type": "dict"},
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
