"""Where the lab keeps things, and the addresses inside its namespaces."""

import hashlib
import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAB = ROOT / "tests/lab/lab"
UPSTREAM = Path(os.environ.get("GPUREADY_UPSTREAM") or ROOT.parent / "shared/upstream").resolve()

PROGRAMS = ROOT / ".lab/programs"
HELM3 = PROGRAMS / "helm3/bin"
OLD_TORCH = PROGRAMS / "old-torch/bin"
# The nodes have a Python of their own, as a training image does, and a virtual environment of it with torch.
NODE_PYTHON = PROGRAMS / "node-python"
NODE_VENV = PROGRAMS / "node-venv"
TORCH_PYTHON = str(NODE_VENV / "bin/python")
CNI = PROGRAMS / "conda/lib/cni"
DEBIAN = PROGRAMS / "debian"
LOCK = ROOT / ".lab/lock"
LAST_LOG = ROOT / ".lab/last.log"
STATE = ROOT / ".lab/state"
KUBECONFIG = STATE / "kubeconfig"
# A tmpfs that only the lab's own processes see, so that etcd and containerd leave nothing on disk.
SCRATCH = STATE / "scratch"
# The percentage at which the GPUs that pods hold appear to work.
LOAD = STATE / "load"
CGROUP = "gpuready-lab-" + hashlib.sha256(bytes(ROOT)).hexdigest()[:8]

HUB = "10.77.0.1"
API = f"https://{HUB}:6443"
CHART_PORT = 8879
CHART_REPOSITORY = f"http://{HUB}:{CHART_PORT}"
TORCH_IMAGE = "localhost/torch:1"
MAX_NODES = 32


class LabError(Exception):
    pass


def node_names(count):
    return [f"gpu-{index}" for index in range(1, count + 1)]


def node_index(name):
    return int(name.rpartition("-")[2])


def node_address(name):
    return f"10.77.0.{10 + node_index(name)}"


def pod_subnet(name):
    return f"10.79.{node_index(name)}.0/24"


def hardware(name):
    """The folder that plays the node's /sys. The node sees it as /run/hardware."""
    return STATE / "hardware" / name


def options():
    return json.loads((STATE / "options.json").read_text())


def rack_of(name):
    """The nodes are dealt to the racks two at a time, so that their names do not simply follow the racks."""
    racks = options()["racks"]
    return f"rack-{(node_index(name) - 1) // 2 % racks + 1}" if racks else None


def environment():
    """The environment of the lab's own programs, and of `lab run`."""
    folders = [
        # Slurm's jobs inherit this path, and must find torch on it.
        NODE_VENV / "bin",
        Path(sys.prefix) / "bin",
        PROGRAMS / "conda/bin",
        STATE / "slurm/bin",
        DEBIAN / "usr/bin",
        PROGRAMS / "oc/bin",
    ]
    inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    return {
        **inherited,
        "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin", "/sbin"]),
        "KUBECONFIG": str(KUBECONFIG),
        "SLURM_CONF": str(STATE / "slurm/slurm.conf"),
        "ANSIBLE_INVENTORY": str(STATE / "inventory.yml"),
        "HELM_CACHE_HOME": str(STATE / "helm"),
        "HELM_CONFIG_HOME": str(STATE / "helm"),
        "KUBECACHEDIR": str(STATE / "kubectl"),
    }
