"""The wire format, the agent's way out, and what a node reads about itself."""

import os
import subprocess
import sys

import pytest
from unit.builders import on_the_node

from lab.layout import ROOT
from plugins.module_utils._probe import wire
from plugins.module_utils._probe.method import GIB, sweep_sizes

machine = on_the_node("machine")


def test_messages_survive_short_lines_noise_and_interleaving():
    long, short = {"text": "é\n " * 2000}, {"op": "pong"}
    first, *rest = wire.encode("n" * 253, long).splitlines(keepends=True)
    stream = b"".join([b"Welcome!\n", first, wire.encode("b", short), b"@gpuready c . [1\n", *rest])
    assert max(map(len, stream.splitlines(keepends=True))) < 1000
    decoder = wire.Decoder()
    messages = [message for start in range(0, len(stream), 77) for message in decoder.feed(stream[start : start + 77])]
    assert messages == [("b", short), ("n" * 253, long)]
    assert list(decoder.noise) == ["Welcome!", "[1"]


@pytest.mark.parametrize("greeted", [False, True])
def test_an_agent_ends_when_heartbeats_stop_or_never_start(greeted):
    code = (
        "import agent, wire; wire.SILENCE_SECONDS = 0.2; agent.Agent('a', None, None, "
        f"{600 if greeted else 0.2}).serve()"
    )

    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=ROOT / "probe", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as agent:
        agent.stdin.write(wire.encode("a", {"op": "ping"}) * greeted + wire.encode("other", {"op": "ping"}))
        agent.stdin.flush()
        assert agent.wait(60) == 0
        assert agent.stdout.read() == wire.encode("a", {"op": "pong"}) * greeted


def test_sizes_reach_the_peak_and_fit_free_memory():
    assert sweep_sizes("nccl", None, 79 * GIB)[-2:] == [2 * GIB, 8 * GIB]
    assert sweep_sizes("nccl", None, 15 * GIB)[-1] == 4 * GIB


def test_rdma_ports_are_read_from_sys(tmp_path):
    files = {
        "proc/net/route": "Iface\tDestination\tGateway\nens1\t00000000\t010200C0\n",
        "sys/class/infiniband/mlx5_0/device/net/ens1/mtu": "1500",
        "sys/class/infiniband/mlx5_0/ports/1/counters/link_downed": "2\n",
        "sys/class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE\n",
        "sys/class/infiniband/mlx5_0/ports/1/rate": "400 Gb/sec (4X NDR)\n",
        "sys/class/infiniband/mlx5_0/ports/1/link_layer": "Ethernet\n",
        "sys/class/infiniband/mlx5_0/ports/1/gids/0": "0000:0000:0000:0000:0000:0000:0000:0000\n",
        "sys/class/infiniband/mlx5_0/ports/1/gids/3": "0000:0000:0000:0000:0000:ffff:c000:0201\n",
        "sys/class/infiniband/mlx5_0/ports/1/gid_attrs/types/3": "RoCE v2\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.rdma_ports(tmp_path) == [
        {
            "name": "mlx5_0:1",
            "active": True,
            "usable": False,
            "gbit": 400,
            "link_layer": "Ethernet",
            "gids": {"3": "RoCE v2"},
            "management": True,
            "virtual": False,
            "counters": {"link_downed": 2},
        }
    ]


def test_a_port_is_usable_where_its_device_is_offered(tmp_path):
    for number in (0, 1):
        for part in ("ports/1", f"device/infiniband_verbs/uverbs{number}"):
            (tmp_path / f"sys/class/infiniband/mlx5_{number}" / part).mkdir(parents=True)
    (tmp_path / "dev/infiniband/uverbs1").mkdir(parents=True)
    assert [port["usable"] for port in machine.rdma_ports(tmp_path)] == [False, True]


# A rank that logs through C's buffered output, as NCCL does, and then fails in one of three ways.
FAILING = """
import ctypes, os, select, sys, time
from children import Child, RunningJob

def work(*_):
    ctypes.CDLL(None).printf(b"NCCL WARN the reason\\n")
    _[-1]({"stage": "init"})
    {"raise": lambda: 1 / 0, "abort": os.abort, "hang": lambda: time.sleep(600)}[sys.argv[1]]()

job = RunningJob({"ranks": [(0, 0)], "meeting": None, "timeout": 60}, [Child(work, [])])
(child,) = job.children
while child.running and not (sys.argv[1] == "hang" and child.state["stage"] == "init"):
    job.hear(child)
print(job.results("a")[0]["log"])
child.kill()
"""


@pytest.mark.parametrize("how", ["raise", "abort", "hang"])
def test_a_failing_ranks_log_is_kept(how):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    assert "the reason" in subprocess.check_output(
        [sys.executable, "-c", FAILING, how], cwd=ROOT / "probe", env=env, text=True
    )


def test_a_monitoring_daemon_does_not_make_an_amd_node_busy(tmp_path):
    for name, text in {"7/vram_51": "0", "8/vram_51": "4096", "9/queues/0/size": "1"}.items():
        path = tmp_path / "sys/class/kfd/kfd/proc" / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert on_the_node("amd_cards").processes(tmp_path) == 2


def test_slurms_switches_leave_out_the_nodes_own_name():
    told = {"SLURM_TOPOLOGY_ADDR": "s0.s4.gpu1.example", "SLURM_TOPOLOGY_ADDR_PATTERN": "switch.switch.node"}
    assert (machine.slurm_switches(told), machine.slurm_switches({})) == (["s0", "s4"], [])
