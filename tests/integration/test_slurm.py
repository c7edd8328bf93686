"""The probe and sweeps on real Slurm, and the probe over real SSH."""

import csv
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from lab.layout import NODE_VENV, ROOT, TORCH_PYTHON
from lab.preload import SLOW_START
from lab.shell import run, until

LAB = "--nodes 5 --slurm"
# It notes each start, then does what its first argument says.
PROGRAM = """
import json, os, sys, time
rank = os.environ["RANK"]
if rank == "0":
    print(json.dumps(sys.argv[1:]), file=open("starts", "a"))
if sys.argv[1] == "crash" and rank == "1" and not os.path.exists("mended"):
    sys.exit("no such solver")
if sys.argv[1] == "oom":
    bytearray(1 << 60)
while sys.argv[1] == "hang" or (sys.argv[1] in ("crash", "gate") and not os.path.exists("mended")):
    time.sleep(0.05)
print("warming up")
print(json.dumps({"time": {"step": 8 / int(os.environ["WORLD_SIZE"]) + 1}, "argv": sys.argv[1:]}))
"""
PYTHON = {"ddp_probe_python": TORCH_PYTHON}


def queue():
    return run("squeue", "--noheader", "--format=%i").split()


@pytest.mark.parametrize(("launcher", "nodes"), [("slurm", ""), ("ssh", "gpu_nodes")])
def test_the_probe_names_a_slow_node_and_a_cut_one(lab, fault, launcher, nodes):
    fault("cut", "gpu-1")
    fault("slow", "gpu-4", "--mbit", "300")
    draining = {"ddp_probe_quarantine": True, "ddp_probe_quarantine_limit": 1} if launcher == "slurm" else {}
    play = lab.probe(ddp_probe_launcher=launcher, ddp_probe_nodes=nodes, ddp_probe_step_timeout=3, **PYTHON, **draining)
    assert play.failed().found == [("node", ["gpu-1"], "node-unreachable"), ("node", ["gpu-4"], "slow-node")], (
        play.output
    )
    assert play.unhealthy == {"gpu-1": "faulty", "gpu-4": "faulty"}
    until("the allocation to be released", lambda: not queue())
    if draining:
        assert run("sinfo", "-R", "--noheader", "--format=%N %E").strip() == "gpu-1 gpuready: node-unreachable"
        run("scontrol", "update", "NodeName=gpu-1", "State=UNDRAIN")


def test_the_probe_passes_from_a_login_node_reached_by_ssh(lab):
    options = {"ddp_probe_node_count": 2, "ddp_probe_venv": str(NODE_VENV), "ddp_probe_constraint": "lab"}
    play = lab.probe(gpuready_hosts="login", ddp_probe_launcher="slurm", **options).passed()
    assert (play.report["verdict"], len(play.report["nodes"])) == ("pass", 2)


def test_a_queued_probe_shows_slurms_reason_and_gives_up(lab):
    job = run("sbatch", "--parsable", "--nodelist=gpu-2", "--output=/dev/null", "--wrap=sleep 300").strip()
    until("the job to run", lambda: run("squeue", "--noheader", "--states=RUNNING"))
    play = lab.probe(ddp_probe_launcher="slurm", ddp_probe_nodelist="gpu-[2-3]", ddp_probe_start_timeout=3).failed(
        "is queued: "
    )
    assert (play.report["verdict"], [problem["cause"] for problem in play.report["problems"]]) == (
        "inconclusive",
        ["queued"],
    )
    assert queue() == [job]
    run("scancel", job)


SLURM = {"ddp_probe_launcher": "slurm", **PYTHON}


def reasons():
    return run("sinfo", "-R", "--noheader", "--format=%N %E").strip()


def test_named_nodes_are_the_ones_probed_and_each_agent_has_all_its_nodes_cpus(lab):
    process = lab.start(
        "playbooks/probe.yml", ddp_probe_nodes="gpu-3,gpu-4", ddp_probe_node_count=2, **SLURM, **SLOW_START
    )
    step = until("the step", lambda: re.search(r" CPUs=([1-9]\d*)", run("scontrol", "show", "step")))
    report = lab.finish(process).passed().report
    assert (list(report["nodes"]), step[1], report["cluster"]) == (["gpu-3", "gpu-4"], "32", "Slurm cluster lab")


