#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ddp_probe
short_description: Prove that distributed training works, or name the node, GPU or link at fault
description:
  - Starts one agent on each idle node. Checks each node, runs all-reduces inside nodes and between pairs, then a size
    sweep and a DDP step on all nodes that passed. It removes what it created.
  - Writes C(ddp_probe.json), C(ddp_probe.html) and C(ddp_probe.xml) (JUnit) on the controller.
  - It changes nothing unless asked to label or quarantine. With C(--check) it checks its options and is skipped.
extends_documentation_fragment:
  - gpuready.cluster.options
  - gpuready.cluster.options.connection
  - gpuready.cluster.options.files
  - gpuready.cluster.options.images
  - gpuready.cluster.options.slurm
options:
  launcher:
    description: How the agents are started. V(ssh) takes its hosts from the inventory, and V(local) is this machine.
    type: str
    choices: [kubernetes, slurm, ssh, local]
    default: kubernetes
  backend:
    description: V(nccl) is RCCL on AMD. V(gloo) tests the network alone and needs no GPUs.
    type: str
    choices: [nccl, gloo]
    default: nccl
  nodes:
    description:
      - Node names, as a list or separated by commas. They are probed even when cordoned or tainted.
      - The default is every GPU node, or with V(gloo) and no GPU nodes, every schedulable node.
      - With V(slurm), a busy node that is named is queued for. With V(ssh), these are the inventory's hosts or groups.
    type: list
    elements: str
    default: []
  selector:
    description:
      - With V(kubernetes), probe only the nodes with these labels. A mapping, or text as C(kubectl -l) takes it.
    type: raw
  node_count:
    description: With V(slurm), queue for this many nodes of Slurm's choosing. It does not go with named nodes.
    type: int
  partners:
    description:
      - Probe up to this many idle nodes of the same kind beside O(nodes), so that one or two can be judged.
      - With V(slurm), named nodes that are busy are then left out, and not queued for.
    type: int
    default: 0
  hosts:
    description: Internal. The action plugin passes the inventory's SSH settings here.
    type: dict
    default: {}
  vendors:
    description: Limits the default nodes to these vendors'. Falls back to the variable C(gpuready_vendors).
    type: list
    elements: str
    default: []
  image:
    description: An image with torch 2.3 or newer. The default is a pinned one that suits the cards and driver.
    type: str
  python:
    description: The Python that has torch, where the agents run.
    type: str
    default: python3
  namespace:
    description: An existing namespace for the pods. The default is the connection's own.
    type: str
  like:
    description:
      - A Pod, Job, JobSet, Kubeflow or Volcano job, as C(namespace/name). The probe then runs in that namespace, with
        the job's image, environment, devices, claims, networks, mounts, sidecars and runtime class.
    type: str
  queue:
    description:
      - A Kueue LocalQueue in that namespace. The pods then go through it and the scheduler, at the lowest priority.
      - A queue that would let them preempt is refused. A node whose pod is not admitted counts as busy.
    type: str
  env:
    description: Environment variables for the ranks, such as C(NCCL_SOCKET_IFNAME).
    type: dict
    default: {}
  pod:
    description: Merged into each pod, for example to set C(spec.hostNetwork) or C(spec.runtimeClassName).
    type: dict
    default: {}
  container:
    description: Merged into each pod's container, for example to set C(resources).
    type: dict
    default: {}
  rdma_resources:
    description: RDMA resources for each pod, by name to count. The default is all that its node offers; V({}) is none.
    type: dict
  networks:
    description: Multus networks for each pod, one entry for each device. The default is those of the resources.
    type: list
    elements: str
  step_timeout:
    description: Seconds after which one step counts as hung.
    type: float
    default: 120
  start_timeout:
    description: Seconds allowed for pulling the image or waiting in the queue, and again for importing torch.
    type: int
    default: 1800
  all_pairs:
    description: Test every pair of nodes, in N-1 rounds (N where N is odd).
    type: bool
    default: false
  duration:
    description:
      - Burn the nodes in for this long after they have passed, such as V(8h) or V(90m). The limit is 14 days.
      - A node that fails is dropped, and the rest go on.
    type: str
  floors:
    description:
      - For words of a card's name, the least that each figure may be. These replace the floors in docs/gpus.md.
      - The figures are C(tflops), C(burn_tflops), C(memory_gbs), C(upload_gbs) and C(download_gbs). V(0) is no floor.
    type: dict
    default: {}
  collectives:
    description: Further collectives to sweep, of V(all_gather), V(reduce_scatter), V(broadcast) and V(all_to_all).
    type: list
    elements: str
    default: []
  max_bytes:
    description: The largest message, such as V(2G). The default is 8G with V(nccl) and 4M with V(gloo).
    type: str
  cpu_ranks:
    description: Ranks on each node with V(gloo). With V(nccl) there is one for each GPU.
    type: int
    default: 1
  min_busbw:
    description: Floor for the peak bus bandwidth of all nodes together, in GB/s.
    type: float
  min_pair_busbw:
    description: Floor for the bus bandwidth of a pair of nodes, in GB/s.
    type: float
  min_bisection_busbw:
    description: Floor in GB/s for what crosses between two halves of the nodes, with all their pairs at work.
    type: float
  topology:
    description:
      - A mapping from each switch's name to the nodes below it, or the keys of node labels from the spine down.
      - Without it, well-known labels or Slurm's topology are used. It orders the pairs and names switches.
    type: raw
  baseline_file:
    description:
      - An earlier C(ddp_probe.json) on the controller. Falling well short of its speeds is a finding.
      - A node that it lacks is compared with the nodes of its kind. If that leaves nothing to compare, the probe is
        inconclusive.
    type: str
  replay:
    description:
      - An earlier C(ddp_probe.json) on the controller. Its record of trials is judged again, under this release's
        rules and the floors, waivers and rules given now. No cluster is touched, and no node labelled or quarantined.
      - Nodes for which the record has too little are V(untested), with the cause V(record-incomplete).
    type: str
  rules:
    description: JMESPath expressions that must be true of the report, as a list or a mapping from names.
    type: raw
  waive:
    description:
      - Causes to report as hints, not faults. docs/causes.md marks those that may be waived.
      - A waiver hides that check's own finding, and never a failed trial or a slow node.
    type: list
    elements: str
    default: []
  label_nodes:
    description: Set the label C(gpuready.cluster/probe) to each tested node's state.
    type: bool
    default: false
  quarantine:
    description: Cordon or drain V(faulty) nodes, and test again and release those that we hold. Nothing is evicted.
    type: bool
    default: false
  quarantine_limit:
    description: The most nodes that we hold in quarantine at one time.
    type: int
    default: 2
  report_dir:
    description: Folder on the controller for the reports. Falls back to the variable C(gpuready_report_dir).
    type: str
    default: reports
  known_findings:
    description: Findings of M(gpuready.cluster.readiness_info). Their nodes are reported as faulty and not probed.
    type: list
    elements: dict
    default: []
  known_scans:
    description: The C(scans) of M(gpuready.cluster.plan_info), which spare reading NFD's objects again.
    type: list
    elements: dict
    default: []
  pass_if_all_busy:
    description: Only warn where nothing was tested because every node is busy.
    type: bool
    default: false
  fail:
    description:
      - Fail the task on the verdicts V(fail) and V(inconclusive).
      - Ansible keeps no facts from a failed task, so the role turns this off and fails in a task of its own.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Probe every idle GPU node
  gpuready.cluster.ddp_probe:

