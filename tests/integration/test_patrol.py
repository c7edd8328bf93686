"""Nights of patrol on six nodes, with real Prometheus and Slurm. The tests follow each other."""

import json
import shlex
import time
from pathlib import Path

import pytest

from lab.layout import API, DEBIAN, ROOT, STATE, TORCH_PYTHON
from lab.preload import SLOW_START
from lab.shell import run, until
from plugins.module_utils._patrol import dashboard

LAB = "--nodes 6 --slurm --adapters none"
NODES = [f"gpu-{number}" for number in range(1, 7)]
PLACE = {"ddp_probe_namespace": "gpuready-probe"}


@pytest.fixture(scope="module")
def account(lab):
    """The environment of the example's account, which has the least rights."""
    lab.converge(gpu_metrics_install=True, gpu_metrics_interval=2).passed()
    lab.kubectl("apply", "-f", ROOT / "examples/rbac/probe.yml", "-f", ROOT / "examples/patrol-cronjob.yml")
    lab.kubectl("patch", "cronjob", "patrol", "-n", "gpuready-probe", "-p", '{"spec": {"suspend": true}}')
    token = lab.kubectl("create", "token", "probe", "-n", "gpuready-probe").strip()
    return {
        "KUBECONFIG": None,
        "K8S_AUTH_HOST": API,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_SSL_CA_CERT": str(STATE / "api.crt"),
    }


def patrol(lab, *arguments, **variables):
    """Each run has a new folder for its reports, as in AWX."""
    folder = lab.folder / str(time.monotonic_ns())
    play = lab.play(
        "playbooks/patrol.yml",
        *arguments,
        **{"gpu_patrol_node_count": 2, "gpuready_report_dir": str(folder), **variables},
    )
    assert (folder / "gpu_patrol.html").exists(), play.output
    return play, json.loads((folder / "gpu_patrol.json").read_text())


def conditions(lab):
    return {
        node["metadata"]["name"]: (item["status"], item["reason"])
        for node in lab.get("nodes")["items"]
        for item in node["status"]["conditions"]
        if item["type"] == "GpuProven"
    }


def query(lab, expression):
    (pod,) = lab.get("pods", "-n", "monitoring", "-l", "app.kubernetes.io/name=prometheus")["items"]
    answer = run(
        DEBIAN / "usr/bin/promtool",
        "query",
        "instant",
        "-o",
        "json",
        f"http://{pod['status']['podIP']}:9090",
        expression,
    )
    return [series["metric"] for series in json.loads(answer)]


def firing(lab):
    return sorted(
        (alert["alertname"], alert.get("node")) for alert in query(lab, 'ALERTS{alertname=~"GpuNode.*|GpuPatrol.*"}')
    )


def test_runs_of_two_cover_the_idle_nodes_and_a_busy_one_once_it_is_free(lab, account):
    assert "Would probe gpu-1, gpu-2." in lab.play("playbooks/patrol.yml", "--check", gpu_patrol_node_count=2).text
    with lab.gpu_pod("gpu-3"):
        results = [patrol(lab, env=account, **PLACE) for __ in range(3)]
    assert [(play.status, result["probed"], result["deferred"], result["overdue"]) for play, result in results] == [
        (0, ["gpu-1", "gpu-2"], ["gpu-3"], []),
        (0, ["gpu-4", "gpu-5"], ["gpu-3"], []),
        (0, ["gpu-1", "gpu-6"], ["gpu-3"], []),
    ], results[0][0].output
    assert "WARNING" not in results[0][0].output
    play, result = patrol(lab, env=account, **PLACE)
    assert (play.status, result["probed"], list(result["nodes"])[-2:]) == (0, ["gpu-2", "gpu-3"], ["gpu-2", "gpu-3"])
    assert conditions(lab) == dict.fromkeys(NODES, ("True", "Proven"))
    assert len(lab.get("events", "--field-selector=reason=GpuProven")["items"]) == 6
    stored = json.loads((Path(__file__).parents[1] / "unit/stored/gpu_patrol.v1.json").read_text())
    assert (stored.keys() - result.keys(), stored["nodes"]["gpu-1"].keys() - result["nodes"]["gpu-1"].keys()) == (
        set(),
        set(),
    )


