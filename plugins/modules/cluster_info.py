#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_info
short_description: Describe a cluster's GPU nodes and components
description:
  - Reads the distribution, the GPU nodes and the installed components, with no request for single nodes.
  - GPU nodes are found by the PCI devices that NFD reports, so one whose GPUs are not allocatable is still listed.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
"""

EXAMPLES = r"""
- name: Look at the cluster
  gpuready.cluster.cluster_info:
  register: cluster

- name: Show the GPU nodes
  ansible.builtin.debug:
    var: cluster.nodes
"""

RETURN = r"""
distribution:
  description: One of openshift, rke2, k3s, k0s, eks, gke, aks, microk8s and kubernetes.
  returned: success
  type: str
version:
  description: The API server's version.
  returned: success
  type: str
vendors:
  description: The vendors whose GPUs were found.
  returned: success
  type: list
  elements: str
  sample: [amd]
nodes:
  description: Name to description, for each GPU node.
  returned: success
  type: dict
  sample:
    gpu-1: {vendor: amd, cards: {MI50: 2}, allocatable: 2, driver_loaded: true, rdma_adapters: 0, ready: true}
unknown_cards:
  description: PCI IDs of AMD display devices that are not known as GPUs.
  returned: success
  type: list
  elements: str
rdma:
  description: Whether a GPU node has an RDMA adapter, or the Network Operator is there.
  returned: success
  type: bool
components:
  description:
    - Name to C(owner), C(namespace) and C(version), for each component that exists.
    - The owner is V(gpuready), V(Helm), V(OLM), V(Argo CD), V(Flux) or V(unknown).
  returned: success
  type: dict
  sample:
    nfd: {owner: gpuready, namespace: node-feature-discovery, version: v0.19.0}
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Params, Result, Task
from ..module_utils._inventory import distribution
from ..module_utils._inventory.nodes import read_nodes
from ..module_utils._inventory.report import describe_node
from ..module_utils._kube.client import connect
from ..module_utils._kube.connection import Access
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._kube.watch import Watcher
from ..module_utils._site.installed import installed_addons

ARGUMENT_SPEC = CONNECTION_SPEC


def run(params: Params, task: Task) -> Result:
    with connect(Access.from_params(params)) as client, Watcher(client) as watcher:
        nodes = read_nodes(watcher)
        components = {name: item.as_json() for name, item in installed_addons(client).items()}
        return {
            "distribution": distribution.detect(nodes),
            "version": client.request("GET", "/version").get("gitVersion"),
            "vendors": sorted({vendor.name for node in nodes for vendor in node.vendors}),
            "nodes": {node.name: describe_node(node) for node in nodes if node.vendors},
            "unknown_cards": sorted({card for node in nodes for card in node.unknown_cards()}),
            "rdma": any(node.adapters for node in nodes if node.vendors) or "network-operator" in components,
            "components": components,
        }


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
