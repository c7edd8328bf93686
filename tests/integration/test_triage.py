"""Real gloo jobs in which one rank raises, is killed, stalls or loses its link, on Kubernetes and on Slurm."""

import json
from pathlib import Path

import pytest

from lab.layout import TORCH_IMAGE, TORCH_PYTHON, node_address
from lab.shell import run, until

LAB = "--nodes 5 --slurm"
NODES = ["gpu-1", "gpu-2", "gpu-3"]
PROGRAM = """
import datetime, os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
group = dist.new_group(timeout=datetime.timedelta(seconds=3))
for step in range(10**6):
    if step == 3 and dist.get_rank() == 1:
        print("under way", flush=True)
        if sys.argv[1] == "raises":
            raise KeyError("shard")
        if sys.argv[1] == "is-killed":
            os.kill(os.getpid(), 9)
        if sys.argv[1] == "stalls":
            time.sleep(600)
    dist.all_reduce(torch.ones(1000), group=group)
    time.sleep(0.05)
"""
FINE, BAD = "the nodes are fine; fix the job", "the node is bad"
CASES = [
    ("raises", "exception", FINE),
    ("is-killed", "killed", FINE),
    ("stalls", "rank-silent", FINE),
    ("loses-its-link", None, BAD),
]
OPTIONS = {"ddp_probe_quarantine": True, "ddp_probe_step_timeout": 3}


def written(lab, name):
    return json.loads((lab.reports / f"{name}.json").read_text())


def check(lab, play, cause, answer):
    culprit, triage = written(lab, "diagnosis")["culprit"], written(lab, "triage")
    assert (culprit and (culprit["rank"], culprit["node"], culprit["cause"])) == (cause and (1, "gpu-2", cause)), (
        play.output
    )
    bad = ["gpu-2"] if answer == BAD else []
    assert (triage["answer"], triage["nodes"], triage["quarantined"], bool(play.status)) == (
        answer,
        bad,
        bad,
        bool(bad),
    ), play.output
    assert triage.keys() >= json.loads((Path(__file__).parents[1] / "unit/stored/triage.v1.json").read_text()).keys()
    assert len(play.report["nodes"]) == 5


def pod(job, rank, how, first_address):
    """The program is not the container's first process, which cannot kill itself."""
    env = {
        "RANK": rank,
        "WORLD_SIZE": 3,
        "MASTER_ADDR": first_address,
        "MASTER_PORT": 29500,
        "GLOO_SOCKET_IFNAME": "eth0",
    }
    container = {
        "name": "pytorch",
        "image": TORCH_IMAGE,
        "command": ["sh", "-c", 'python3 -c "$0" "$1"; exit $?', PROGRAM, how],
        "env": [{"name": name, "value": str(value)} for name, value in env.items()],
    }
    metadata = {"name": f"{job}-{rank}", "labels": {"training.kubeflow.org/job-name": job}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": NODES[rank], "restartPolicy": "Never", "containers": [container]},
    }


@pytest.mark.parametrize(("how", "cause", "answer"), CASES)
def test_on_kubernetes(lab, fault, how, cause, answer):
    def failed():
        return lab.names("pods", "-l", f"training.kubeflow.org/job-name={how}", "--field-selector=status.phase=Failed")

    lab.apply(pod(how, 0, how, "127.0.0.1"))
    address = until("rank 0's address", lambda: lab.get("pod", f"{how}-0")["status"].get("podIP"))
    lab.apply(pod(how, 1, how, address), pod(how, 2, how, address))
    if answer == BAD:
        until("the job to run", lambda: "under way" in lab.kubectl("logs", f"{how}-1"))
        fault("cut", "gpu-2")
    until("the ranks to end", lambda: len(failed()) == (2 if how == "stalls" else 3))
    check(lab, lab.play("playbooks/triage.yml", diagnose_job=how, **OPTIONS), cause, answer)
    if how == "stalls":
        assert [rank["rank"] for rank in written(lab, "diagnosis")["ranks"] if rank["silent_since"]] == [1]
    lab.kubectl("delete", "pods", "--all", "--force")


@pytest.mark.parametrize(("how", "cause", "answer"), CASES)
def test_on_slurm(lab, fault, how, cause, answer):
    (lab.folder / "train.py").write_text(PROGRAM)
    # One runs under torchrun, and the others as srun's own tasks.
    torchrun = f"-m torch.distributed.run --nnodes=3 --node-rank=$SLURM_NODEID --master-addr={node_address('gpu-1')}"
    script = f"""#!/bin/sh
export WORLD_SIZE=3 MASTER_ADDR={node_address("gpu-1")} MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0
srun --wait=4 sh -c 'RANK=$SLURM_PROCID exec {TORCH_PYTHON} {torchrun if how == "is-killed" else ""} train.py {how}'
"""
    job = run(
        "sbatch", "--parsable", f"--chdir={lab.folder}", "--nodes=3", f"--nodelist={','.join(NODES)}", input=script
    ).strip()
    output, options = (
        lab.folder / f"slurm-{job}.out",
        {"diagnose_slurm_job": job, "ddp_probe_python": TORCH_PYTHON, **OPTIONS},
    )
    if answer == BAD:
        until("the job to run", lambda: output.exists() and "under way" in output.read_text())
        lab.play("playbooks/triage.yml", **options).failed("not proven", "gpu-1 is untested (busy", "Silent since")
        fault("cut", "gpu-2")
    until("the job to end", lambda: not run("squeue", "--noheader"))
    # The output of the node that is cut off does not reach srun.
    check(lab, lab.play("playbooks/triage.yml", **options), cause or "rank-silent", answer)


def test_a_job_that_slurm_has_forgotten_is_found_by_its_output(lab):
    (lab.folder / "slurm-987654.out").write_text("srun: error: gpu-4: task 1: Segmentation fault (core dumped)\n")
    lab.play("playbooks/diagnose.yml", diagnose_slurm_job=987654, env={"HOME": str(lab.folder)}).passed()
    assert written(lab, "diagnosis")["culprit"]["node"] == "gpu-4"
    lab.play("playbooks/diagnose.yml", diagnose_slurm_job="987653").failed("Slurm knows no job 987653")
