"""Each module and playbook for Kubernetes, in-process and shipped, on a small cluster and a large one."""

import json
import statistics

import yaml

from lab.driver import running_lab
from lab.layout import ROOT

from .bulk import add_nodes
from .timing import with_memory

EXAMPLE = yaml.safe_load((ROOT / "examples/autoscale.yml").read_text())
MODULES = {
    "preflight": {"roles": ["nfd", "amd_gpu", "nvidia_gpu", "rdma_network", "gpu_metrics", "gpu_autoscale"]},
    "cluster_info": {},
    "readiness_info": {},
    "nfd": {},
    "amd_gpu": {},
    "nvidia_gpu": {},
    "rdma_network": {},
    "gpu_metrics": {"install": True},
    "gpu_autoscale": {"workloads": EXAMPLE["gpu_autoscale_workloads"]},
    "gpu_metrics_info": {},
}
# The other modules are each the one task of a playbook.
PLAYBOOKS = [
    "site.yml --skip-tags ddp_probe",
    "site.yml --check",
    "playbooks/probe.yml -e ddp_probe_nodes=gpu-5,gpu-6",
    "playbooks/diagnose.yml -e diagnose_namespace=serving -e diagnose_selector=app=inference",
    "playbooks/mirror.yml",
    "playbooks/uninstall.yml --check -e gpuready_allow_disruption=true",
]


def _row(lab, turns, title, *arguments):
    cells = []
    for in_process in (True, False):
        runs = [with_memory(lab, *arguments, gpuready_in_process=in_process, **EXAMPLE) for __ in range(turns)]
        cells.append(f"{statistics.median(run[0] for run in runs):6.2f} s {max(run[1] for run in runs):4.0f} MB")
    print(f"  {' | '.join(cells)}  {title}", flush=True)


def _table(lab, turns, heading):
    print(f"{heading}, in-process and shipped:", flush=True)
    path = lab.folder / "module.yml"
    for name, options in MODULES.items():
        tasks = [{f"gpuready.cluster.{name}": options}]
        path.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
        _row(lab, turns, name, path)
    for command in PLAYBOOKS:
        _row(lab, turns, command, *command.split())
    _row(lab, 1, "playbooks/support.yml", "playbooks/support.yml")


def interfaces(turns):
    with running_lab("--nodes", 6, "--gpus", "mixed", "--workload") as lab:
        print(f"First site.yml: {lab.converge(**EXAMPLE).passed().seconds:.1f} s", flush=True)
        _table(lab, min(turns, 3), "6 nodes")
        removal = lab.play("playbooks/uninstall.yml", gpuready_allow_disruption=True).passed()
        print(f"uninstall.yml: {removal.seconds:.1f} s", flush=True)
        lab.converge(**EXAMPLE).passed()
        lab.fault("controllers")
        add_nodes(lab, ["gpu-1", "gpu-6"], range(1000))
        _table(lab, 1, "1006 nodes")


BENCHMARKS = {"interfaces": interfaces}
