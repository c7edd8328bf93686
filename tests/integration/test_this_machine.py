"""What needs no cluster: the local launcher, the probe by hand, and logs in files."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest

from lab.layout import OLD_TORCH, ROOT
from lab.shell import run

LOCAL = {"ddp_probe_launcher": "local", "ddp_probe_backend": "gloo"}
# Real torch, except that one element of each large sum is wrong where CORRUPT is set.
CORRUPTING = """
import os, runpy, sys
import torch.distributed as dist

def corrupting(tensor, *more, all_reduce=dist.all_reduce):
    all_reduce(tensor, *more)
    if tensor.numel() > 1000 and os.environ["CORRUPT"] in (os.environ.get("RANK"), *sys.argv):
        tensor[777] += 1

dist.all_reduce = corrupting
del sys.argv[0]
if sys.argv[0] == "-c":
    exec(sys.argv.pop(1))
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_every_collective_is_checked_and_timed_by_nccl_tests_formulas(ansible):
    collectives = "all_gather, Reduce-Scatter,broadcast,alltoall"
    play = ansible.probe(
        env={"ANSIBLE_SHOW_CUSTOM_STATS": "1"},
        ddp_probe_nodes="a,b",
        ddp_probe_cpu_ranks="2",
        ddp_probe_collectives=collectives,
        ddp_probe_max_bytes="1MiB",
        ddp_probe_rules={"four ranks": "groups[0].ranks == `4`"},
        **LOCAL,
    ).passed()
    assert (play.report["verdict"], play.changed) == ("pass", 0)
    factors = {"all_reduce": 1.5, "all_gather": 0.75, "reduce_scatter": 0.75, "broadcast": 1, "all_to_all": 0.75}
    last = {name: rows[-1] for name, rows in play.report["groups"][0]["collectives"].items()}
    assert {name: round(row["busbw"] / row["algbw"], 2) for name, row in last.items()} == factors
    row = play.report["allreduce"][-1]
    assert (row["bytes"], round(row["bytes"] / row["time_us"] / 1e3 / row["algbw"], 2)) == (1 << 20, 1)
    assert "verdict: pass" in play.text.partition("CUSTOM STATS")[2]


def test_a_lone_node_says_what_was_not_tested_and_facts_outlive_a_failed_play(ansible):
    checks = ["ansible_facts.ddp_probe.verdict == 'fail'", "ansible_facts.ddp_probe.schema_version == 1"]
    block = {
        "block": [{"include_role": {"name": "gpuready.cluster.ddp_probe"}}],
        "rescue": [{"assert": {"that": checks}}],
    }
    play = ansible.tasks([block], ddp_probe_rules=["nodez"], **LOCAL).passed()
    assert "rescued=1" in play.text
    assert (play.found, play.unhealthy) == ([("cluster", [], "acceptance-rule")], {})
    assert any("network of" in note and "not tested" in note for note in play.report["notes"])


def test_a_rank_that_corrupts_its_sums_is_named(ansible, tmp_path):
    (tmp_path / "corrupting.py").write_text(CORRUPTING)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} {tmp_path}/corrupting.py "$@"\n')
    python.chmod(0o755)
    play = ansible.probe(ddp_probe_nodes="a,b,c", ddp_probe_python=str(python), ddp_probe_env={"CORRUPT": "b"}, **LOCAL)
    assert (play.failed().found, play.unhealthy) == ([("node", ["b"], "data-corruption")], {"b": "faulty"})


def test_a_run_that_fails_early_leaves_no_old_pass(ansible):
    ansible.reports.mkdir()
    (ansible.reports / "ddp_probe.json").write_text('{"verdict": "pass"}')
    ansible.play("site.yml", gpuready_kubeconfig="/nowhere").failed("/nowhere")
    assert [path.name for path in ansible.reports.iterdir()] == ["ddp_probe.json.previous"]


