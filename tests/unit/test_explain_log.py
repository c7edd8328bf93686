import csv
import tracemalloc

import pytest

from plugins.module_utils._base.causes import CAUSES, SECTIONS
from plugins.module_utils._logs.explain import CHUNK, Explainer, explain_text
from plugins.module_utils._logs.signatures import SIGNATURES

INFO, WARN = "gpu-1:41:97 [0] NCCL INFO ", "gpu-1:41:97 [0] misc/file.cc:12 NCCL WARN "
VIA = INFO + "Channel 00/0 : 0[0] -> 8[0] [send] via "
HARMLESS = [
    INFO + "NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin.",
    INFO + "Failed to open libibverbs.so[.1]",
    INFO + "NET/IB : No device found.",
    INFO + "NET/Socket : Using [0]eth0:192.0.2.1<0> [1]docker0:172.17.0.1<0>",
    INFO + "NVLS multicast support is not available on dev 0",
    INFO + "socketStartConnect: connect returned Connection refused, retrying (1/34) after sleep for 100 msec",
    INFO + "misc/socket.cc:47 -> 3",
    INFO + "MNNVL busId 0x1b000 fabric UUID 0.0 cliqueId 0x0 state 3 healthMask 0x0",
    WARN + "NET/IB : mlx5_0:1 Got async event : client reregistration",
    WARN + 'Missing "iommu=pt" from kernel command line which can lead to system instablity or hang!',
    "[W socket.cpp:464] [c10d] The server socket cannot be initialized on [::]:29500 (errno: "
    "97 - Address family not supported by protocol).",
    "[W socket.cpp:601] [c10d] The IPv6 network addresses of (gpu-0, 29500) cannot be retrieved (gai error: -2).",
    "# Out of bounds values : 0 OK",
    VIA + "NET/Socket/0",
]


def causes(*lines):
    return [finding["cause"] for finding in explain_text("\n".join(lines))["findings"]]


def test_each_shared_log_has_its_cause(shared):
    with open(shared / "logs/index.tsv") as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    assert len(rows) >= 25
    for row in rows:
        result = explain_text((shared / "logs" / row["file"]).read_text())
        proven = row["cause"] not in ("service-mesh-sidecar", "hostname-unresolvable")
        if row["cause"].startswith("healthy"):
            assert (result["findings"], result["hints"], bool(result["transports"])) == ([], [], True), row["file"]
        else:
            named = result["findings" if proven else "hints"]
            assert row["cause"] in [cause for item in named for cause in item["candidates"]], row["file"]
            assert proven or not result["findings"]


def test_every_cause_has_a_fix_and_every_fix_a_cause():
    named = {cause for signature in SIGNATURES for cause in signature.causes.split()}
    assert {cause.slug for cause in SECTIONS["Logs"]} <= named <= set(CAUSES)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (WARN + "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "memlock-low"),
        (
            WARN + "NET/IB: Got completion from peer x with status=IBV_WC_RETRY_EXC_ERR(12) opcode=a(0)",
            "rdma-unreachable",
        ),
        (WARN + "NET/IB : Got completion from peer x with error 4, opcode 0, len 0, vendor err 81", "acs-enabled"),
        (WARN + "NET/IB : mlx5_2:1 Got non-fatal async event: port error(10)", "rdma-port-down"),
        (WARN + "Mismatched NCCL version detected : rank 0 version 22304 rank 8 version 22105", "version-mismatch"),
        (WARN + "socketStartConnect: Connect to 192.0.2.7<4242> failed : No route to host", "wrong-interface"),
        (WARN + "Cuda failure 'out of memory'", "gpu-out-of-memory"),
        (WARN + "Bootstrap : no socket interface found", "ifname-not-found"),
        (WARN + "unlink shared memory /dev/shm/nccl-abc failed, error: No such file or directory", "shm-removed"),
        (WARN + "Error: network IB not found.", "plugin-missing"),
        ("RuntimeError: HIP error: invalid device function", "gpu-unsupported"),
        ("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", "nvlink-error"),
        ("[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9) ran for 600000 ms", "rank-stalled"),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", "host-out-of-memory"),
        ("DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.", "rank-missing"),
        ("# Out of bounds values : 17 FAILED", "data-corruption"),
    ],
)
def test_a_fault_is_found_among_harmless_lines(line, cause):
    assert causes(*HARMLESS[:5], line, *HARMLESS[5:])[0] == cause


def test_harmless_warnings_give_no_finding():
    assert causes(*HARMLESS) == []
    assert causes(INFO + "NET/IB : GPU Direct RDMA Disabled for HCA 1 'mlx5_1'", VIA + "NET/IB/0/GDRDMA") == []
    assert causes(WARN + "NET/OFI Could not find any optimal provider", VIA + "NET/IB/0") == []


def test_a_bystanders_line_is_reported_only_where_nothing_explains_it():
    bystander = WARN + "socketProgress: Connection closed by remote peer gpu-2<5>"
    assert causes(bystander) == ["peer-failed"]
    assert causes(bystander, WARN + "Duplicate GPU detected : rank 0 and rank 1") == ["duplicate-gpu"]


@pytest.mark.parametrize(
    ("lines", "transports"),
    [
        (
            [VIA + "NET/IB/3(1)/GDRDMA", INFO + "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read"],
            ["IB", "P2P", "GPUDirect"],
        ),
        ([INFO + "NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0", VIA + "NET/IBext_v8/0"], ["RoCE"]),
        (
            [INFO + "NET/OFI Selected provider is efa (found 4 nics)", VIA + "NET/Libfabric/0/GDRDMA"],
            ["EFA", "GPUDirect"],
        ),
        ([INFO + "NET/OFI Selected provider is tcp", VIA + "NET/Libfabric/0"], ["sockets"]),
        ([INFO + "NET/IB : Using [0]mlx5_0:1/IB", VIA + "NET/Socket/0"], ["sockets"]),
        ([INFO + "Channel 00 : 0[c000] -> 1[f000] via SHM/direct/direct comm 0x1 nRanks 02"], ["SHM"]),
    ],
)
def test_the_transport_is_what_the_via_lines_say(lines, transports):
    assert explain_text("\n".join(lines))["transports"] == transports


def test_line_ends_a_bom_colours_and_chunk_borders_make_no_difference():
    lines = [HARMLESS[0], WARN + "Duplicate GPU detected : rank 0", VIA + "NET/IB/0/GDRDMA"]
    clean = explain_text("\n".join(lines))
    data = ("\ufeff" + "\r\n".join([lines[0], f"{lines[1]}\x1b[0m", lines[2]])).encode()
    explainer = Explainer()
    explainer.read(data[start : start + 7] for start in range(0, len(data), 7))
    assert explainer.result() == clean


def test_memory_does_not_grow_with_the_log_even_without_line_ends():
    explainer = Explainer()
    tracemalloc.start()
    explainer.read([*[b"x" * CHUNK] * 15, b" Duplicate GPU detected"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * CHUNK
    assert [finding["cause"] for finding in explainer.result()["findings"]] == ["duplicate-gpu"]
