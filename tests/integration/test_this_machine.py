"""What needs no cluster: the local launcher, the probe by hand, and logs in files."""

import gzip
import json
import os
import subprocess
import sys

from lab.layout import ROOT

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
    ansible.play("playbooks/diagnose.yml", diagnose_files=str(logs)).failed("wide.log is not UTF-8")