@pytest.mark.parametrize(
    ("playbook", "arguments", "message"),
    [
        ("playbooks/probe.yml", ["--limit", "gpu-1"], "--limit gpu-1 leaves out localhost"),
        ("playbooks/probe.yml", ["-e", "gpuready_hosts=logn"], "Did you mean login?"),
        ("playbooks/probe.yml", ["-e", "gpuready_hosts=all"], "write the same reports"),
        ("playbooks/probe.yml", ["--skip-tags", "ddp_probe"], "nothing to do"),
        ("site.yml", ["--tags", "probe"], "Did you mean ddp_probe?"),
        ("site.yml", ["--tags", "nfd,ddp_prob"], "Did you mean ddp_probe?"),
        ("playbooks/uninstall.yml", ["--tags", "nfd"], "nothing to do"),
        ("playbooks/diagnose.yml", ["-e", "diagnose_file=x"], "Did you mean diagnose_files?"),
    ],
)
def test_a_run_that_would_do_nothing_or_do_it_twice_fails(ansible, playbook, arguments, message):
    assert "Round" not in ansible.play(playbook, "-i", "gpu-1,login", *arguments, **LOCAL).failed(message).text


def test_an_unknown_variable_is_named_and_a_users_own_result_is_not(ansible):
    own = {"ddp_probe_duraton_hours": 1, "ddp_probe_result": {"verdict": "pass"}, **LOCAL}
    role = [{"ping": {}, "register": "ddp_probe_ping"}, {"include_role": {"name": "gpuready.cluster.ddp_probe"}}]
    for play in (ansible.probe("--check", **own), ansible.tasks(role, "--check", **own)):
        assert re.findall(r"(\w+) is not a variable", play.passed().text) == ["ddp_probe_duraton_hours"]


def test_the_last_report_serves_as_the_baseline(ansible):
    ansible.reports.mkdir()
    stored = json.loads((ROOT / "tests/unit/stored/ddp_probe.v1.json").read_text())
    stored["groups"] = [{"nodes": ["a", "b"], "peak_busbw": 1000}]
    (ansible.reports / "ddp_probe.json").write_text(json.dumps(stored))
    play = ansible.probe(
        ddp_probe_nodes="a,b", ddp_probe_baseline_file=str(ansible.reports / "ddp_probe.json"), **LOCAL
    )
    assert [cause for __, __, cause in play.failed().found] == ["below-floor"]


def test_a_report_is_judged_again_without_a_cluster_and_only_by_the_probe(ansible):
    stored, last = ROOT / "tests/unit/stored/ddp_probe.record.v1.json", ansible.reports / "ddp_probe.json"
    play = ansible.probe(ddp_probe_replay=str(stored), ddp_probe_quarantine=True).failed("gpu-4: slow-node")
    assert (play.unhealthy, play.changed, "Round" in play.output) == ({"gpu-1": "faulty", "gpu-4": "faulty"}, 0, False)
    # The report that a replay is about to move aside, and the one that it then overwrites.
    for path in (last, f"{last}.previous"):
        play = ansible.probe(ddp_probe_replay=str(path), ddp_probe_min_busbw=1000).failed("record-incomplete")
        assert play.report["replayed"]["file"] == str(path)
    for playbook in ("site.yml", "playbooks/patrol.yml", "playbooks/rollout.yml"):
        ansible.play(playbook, ddp_probe_replay=str(last)).failed("only probe.yml takes it")
    ansible.probe(ddp_probe_replay="missing.json").failed("Cannot read missing.json")
    assert last.exists()