def test_a_slowed_node_is_caught_by_its_history_and_its_alert_ends_with_its_release(lab, account, fault):
    fault("slow", "gpu-4", "--mbit", "300")
    play, result = patrol(lab, ddp_probe_quarantine=True, **PLACE)
    assert [(item["nodes"], item["cause"]) for item in result["findings"]] == [(["gpu-4", "gpu-5"], "below-floor")]
    assert (bool(play.status), conditions(lab)["gpu-4"]) == (True, ("Unknown", "Suspect"))

    play, result = patrol(lab, ddp_probe_quarantine=True, **PLACE)
    assert [(item["nodes"], item["cause"]) for item in result["findings"]] == [(["gpu-4"], "slow-node")], play.output
    assert conditions(lab) == {**dict.fromkeys(NODES, ("True", "Proven")), "gpu-4": ("False", "Faulty")}
    until("the alert", lambda: firing(lab) == [("GpuNodeFailed", "gpu-4")])
    assert [title for title, __, expression, __, __ in dashboard.PANELS if not query(lab, expression)] == []
    assert lab.names("configmaps", "-A", "-l", "grafana_dashboard=1") == ["gpuready-dashboard"]

    fault("clear")
    play, result = patrol(lab, ddp_probe_quarantine=True, **PLACE)
    assert (play.status, "gpu-4: released" in play.text, conditions(lab)["gpu-4"]) == (0, True, ("True", "Proven"))
    until("the alert to end", lambda: not firing(lab))


def test_a_job_that_takes_a_node_defers_it_and_an_overdue_node_and_a_stopped_patrol_alert(lab, account):
    late = {"gpu_patrol_max_age": "1s", "gpu_patrol_max_silence": "1s", "ddp_probe_nodes": "gpu-1,gpu-2", **PLACE}
    process = lab.start("playbooks/patrol.yml", **late, **SLOW_START)
    names = until("the probe's pods", lambda: lab.names("pods", "-n", "gpuready-probe"))
    assert lab.get("pod", names[0], "-n", "gpuready-probe")["spec"]["priority"] < -(10**9)
    lab.kubectl("delete", "pods", "--all", "-n", "gpuready-probe", "--force")
    lab.finish(process).passed()
    result = json.loads((lab.reports / "gpu_patrol.json").read_text())
    assert (result["probed"], result["deferred"], result["overdue"]) == ([], ["gpu-1", "gpu-2"], NODES)
    assert set(conditions(lab).values()) == {("Unknown", "Overdue")}
    until(
        "the alerts", lambda: firing(lab) == [*(("GpuNodeOverdue", node) for node in NODES), ("GpuPatrolStopped", None)]
    )


def test_on_slurm_it_runs_in_the_gap_before_a_pending_job(lab, fault):
    submit = ("sbatch", "--parsable", "--exclusive", "--output=/dev/null")
    running = run(*submit, "--nodelist=gpu-6", "--time=10", "--wrap=sleep 600").strip()
    until("the first job to run", lambda: run("squeue", "--noheader", "--states=RUNNING"))
    pending = run(*submit, "--nodes=6", "--time=60", "--wrap=true").strip()
    start = until(
        "a start for the second", lambda: run("squeue", "--noheader", f"--jobs={pending}", "--format=%S").strip("N/A\n")
    )
    line = (ROOT / "examples/patrol.scrontab").read_text().splitlines()[-1]
    options = {"ddp_probe_python": TORCH_PYTHON, "gpu_patrol_dir": str(lab.folder / "patrol")}
    play, result = patrol(lab, *shlex.split(line)[7:], **options)
    assert (play.status, result["probed"], result["deferred"]) == (0, ["gpu-1", "gpu-2"], ["gpu-6"]), play.output
    assert run("squeue", "--noheader", f"--jobs={pending}", "--format=%S").strip() <= start
    run("scancel", pending, running)
    run(DEBIAN / "usr/bin/promtool", "check", "rules", lab.folder / "patrol/alerts.yml")
    assert 'gpuready:patrol_nodes{state="healthy"} 2' in (lab.folder / "patrol/gpu_patrol.prom").read_text()

    fault("slow", "gpu-1", "--mbit", "300")
    options.update(ddp_probe_launcher="slurm", ddp_probe_nodes="gpu-1,gpu-2")
    patrol(lab, **options)[0].failed("below-floor")
    patrol(lab, gpu_patrol_reset="GPU-1, gpu-2", **options)[0].passed()


def test_uninstall_removes_the_conditions_and_the_history(lab, account):
    assert len(lab.names("configmaps", "-n", "gpuready-probe")) > 2
    lab.play("playbooks/uninstall.yml").passed()
    assert (conditions(lab), lab.names("configmaps", "-n", "gpuready-probe")) == ({}, ["kube-root-ca.crt"])