- name: Hold new nodes to the speed of the old ones
  gpuready.cluster.ddp_probe:
    nodes: gpu-17,gpu-18,gpu-19,gpu-20
    all_pairs: true
    min_pair_busbw: 300
    rules:
      RDMA is used: contains(groups[0].transports, 'GPUDirect')
"""

RETURN = r"""
ansible_facts:
  description: The result.
  returned: unless skipped
  type: dict
  contains:
    ddp_probe:
      description: The report without its detail. See docs/report.md.
      returned: always
      type: dict
      sample: {schema_version: 1, verdict: pass, nodes: {gpu-1: {state: healthy}}, findings: [], allreduce: []}
succeeded:
  description: Whether the verdict lets the play pass.
  returned: unless skipped
  type: bool
msg:
  description: The verdict and the findings, as text.
  returned: always
  type: str
"""

from ..module_utils._base.shipped import run_module
from ..module_utils._base.task import Error, Params, Result, Task
from ..module_utils._install.site import IMAGES_SPEC
from ..module_utils._kube.options import CONNECTION_SPEC
from ..module_utils._probe.launch.settings import parse
from ..module_utils._probe.settings import replay_path
from ..module_utils._slurm.placement import SLURM_SPEC

ARGUMENT_SPEC = {
    **CONNECTION_SPEC,
    **IMAGES_SPEC,
    **SLURM_SPEC,
    "files": {"type": "dict", "default": {}},
    "launcher": {"type": "str", "choices": ["kubernetes", "slurm", "ssh", "local"], "default": "kubernetes"},
    "backend": {"type": "str", "choices": ["nccl", "gloo"], "default": "nccl"},
    "nodes": {"type": "list", "elements": "str", "default": []},
    "selector": {"type": "raw"},
    "node_count": {"type": "int"},
    "partners": {"type": "int", "default": 0},
    "hosts": {"type": "dict", "default": {}},
    "vendors": {"type": "list", "elements": "str", "default": []},
    "image": {"type": "str"},
    "python": {"type": "str", "default": "python3"},
    "namespace": {"type": "str"},
    "like": {"type": "str"},
    "queue": {"type": "str"},
    "env": {"type": "dict", "default": {}},
    "pod": {"type": "dict", "default": {}},
    "container": {"type": "dict", "default": {}},
    "rdma_resources": {"type": "dict"},
    "networks": {"type": "list", "elements": "str"},
    "step_timeout": {"type": "float", "default": 120},
    "start_timeout": {"type": "int", "default": 1800},
    "all_pairs": {"type": "bool", "default": False},
    "duration": {"type": "str"},
    "floors": {"type": "dict", "default": {}},
    "collectives": {"type": "list", "elements": "str", "default": []},
    "max_bytes": {"type": "str"},
    "cpu_ranks": {"type": "int", "default": 1},
    "min_busbw": {"type": "float"},
    "min_pair_busbw": {"type": "float"},
    "min_bisection_busbw": {"type": "float"},
    "topology": {"type": "raw"},
    "baseline_file": {"type": "str"},
    "replay": {"type": "str"},
    "rules": {"type": "raw"},
    "waive": {"type": "list", "elements": "str", "default": []},
    "label_nodes": {"type": "bool", "default": False},
    "quarantine": {"type": "bool", "default": False},
    "quarantine_limit": {"type": "int", "default": 2},
    "report_dir": {"type": "str", "default": "reports"},
    "known_findings": {"type": "list", "elements": "dict", "default": []},
    "known_scans": {"type": "list", "elements": "dict", "default": []},
    "pass_if_all_busy": {"type": "bool", "default": False},
    "fail": {"type": "bool", "default": True},
}


def run(params: Params, task: Task) -> Result:
    settings = parse(params)
    if task.check:
        return {"skipped": True, "msg": "The probe does not run with --check."}
    if replay_path(params):
        raise Error("A replay reads a file on the controller, so it runs only through the action plugin.")
    # Every site.yml loads this module to check its options, and Ansible compiles each import anew.
    from ..module_utils._probe.launch.by_name import run_probe

    return {"report": run_probe(settings, task)}


def main() -> None:
    run_module(ARGUMENT_SPEC, run)


if __name__ == "__main__":
    main()