def test_a_file_is_found_in_files_beside_the_users_own_playbook(ansible, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/config.json").write_text('{"GPUConfig": {"Fields": ["GPU_HELTH"]}}')
    (tmp_path / "mine.yml").write_text("- import_playbook: gpuready.cluster.site")
    ansible.play(tmp_path / "mine.yml", amd_gpu_exporter_config_file="config.json").failed("Did you mean GPU_HEALTH?")


def test_torch_2_5_runs_the_probe_and_a_secret_reaches_it_off_the_command_line(ansible, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nenv > {tmp_path}/env\nexec {OLD_TORCH}/python "$@"\n')
    python.chmod(0o755)
    env = {"NCCL_API_TOKEN": "s3cret", "NCCL_PLAIN": "plain"}
    report = (
        ansible.probe(ddp_probe_nodes="a,b,c", ddp_probe_python=str(python), ddp_probe_env=env, **LOCAL).passed().report
    )
    facts = report["node_facts"]["a"]
    assert (report["verdict"], facts["torch"][:4], facts["python"][:4]) == ("pass", "2.5.", "3.9.")
    assert facts["settings"] == {"NCCL_API_TOKEN": "********", "NCCL_HOSTID": "a", "NCCL_PLAIN": "plain"}
    assert [word in (tmp_path / "env").read_text() for word in ("plain", "s3cret")] == [True, False]


def test_a_full_report_disk_is_named_before_the_probe_starts(ansible):
    ansible.reports.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", ansible.reports], check=True)
    try:
        (ansible.reports / "filler").write_bytes(bytes(4096))
        assert "Round" not in ansible.probe(**LOCAL).failed("No space left on device").output
    finally:
        subprocess.run(["umount", ansible.reports], check=True)


def torchrun(*words, **env):
    argv = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-port=29617", *words]
    return subprocess.run(
        argv, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", **env}, text=True, capture_output=True, check=False
    )


def test_the_probe_runs_by_hand_and_fails_on_a_wrong_sum(tmp_path):
    script = [str(ROOT / "probe/ddp_probe.py"), "--backend", "gloo", "--timeout-sec", "60", "--sleep-sec", "0"]
    good = torchrun(*script)
    assert (good.returncode, good.stdout.count("] OK"), "busbw" in good.stdout) == (0, 2, True), good.stderr
    (tmp_path / "corrupting.py").write_text(CORRUPTING)
    bad = torchrun(str(tmp_path / "corrupting.py"), *script, CORRUPT="1")
    assert bad.returncode != 0
    assert "rank 1] FAILED: 3 wrong elements" in bad.stdout


def test_an_abort_while_python_shuts_down_does_not_fail_the_probe_by_hand():
    script = "import atexit, os, runpy; atexit.register(os.abort); runpy.run_module('ddp_probe', run_name='__main__')"
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29618"}
    env = {**os.environ, **alone, "GLOO_SOCKET_IFNAME": "lo"}
    assert "] OK" in subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "probe", env=env, text=True)


def test_diagnose_reads_folders_and_the_filter_agrees(ansible, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    cause = "b:1:2 [0] shmutils.cc:8 NCCL WARN Error: failed to extend /dev/shm/nccl-x to 99 bytes"
    (logs / "rank0.log").write_text("a:1:2 [0] socket.cc:5 NCCL WARN Connection closed by remote peer b\n")
    (logs / "rank1.log.gz").write_bytes(gzip.compress(f"start\n{cause}\n".encode()))
    (finding,) = ansible.module("log_info", {"files": str(logs)})["findings"]
    assert (finding["cause"], finding["nodes"], finding["where"]) == ("shm-too-small", ["b"], f"{logs}/rank1.log.gz:2")
    assert "shm-too-small" in ansible.play("playbooks/diagnose.yml", diagnose_files=f"{logs}/*.gz").passed().text
    check = f"({json.dumps(cause)} | gpuready.cluster.explain_log).findings[0].cause == 'shm-too-small'"
    ansible.tasks([{"assert": {"that": check}}]).passed()
    (logs / "wide.log").write_text(cause, encoding="utf-16")
    ansible.play("playbooks/diagnose.yml", diagnose_files=str(logs / "wide.log")).passed()
    assert json.loads((ansible.reports / "diagnosis.json").read_text())["culprit"]["node"] == "b"
    (logs / "cut.log.xz").write_text(cause)
    ansible.play("playbooks/diagnose.yml", diagnose_files=str(logs)).failed("Cannot read", "cut.log.xz")
    assert not (ansible.reports / "diagnosis.json").exists()


def test_under_torchrun_it_needs_nothing_but_an_old_python_and_torch(ansible):
    ansible.play("playbooks/standalone.yml").passed()
    archive = ansible.reports / "ddp_probe.pyz"
    argv = [OLD_TORCH / "python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    output = run(
        *argv, archive, "--backend", "gloo", "--max-bytes", 4096, "--collective", "broadcast", cwd=archive.parent
    )
    report = json.loads((archive.parent / "reports/ddp_probe.json").read_text())
    assert (report["verdict"], report["groups"][0]["ranks"], output.count("] OK")) == ("pass", 2, 2)