def test_inside_an_allocation_that_allocation_is_probed(lab, fault):
    fault("slow", "gpu-2", "--mbit", "200")
    job = run(
        "sbatch", "--parsable", "--nodes=3", "--nodelist=gpu-[1-3]", "--output=/dev/null", "--wrap=sleep 300"
    ).strip()
    inside = {"env": {"SLURM_JOB_ID": job}, **SLURM}
    try:
        until("the job to run", lambda: run("squeue", "--noheader", "--states=RUNNING"))
        play = lab.probe(**inside).failed()
        assert (list(play.report["nodes"]), list(play.unhealthy)) == (["gpu-1", "gpu-2", "gpu-3"], ["gpu-2"])
        assert lab.probe(ddp_probe_nodes="gpu-1,gpu-3", **inside).passed().report["verdict"] == "pass"
        lab.probe(ddp_probe_nodes="gpu-3,gpu-4", **inside).failed("has gpu-3 but not gpu-4")
        assert queue() == [job]
    finally:
        run("scancel", job)
    until("the job to end", lambda: not queue())


def hang(lab, **variables):
    process = lab.start(
        "playbooks/probe.yml", ddp_probe_quarantine=True, ddp_probe_nodes="gpu-1,gpu-2,gpu-3", **SLURM, **variables
    )
    until(
        "the probe's job",
        lambda: "gpu-1" in run("squeue", "--noheader", "--states=RUNNING", "--format=%N").replace("[", ""),
    )
    return process


def test_a_node_that_we_drained_is_tested_again_with_no_users_job_and_released(lab, fault):
    run("scontrol", "update", "NodeName=gpu-1", "State=DRAIN", "Reason=gpuready: node-unreachable")
    run("scontrol", "update", "NodeName=gpu-5", "State=DRAIN", "Reason=new fans")
    job = run("sbatch", "--parsable", "--nodelist=gpu-1", "--output=/dev/null", "--wrap=sleep 300").strip()

    def users_job():
        return run("squeue", "--noheader", f"--jobs={job}", "--format=%T").strip()

    fault("cut", "gpu-1")
    play = lab.probe(ddp_probe_quarantine=True, ddp_probe_step_timeout=3, **SLURM).failed("gpu-1: still held")
    assert (play.unhealthy, users_job()) == ({"gpu-1": "faulty", "gpu-5": "untested"}, "PENDING")
    assert "gpu-1 gpuready: node-unreachable" in reasons()

    with hang(lab) as process:
        workers = [
            pid for path in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in path.read_text().split()
        ]
        for pid in (*workers, process.pid):
            os.kill(int(pid), signal.SIGKILL)
    until("the probe's jobs to end", lambda: queue() == [job])
    time.sleep(2)
    assert users_job() == "PENDING"

    fault("clear")
    play = lab.probe(ddp_probe_quarantine=True, **SLURM).passed()
    assert (play.report["released"], reasons()) == (["gpu-1"], "gpu-5 new fans")
    until("the user's job to run", lambda: users_job() == "RUNNING")
    run("scancel", job)
    run("scontrol", "update", "NodeName=gpu-5", "State=UNDRAIN")
    until("the job to end", lambda: not queue())


def test_ctrl_c_stops_a_probe_on_a_login_node(lab, fault):
    fault("cut", "gpu-1")
    with hang(lab, gpuready_hosts="login") as process:
        process.send_signal(signal.SIGINT)
    until("the allocation to be released", lambda: not queue(), seconds=30)
    assert reasons() == ""


