"""The wire format, the agent's way out, and what a node reads about itself."""

import importlib.util
import subprocess
import sys

import pytest

from lab.layout import ROOT
from plugins.module_utils._probe import wire
from plugins.module_utils._probe.method import GIB, sweep_sizes

spec = importlib.util.spec_from_file_location("machine", ROOT / "probe/machine.py")
machine = importlib.util.module_from_spec(spec)
spec.loader.exec_module(machine)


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
    code = f"import agent, wire; wire.SILENCE_SECONDS = 0.2; agent.Agent('a', None, {600 if greeted else 0.2}).serve()"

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


def test_cards_and_rdma_ports_are_read_from_sys(tmp_path):
    files = {
        "dev/dri/renderD129": "",
        "sys/class/drm/renderD128/device/vendor": "0x1002",
        "sys/class/drm/renderD129/device/vendor": "0x1002\n",
        "sys/class/drm/renderD129/device/current_link_width": "8\n",
        "sys/class/drm/renderD129/device/ras/umc_err_count": "ue: 2\nce: 40\n",
        "sys/module/amdgpu/version": "6.12.12\n",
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
    (card,) = machine.amd_cards(tmp_path)
    assert (card["driver"], card["uncorrected_errors"], card["pcie_width"]) == ("6.12.12", 2, 8)
    assert machine.rdma_ports(tmp_path) == [
        {"name": "mlx5_0:1", "active": True, "gbit": 400, "link_layer": "Ethernet", "gids": {"3": "RoCE v2"}}
    ]


def test_nvidia_smi_cells_without_a_value_are_unknown():
    (card,) = machine.nvidia_cards("00000000:1B:00.0, 580.65.06, [N/A], 16\n")
    assert (card["uncorrected_errors"], card["pcie_width"]) == (None, 16)
