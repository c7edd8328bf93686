"""What a researcher can run: the probe like their job, with one namespace's rights, and as one file inside a job."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from lab.layout import API, NODE_PYTHON, NODE_VENV, ROOT, STATE, TORCH_IMAGE
from lab.shell import until

LAB = "--nodes 6 --slurm"
FOUR = ["gpu-2", "gpu-3", "gpu-4", "gpu-5"]


def test_a_job_that_needs_its_own_environment_and_mount_is_probed_like_it_with_one_namespaces_rights(lab):
    lab.kubectl("create", "namespace", "train")
    lab.kubectl("create", "serviceaccount", "researcher", "-n", "train")
    lab.kubectl(
        "create", "rolebinding", "researcher", "--clusterrole=admin", "--serviceaccount=train:researcher", "-n", "train"
    )
    lab.kubectl("create", "secret", "generic", "paths", "--from-literal=python=/packages", "-n", "train")
    (packages,) = NODE_VENV.glob("lib/*/site-packages")
    # This Python finds torch only through the variable, in the mount.
    container = {
        "name": "train",
        "image": TORCH_IMAGE,
        "command": ["false"],
        "env": [{"name": "PYTHONPATH", "valueFrom": {"secretKeyRef": {"name": "paths", "key": "python"}}}],
        "volumeMounts": [{"name": "packages", "mountPath": "/packages"}],
    }
    sidecar = {"name": "daemon", "image": "busybox:1.36"}
    pod = {
        "restartPolicy": "Never",
        "containers": [container, sidecar],
        "volumes": [{"name": "packages", "hostPath": {"path": str(packages)}}],
    }
    lab.apply(
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "llama", "namespace": "train"},
            "spec": {"suspend": True, "template": {"spec": pod}},
        }
    )
    token = lab.kubectl("create", "token", "researcher", "-n", "train").strip()
    env = {
        "KUBECONFIG": None,
        "K8S_AUTH_HOST": API,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_SSL_CA_CERT": str(STATE / "api.crt"),
    }
    options = {"env": env, "ddp_probe_nodes": "gpu-1,gpu-2", "ddp_probe_python": f"{NODE_PYTHON}/bin/python3"}

    play = lab.probe(ddp_probe_like="train/llama", ddp_probe_env={"PYTHONNOUSERSITE": 1}, **options).passed()
    assert (play.report["verdict"], "sees only namespace train" in play.text) == ("pass", True)
    assert lab.names("pods", "-n", "train") == []
    lab.probe(ddp_probe_namespace="train", **options).failed("inconclusive", "No module named 'torch'")
    lab.probe(ddp_probe_like="train/lama", **options).failed("no Pod or job of that name")
    lab.probe(ddp_probe_namespace="train", ddp_probe_backend="nccl", **options).failed("their GPUs are unknown")


def test_gpus_that_are_offered_by_claim_are_claimed_and_nobody_is_blamed(lab):
    devices = [{"name": f"gpu-{number}", "attributes": {"type": {"string": "amdgpu"}}} for number in range(2)]
    spec = {
        "driver": "gpu.amd.com",
        "nodeName": "gpu-6",
        "pool": {"name": "gpu-6", "generation": 1, "resourceSliceCount": 1},
        "devices": devices,
    }
    common = {"apiVersion": "resource.k8s.io/v1", "metadata": {"name": "gpu.amd.com"}}
    lab.apply({**common, "kind": "DeviceClass", "spec": {}}, {**common, "kind": "ResourceSlice", "spec": spec})
    process = lab.start("playbooks/probe.yml", ddp_probe_backend="nccl")
    # The lab has no DRA driver, so the pod gets its node and its devices, and never starts.
    (pod,) = until(
        "the pod to be scheduled", lambda: [pod for pod in lab.get("pods")["items"] if pod["spec"].get("nodeName")]
    )
    (claim,) = lab.get("resourceclaims")["items"]
    lab.kubectl("delete", "pod", pod["metadata"]["name"], "--force")
    assert (pod["spec"]["nodeName"], len(claim["status"]["allocation"]["devices"]["results"])) == ("gpu-6", 2)
    play = lab.finish(process).failed("inconclusive")
    assert (play.found, lab.names("priorityclasses", "--field-selector=metadata.name!=system-node-critical")) == (
        [],
        ["system-cluster-critical"],
    )
    lab.kubectl("delete", "resourceslices", "--all")


@pytest.fixture(scope="module")
def archive(lab):
    """A copy, in a folder that has nothing else."""
    lab.play("playbooks/standalone.yml").passed()
    assert lab.play("playbooks/standalone.yml").passed().changed == 0
    (lab.folder / "job").mkdir()
    return lab.folder / "job" / shutil.copy(lab.reports / "ddp_probe.pyz", lab.folder / "job")


def rows(output):
    return dict(re.findall(r"^  (\S+) +(healthy|faulty|suspect|untested) ", output, re.MULTILINE))


def test_under_sbatch_training_follows_a_pass_and_a_slow_node_is_named(lab, archive, fault):
    def submit():
        flags = ("--wait", "--parsable", f"--chdir={archive.parent}", "--nodes=4", f"--nodelist={','.join(FOUR)}")
        done = subprocess.run(
            ["sbatch", *flags, ROOT / "examples/probe-first.sbatch", "echo", "training"],
            env=lab.env,
            capture_output=True,
            text=True,
            check=False,
        )
        job = done.stdout.strip()
        return done.returncode, (archive.parent / f"slurm-{job}.out").read_text(), archive.parent / f"probe-{job}"

    status, output, __ = submit()
    assert (status, rows(output), output.count("training\n")) == (0, dict.fromkeys(FOUR, "healthy"), 4), output
    fault("slow", "gpu-5", "--mbit", "300")
    status, output, reports = submit()
    assert (status, rows(output)["gpu-5"], "training\n" in output) == (1, "faulty", False), output
    assert [item["nodes"] for item in json.loads((reports / "ddp_probe.json").read_text())["findings"]] == [["gpu-5"]]
    assert "slow-node" in (reports / "ddp_probe.html").read_text()


def test_a_node_that_never_shows_up_or_drops_out_is_named(lab, archive):
    script = f"""
        [ $SLURMD_NODENAME = gpu-4 ] && exit
        [ $SLURMD_NODENAME = gpu-5 ] && (sleep 3; pkill -9 -P $$ -f -- --agent) &
        exec python3 {archive} --timeout-sec 6"""
    flags = ("--nodes=4", f"--nodelist={','.join(FOUR)}", f"--chdir={archive.parent}")
    done = subprocess.run(
        ["srun", *flags, "sh", "-c", script], env=lab.env, capture_output=True, text=True, check=False
    )
    assert (done.returncode, rows(done.stdout)) == (
        2,
        dict(zip(FOUR, ["healthy", "healthy", "untested", "untested"], strict=True)),
    ), done.stdout + done.stderr
    assert ("gpu-4: node-absent" in done.stdout, "It dropped out" in done.stdout) == (True, True)


def test_as_an_init_container_it_lets_training_start_or_names_a_slow_node(lab, archive, fault):
    lab.kubectl("create", "configmap", "ddp-probe", f"--from-file={archive}")
    lab.kubectl("label", "nodes", *FOUR, "pool=research")
    service, job = yaml.safe_load((ROOT / "examples/probe-first-job.yml").read_text())["items"]
    spec = job["spec"]["template"]["spec"]
    for container in (*spec["initContainers"], *spec["containers"]):
        container.update(image=TORCH_IMAGE, resources={})
    # The lab has no GPUs to spread the pods by. It has no DNS either, so rank 0's address comes in a ConfigMap.
    spec["nodeSelector"] = {"pool": "research"}
    spec["affinity"] = {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"job-name": "train"}}}
            ]
        }
    }
    spec["initContainers"][0]["env"][1] = {
        "name": "MASTER_ADDR",
        "valueFrom": {"configMapKeyRef": {"name": "dns", "key": "address"}},
    }
    first = ("-l", "batch.kubernetes.io/job-completion-index=0")

    def probe():
        lab.apply(service, job)
        address = until(
            "rank 0's address",
            lambda: [pod["status"]["podIP"] for pod in lab.get("pods", *first)["items"] if "podIP" in pod["status"]],
        )
        lab.kubectl("create", "configmap", "dns", f"--from-literal=address={address[0]}")
        until("the job to end", lambda: lab.get("job", "train")["status"].get("conditions"))
        output = lab.kubectl("logs", "-c", "probe", "--tail=-1", *first)
        succeeded = lab.get("job", "train")["status"].get("succeeded", 0)
        lab.kubectl("delete", "job/train", "configmap/dns", "--cascade=foreground")
        return succeeded, rows(output)

    assert probe() == (4, dict.fromkeys(FOUR, "healthy"))
    fault("slow", "gpu-5", "--mbit", "300")
    assert probe() == (0, {**dict.fromkeys(FOUR, "healthy"), "gpu-5": "faulty"})
