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
  - gpuready.cluster.options.operands
options:
  mode:
    description:
      - V(shared) lets pods share the adapters. V(host_device) moves whole adapters into pods. V(none) removes ours.
      - V(auto) is V(efa) with EFA adapters, and V(shared) with InfiniBand adapters or where interfaces are named.
    type: str
    choices: [auto, shared, host_device, efa, none]
    default: auto
  interfaces:
    description: Names of the RDMA interfaces on the nodes. Never name the management interface.
    type: list
    elements: str
    default: []
  subnet:
    description: Addresses for the pods' RDMA interfaces, such as V(192.168.240.0/22). RoCE needs them.
    type: str
  addresses_per_node:
    description: Addresses that each node takes from the subnet. The default, one for each interface, suits one pod.
    type: int
  mtu:
    description: MTU of the shared networks. The default is the interface's.
    type: int
  network_namespace:
    description: Namespace of the NetworkAttachmentDefinitions.
    type: str
    default: default
  driver_enabled:
    description: Let the operator replace the adapters' driver. That takes every Mellanox link of a node down.
    type: bool
    default: false
  driver_version:
    description: Tag of the DOCA driver. Without it, a first install takes our pin and an installed version stays.
    type: str
  spec:
    description: Merged into the NicClusterPolicy's spec, for fields that have no option here.
    type: dict
    default: {}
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

from functools import partial

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Json, Task
from ..module_utils._install.provider import OPERANDS_SPEC, RELEASE_SPEC
from ..module_utils._install.site import SITE_SPEC
from ..module_utils._kube.connection import CONNECTION_SPEC
from ..module_utils._kube.obstacles import apply_and_wait
from ..module_utils._rdma import readiness, stack
from ..module_utils._rdma.settings import parse

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **SITE_SPEC,
    **RELEASE_SPEC,
    **OPERANDS_SPEC,
    "mode": {"type": "str", "choices": ["auto", "shared", "host_device", "efa", "none"], "default": "auto"},
    "interfaces": {"type": "list", "elements": "str", "default": []},
    "subnet": {"type": "str"},
    "addresses_per_node": {"type": "int"},
    "mtu": {"type": "int"},
    "network_namespace": {"type": "str", "default": "default"},
    "driver_enabled": {"type": "bool", "default": False},
    "driver_version": {"type": "str"},
    "spec": {"type": "dict", "default": {}},
}


def run(params: Json, task: Task) -> Json:
    return apply_and_wait(params, task, partial(stack.apply, settings=parse(params)), readiness.obstacles)


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
