"""The probe when it is the probe that cannot go on. No node is blamed, and nothing keeps running."""

import os
import signal
import time
from pathlib import Path

import pytest

from lab.shell import until

LAB = "--nodes 3"


def running(lab):
    return lab.names("pods", "--field-selector=status.phase=Running")


def hang(lab, fault, **variables):
    """A probe in a round that hangs."""
    fault("cut", "gpu-1")
    process = lab.start("playbooks/probe.yml", **variables)
    assert any("Round 2" in line for line in process.stdout)
    time.sleep(0.5)
    assert len(running(lab)) == 3
    return process


def causes(play):
    assert (play.report["verdict"], play.report["findings"]) == ("inconclusive", []), play.output
    return [problem["cause"] for problem in play.report["problems"]]


@pytest.mark.parametrize(
    ("variables", "cause", "message"),
    [
        ({"ddp_probe_image": "localhost/missing:1"}, "image-pull", "localhost/missing:1"),
        ({"ddp_probe_container": {"resources": {"requests": {"cpu": "64"}}}}, "unschedulable", "OutOfcpu"),
        ({"ddp_probe_python": "/usr/bin/false"}, "agent-start|container-start", "exit 1|agent ended|attach"),
        ({"ddp_probe_namespace": "nowhere"}, "probe-error", '"nowhere" not found'),
        ({"ddp_probe_nodes": "gpu-7"}, "probe-error", "Did you mean gpu-"),
        ({"ddp_probe_backend": "nccl", "ddp_probe_nodes": "gpu-1"}, "no-gpus", "No GPU is known"),
    ],
)
def test_what_cannot_start_ends_the_wait_with_its_cause(lab, variables, cause, message):
    play = lab.probe(**variables).failed()
    assert set(causes(play)) <= set(cause.split("|"))
    assert any(text in play.text for text in message.split("|")), play.output
    assert (lab.names("pods"), lab.names("configmaps")) == ([], ["kube-root-ca.crt"])


def test_killing_ansible_playbook_removes_the_pods(lab, fault):
    with hang(lab, fault) as process:
        process.kill()
    until("the pods to go", lambda: lab.names("pods") == [] and len(lab.names("configmaps")) == 1, seconds=30)
    assert not (lab.reports / "ddp_probe.json").exists()


def test_killing_the_worker_too_ends_the_agents_and_the_next_run_tidies_up(lab, fault):
    with hang(lab, fault) as process:
        workers = [
            pid for path in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in path.read_text().split()
        ]
        for pid in (*workers, process.pid):
            os.kill(int(pid), signal.SIGKILL)
    until("the agents to end", lambda: not running(lab), seconds=30)
    fault("clear")
    assert lab.probe(gpuready_in_process=False).passed().report["verdict"] == "pass"
    assert (lab.names("pods"), lab.names("configmaps")) == ([], ["kube-root-ca.crt"])


def test_a_pod_deleted_in_mid_round_blames_nobody_and_a_second_run_keeps_off(lab, fault, tmp_path):
    process = hang(lab, fault)
    second = lab.probe(gpuready_report_dir=str(tmp_path)).failed("busy")
    assert "Round" not in second.output
    lab.kubectl("delete", "pods", "--field-selector=spec.nodeName=gpu-1", "--wait=false")
    play = lab.finish(process).failed("deleted")
    assert (causes(play), play.unhealthy) == (["agent-lost"], {"gpu-1": "untested"})


def test_an_api_server_restart_in_mid_round_blames_nobody(lab, fault):
    process = hang(lab, fault)
    fault("api")
    play = lab.finish(process).failed()
    assert (causes(play), set(play.unhealthy.values())) == (["agent-lost"], {"untested"})
    until("the agents to end", lambda: not running(lab))