def test_the_ssh_launcher_keeps_to_the_limit_and_to_ansibles_ssh_settings(lab, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\necho "$@" | head -n 1 >> {tmp_path}/calls\nexec ssh "$@"\n')
    ssh.chmod(0o755)
    env = {"ANSIBLE_SSH_EXECUTABLE": str(ssh), "ANSIBLE_SSH_ARGS": "-o ServerAliveInterval=77"}
    play = lab.probe("--limit", "localhost,gpu-2,gpu-3", env=env, ddp_probe_launcher="ssh", **PYTHON).passed()
    assert list(play.report["nodes"]) == ["gpu-2", "gpu-3"]
    assert (tmp_path / "calls").read_text().count("ServerAliveInterval=77") == 2


class Sweep:
    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        (folder / "program.py").write_text(PROGRAM)
        self.variables = {
            "slurm_sweep_dir": str(folder),
            "slurm_sweep_workdir": str(folder),
            "slurm_sweep_command": [sys.executable, "program.py", "{what}"],
        }

    def _variables(self, options):
        variables = {
            name if name.startswith("gpuready") else f"slurm_sweep_{name}": value for name, value in options.items()
        }
        return {**self.variables, **variables}

    def start(self, **options):
        return self.lab.start("playbooks/sweep.yml", **self._variables(options))

    def play(self, *arguments, env=None, **options):
        return self.lab.play("playbooks/sweep.yml", *arguments, env=env, **self._variables(options))

    @property
    def cases(self):
        return json.loads((self.lab.reports / "slurm_sweep.json").read_text())["cases"]

    @property
    def starts(self):
        path = self.folder / "starts"
        return [json.loads(line)[0] for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def sweep(lab, tmp_path):
    return Sweep(lab, tmp_path)


def test_each_outcome_is_recorded_and_failures_are_retried_on_request(sweep):
    options = {"matrix": {"what": ["crash", "hang", "oom", "fine"]}, "nodes": 2, "case_timeout": 2}
    sweep.play(**options).failed("no such solver")
    assert [case["state"] for case in sweep.cases] == ["failed", "timeout", "oom", "ok"]
    fine = sweep.cases[-1]
    assert (fine["exit_code"], len(fine["nodes"]), fine["versions"]["slurm"][:5]) == (0, 2, "22.05")
    assert {"rank-0.out", "rank-1.err"} <= {path.name for path in Path(fine["logs"]).iterdir()}
    assert sweep.play(**options).failed().changed == 0
    sweep.play(**options, retry_failed=True, sbatch_args=["--no-such-option"]).failed("sbatch failed")
    assert sweep.play(**options).failed("no such solver").changed == 0
    (sweep.folder / "mended").touch()
    sweep.play(**{**options, "matrix": {"what": "crash, fine"}}, retry_failed=True).passed()
    assert [what for what in sweep.starts if what in ("hang", "fine")] == ["hang", "fine"]
    assert "no such solver" in (Path(sweep.cases[0]["logs"]).parent / "attempt-1/rank-1.err").read_text()


def test_odd_values_arrive_unchanged_from_a_login_node_reached_by_ssh(sweep):
    values = ["a b", "a/b", "a-b", "--fast", ":", "'\"$(touch hit); `touch hit`", "=1+1", "<b>", "é"]
    sweep.play(matrix={"what": values}, metrics={"seen": "argv[0]"}, gpuready_hosts="login").passed()
    assert [case["metrics"]["seen"] for case in sweep.cases] == sweep.starts == values
    assert len({case["logs"] for case in sweep.cases}) == len(values)
    assert not (sweep.folder / "hit").exists()
    with open(sweep.lab.reports / "slurm_sweep.csv") as table:
        assert [row["what"] for row in csv.DictReader(table)][6] == "'=1+1"
    assert "<td>&lt;b&gt;</td>" in (sweep.lab.reports / "slurm_sweep.html").read_text()


def test_after_a_kill_and_after_scancel_a_rerun_finishes_and_repeats_no_finished_case(sweep):
    options = {"matrix": {"what": ["first", "gate", "last"]}}
    with sweep.start(**options) as process:
        until("the second case", lambda: "gate" in sweep.starts)
        process.kill()
    (job,) = queue()
    attached = sweep.start(**options)
    assert any(f"job {job} is running" in line for line in attached.stdout)
    run("scancel", job)
    sweep.lab.finish(attached).failed("2 cases to go")
    assert [case["state"] for case in sweep.cases] == ["ok", "pending", "pending"]
    (sweep.folder / "mended").touch()
    sweep.play(**options).passed()
    assert sweep.starts == ["first", "gate", "gate", "last"]


def test_a_sweep_goes_on_in_another_job_at_its_time_limit_and_a_changed_command_reuses_nothing(sweep):
    options = {"matrix": {"what": ["a", "b"]}, "time_limit": "1", "case_timeout": 55}
    sweep.play(**options).passed()
    old = sweep.cases
    assert len({case["job_id"] for case in old}) == 2
    sweep.play(matrix=options["matrix"], command=[sys.executable, "program.py", "{what}", "-v"], wait=False).passed()
    until("the job to end", lambda: not queue())
    assert sweep.starts == ["a", "b", "a", "b"]
    assert sweep.play(**options).passed().changed == 0
    assert sweep.cases == old


def test_layouts_give_scaling_efficiency_after_a_probe_and_each_rank_a_profile(sweep, tmp_path):
    # They stand for the vendor's tools: one names a GPU, and the other writes its report and runs the command.
    tools = {"nvidia-smi": 'echo "NVIDIA A100, 535.1"', "nsys": 'echo "$TMPDIR" > "${3#--output=}"; shift 4; exec "$@"'}
    for name, text in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    measuring = {"metrics": {"step": "time.step"}, "time_metric": "step", "profiler": "nsys"}
    matrix = {"what": ["x"], "nodes": [1, 2], "gpus_per_node": [1, 2]}
    path = {"PATH": f"{tmp_path}:{sweep.lab.env['PATH']}"}
    sweep.play(matrix=matrix, exclude=[{"nodes": 1, "gpus_per_node": 2}], env=path, **measuring).passed()
    assert [case["efficiency"] for case in sweep.cases] == [1, 0.9, 0.75]
    # The lab's nodes show AMD cards of their own.
    models = ["AMD Instinct", "NVIDIA A100"]
    assert (sweep.cases[0]["gpu_models"], sweep.cases[0]["versions"]["driver"]) == (models, "535.1")
    assert len({path.read_text() for path in Path(sweep.cases[2]["logs"]).glob("profile-*")}) == 4
    sweep.play(matrix={"what": ["y"]}, nodes=2, probe=True, probe_backend="gloo").passed()
    assert "] OK" in next(sweep.folder.glob("sweep/jobs/*/probe/rank-1.out")).read_text()
    assert json.loads(next(sweep.folder.glob("sweep/jobs/*/probe/ddp_probe.json")).read_text())["verdict"] == "pass"


def test_the_example_is_checked_then_run_and_skips_sizes_past_an_out_of_memory(sweep):
    (sweep.folder / "bench_pmwd.py").write_text("import sys; bytearray(1 << 60 if int(sys.argv[2]) > 256 else 1)")
    del sweep.variables["slurm_sweep_command"]
    example = ("-e", f"@{ROOT}/examples/particle_mesh.yml", "-e", f"slurm_sweep_workdir={sweep.folder}")
    planned = sweep.play(*example, "--check").passed()
    assert all(text in planned.text for text in ("24 cases", "to start at", "'-m', '8192'"))
    sweep.play(*example, "--check", partition="none").failed("invalid partition")
    assert (queue(), (sweep.folder / "particle-mesh").exists()) == ([], False)
    sweep.play(*example).failed("4 ok, 20 oom")
    assert sum("skipped" in case for case in sweep.cases) == 16


def test_a_module_that_does_not_load_fails_the_sweep(sweep):
    sweep.play(matrix={"what": ["x"]}, modules="cuda/12").failed("1 cases to go", "module")
    assert sweep.starts == []


def test_an_edited_sweep_is_submitted_and_its_outdated_jobs_are_named_and_replaced(sweep):
    sweep.play(matrix={"what": ["gate"]}, time_limit="300", wait=False).passed()
    (too_long,) = queue()
    assert (
        f"Job {too_long} of this sweep is outdated" in sweep.play(matrix={"what": ["gate"]}, wait=False).passed().text
    )
    until("the first case", lambda: sweep.starts == ["gate"])
    (running,) = queue()
    assert sweep.play(matrix={"what": ["gate", "new"]}, wait=False).passed().changed == 1
    assert sweep.play(matrix={"what": ["gate", "new"]}, wait=False).passed().changed == 0
    assert (len(queue()), running in queue()) == (2, True)
    play = sweep.play(matrix={"what": ["new", "newer"]}).passed()
    assert f"Job {running} of this sweep is outdated" in play.text
    assert (sorted(sweep.starts), queue()) == (["gate", "new", "newer"], [])


def test_only_its_owner_can_read_a_sweeps_variables(sweep):
    options = {"matrix": {"what": ["x"]}, "gpuready_hosts": "login"}
    sweep.variables["slurm_sweep_env"] = {"HF_TOKEN": "s3cret"}
    assert "s3cret" not in sweep.play("-vvv", **options).passed().output
    holding = [path for path in sweep.folder.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    assert [path.stat().st_mode & 0o777 for path in holding] == [0o600, 0o600]


def test_a_disk_that_fills_is_named(sweep):
    disk = sweep.folder / "disk"
    disk.mkdir()
    # The lab's processes have mounts of their own, and the nodes see those of the login node.
    sweep.lab.tasks([{"command": f"mount -t tmpfs -o size=1m tmpfs {disk}", "delegate_to": "login"}]).passed()
    filling = ["sh", "-c", f"cat /dev/zero > {disk}/filler"]
    sweep.play(dir=str(disk), command=filling, gpuready_hosts="login").failed("No space left on device")
