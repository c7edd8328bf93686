#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rdma_network
short_description: Offer RDMA adapters to pods
description:
  - Installs NVIDIA's Network Operator with a device plugin and, given a subnet, Multus, an IP pool and the networks.
    On AWS it installs the EFA plugin.
  - Nothing that can take a node's management link down happens unless it is asked for.
  - A NicClusterPolicy or RDMA plugin that someone else installed is used as it is.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.timeout
  - gpuready.cluster.options.site
  - gpuready.cluster.options.images
  - gpuready.cluster.options.release
  - gpuready.cluster.options.guard
  - gpuready.cluster.options.operands
options:
  mode:
    description:
      - V(shared) lets pods share the adapters. V(host_device) moves whole adapters into pods. V(none) removes ours.
      - V(auto) is V(efa) with EFA adapters, and V(shared) with InfiniBand adapters or where interfaces are named.
      - The default is V(auto).
    type: str
    choices: [auto, shared, host_device, efa, none]
  interfaces:
    description:
      - Names of the RDMA interfaces on the nodes. Never name the management interface.
      - Once it was set, a run without it is refused. V([]) removes what it made.
    type: list
    elements: str
  subnet:
    description:
      - Addresses for the pods' RDMA interfaces, such as V(192.168.240.0/22). RoCE needs them.
      - Once it was set, a run without it is refused. V(none) removes what it made.
    type: str
  addresses_per_node:
    description: Addresses that each node takes from the subnet. The default, one for each interface, suits one pod.
    type: int
  mtu:
    description: MTU of the shared networks. The default is the interface's.
    type: int
  network_namespace:
    description:
      - Namespace of the NetworkAttachmentDefinitions.
      - The default is V(default).
    type: str
  driver_enabled:
    description:
      - Let the operator replace the adapters' driver. That takes every Mellanox link of a node down.
      - Once it was set, a run without it is refused. V(false) removes what it made.
    type: bool
  driver_version:
    description: Tag of the DOCA driver. Without it, a first install takes our pin and an installed version stays.
    type: str
  spec:
    description:
      - Merged into the NicClusterPolicy's spec, for fields that have no option here.
      - Once it was set, a run without it is refused. V({}) removes what it made.
    type: dict
"""

EXAMPLES = r"""
- name: Offer InfiniBand or EFA adapters
  gpuready.cluster.rdma_network:

- name: Give each training pod its node's two RoCE adapters
  gpuready.cluster.rdma_network:
    mode: host_device
    interfaces: [ens1f0np0, ens2f0np0]
    subnet: 192.168.240.0/22
"""

RETURN = r"""
mode:
  description: The mode in effect, or V(theirs) where someone else offers the adapters.
  returned: success
  type: str
changes:
  description: Each change's C(action) and C(object), and whether the server C(validated) it.
  returned: changed
  type: list
  elements: dict
"""


from ..module_utils._base.shipped import run_module
from ..module_utils._install.guard import GUARD_SPEC
from ..module_utils._install.provider import OPERANDS_SPEC, RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._rdma.component import COMPONENT

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **GUARD_SPEC,
    **OPERANDS_SPEC,
    "mode": {"type": "str", "choices": ["auto", "shared", "host_device", "efa", "none"]},
    "interfaces": {"type": "list", "elements": "str"},
    "subnet": {"type": "str"},
    "addresses_per_node": {"type": "int"},
    "mtu": {"type": "int"},
    "network_namespace": {"type": "str"},
    "driver_enabled": {"type": "bool"},
    "driver_version": {"type": "str"},
    "spec": {"type": "dict"},
}


parse = COMPONENT.parse
run = COMPONENT.run


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
