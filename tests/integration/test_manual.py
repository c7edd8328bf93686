"""The manual's examples, read from its pages and run as they are written."""

import json
import re
import shlex
import subprocess

import pytest
import yaml

from lab.layout import NODE_VENV, ROOT, TORCH_IMAGE, TORCH_PYTHON
from lab.shell import run, until

LAB = "--nodes 3 --gpus nvidia --adapters roce --slurm --workload"
TEXT = "\n".join(page.read_text() for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))))
COMMANDS = list(dict.fromkeys(line.strip() for line in re.findall(r"^\$ (ansible[^#\n]*)", TEXT, re.MULTILINE)))
BLOCKS = [yaml.safe_load(block) for block in re.findall(r"^```yaml\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)]
OWN = {"nvidia_gpu_driver_enabled": True, "gpu_metrics_interval": 1, "gpu_autoscale_window": 3}
SCALE = ("scale", "deployment", "inference", "-n", "serving")
# Each of these leaves something that the next command, without its variables, would be refused for removing.
UNDO = {
    "nvidia_sharing.yml": {"nvidia_gpu_pools": [], "nvidia_gpu_counters_file": "none"},
    "autoscale.yml": {"gpu_autoscale_workloads": []},
    "rdma.yml": {"rdma_network_mode": "none"},
}


def test_every_block_of_variables_is_accepted_and_every_task_runs(ansible, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "accepted").mkdir()
    report = (ROOT / "tests/unit/stored/ddp_probe.h100.v1.json").read_text()
    (tmp_path / "accepted/ddp_probe.json").write_text(report)
    check = {"gpuready.cluster.preflight": {"roles": ["ddp_probe"], "components": True, "strict": True}}
    finding = {"nodes": ["gpu-1"], "cause": "slow-node", "fix": "Mend it."}
    facts = {"set_fact": {"ddp_probe": {**json.loads(report), "findings": [finding]}, "cacheable": True}}
    variables = [{**check, "vars": block} for block in BLOCKS if isinstance(block, dict)]
    tasks = [task for block in BLOCKS if isinstance(block, list) for task in block]
    assert len(variables) > 5
    assert "gpu-1: slow-node. Mend it." in ansible.tasks([*variables, facts, *tasks]).passed().text


@pytest.fixture(scope="module")
def site(lab):
    """What the manual takes the reader to have, and the words that stand for the reader's own."""
    lab.kubectl(*SCALE, "--replicas=0")
    lab.converge(**OWN).passed()
    lab.kubectl("label", "nodes", "--all", "delivery=2027-01")
    lab.kubectl("create", "namespace", "train")
    until("its account", lambda: lab.names("serviceaccounts", "-n", "train"))
    job = ("create", "job", "llama", "-n", "train", f"--image={TORCH_IMAGE}", "--", "sh", "-c", "echo step 1")
    lab.kubectl(*job)
    lab.kubectl("wait", "-n", "train", "job/llama", "--for=condition=complete")
    number = run("sbatch", "--parsable", "--wait", f"--chdir={lab.folder}", "--wrap=echo step 1").strip()
    (lab.folder / "my-site.yml").write_text("gpuready_image_registry: mirror.example\n")
    (lab.folder / "bench_pmwd.py").write_text("")
    own = {"slurm_sweep_workdir": str(lab.folder), "slurm_sweep_dir": str(lab.folder), "slurm_sweep_cpus_per_task": 1}
    own.update(gpuready_report_dir=str(lab.reports), **OWN)
    words = {"gpu-17,gpu-18,gpu-19": "gpu-1,gpu-2,gpu-3", "=8h": "=5s", "1234": number, "~/venv": str(NODE_VENV)}
    words["=reports/"] = f"={lab.reports}/"
    return own, {**words, "my-site.yml": str(lab.folder / "my-site.yml")}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_succeeds(lab, site, command):
    own, words = site
    for word, meant in words.items():
        command = command.replace(word, meant)
    argv = shlex.split(command)
    if "autoscale.yml" in command:
        lab.kubectl(*SCALE, "--replicas=1")
    if "slurm_job" in command:
        own = {**own, "ddp_probe_python": TORCH_PYTHON}
    if argv[0] == "ansible-playbook":
        argv = [*lab.ansible_playbook, *argv[1:], "-e", json.dumps(own)]
    done = subprocess.run(argv, cwd=ROOT, env=lab.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for example, variables in UNDO.items():
        if example in command:
            lab.converge(**variables, **OWN).passed()
            lab.kubectl(*SCALE, "--replicas=0")
            until("its pods to end", lambda: not lab.names("pods", "-n", "serving"))
