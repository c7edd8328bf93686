import csv
import tracemalloc

import pytest

from plugins.module_utils._base.causes import CAUSES, SECTIONS
from plugins.module_utils._diagnose.diagnosis import diagnose
from plugins.module_utils._diagnose.files import Log
from plugins.module_utils._diagnose.job import Job
from plugins.module_utils._logs.explain import explain_text
from plugins.module_utils._logs.line_filter import CHUNK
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
    text = "\ufeff" + "\r\n".join([lines[0], f"{lines[1]}\x1b[0m", lines[2]])
    assert read(text[start : start + 7] for start in range(0, len(text), 7)) == read(["\n".join(lines)])


def read(chunks):
    return diagnose(Job(), [Log("", "", chunks)], [], pytest.fail)[0]


def test_memory_does_not_grow_with_the_log_even_without_line_ends():
    chunks = [*["x" * CHUNK] * 60, " Duplicate GPU detected"]
    tracemalloc.start()
    result = read(chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * CHUNK
    assert [finding["cause"] for finding in result["findings"]] == ["duplicate-gpu"]


XID = "NVRM: Xid (PCI:0000:02:00): "


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("slurmstepd: error: *** JOB 4 ON a CANCELLED AT 2024-04-20T09:09:37 DUE TO PREEMPTION ***", "preempted"),
        ("slurmstepd: error: *** JOB 4 ON a CANCELLED AT 2024-04-20T09:09:37 DUE TO NODE FAILURE, SEE", "node-failure"),
        ("OSError: [Errno 122] Disk quota exceeded: 'ckpt.pt'", "storage-full"),
        ("OSError: [Errno 116] Stale file handle", "storage-error"),
        (
            "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding directory",
            "checkpoint-damaged",
        ),
        ("step 90 | loss: nan | lr 3e-4", "not-a-number"),
        ("{'train_loss': inf}", "not-a-number"),
        (XID + "62, pid=1, 0000(0000) 00000000", "gpu-lost"),
        (XID + "54, pid=1, Auxiliary power is not connected", "gpu-power-cable"),
        (XID + "94, pid=1, Contained: SM (0x1)", "ecc-contained"),
        (XID + "31, pid=1, Ch 00000008, MMU Fault", "gpu-memory-fault"),
        ("Libfabric EFA provider has encountered an internal error:", "libfabric-error"),
        (WARN + "unix client 1, gpumem fd client connect failed connect() error: 2", "tcpx-daemon-failed"),
        ("ValueError: host not found: Name or service not known", "hostname-unresolvable"),
        (XID + "43, pid=1, Ch 00000008", None),
        (XID + "63, pid=1, Row Remapper: New row marked for remapping", None),
        ("iteration 5 | lm loss: 2.1 | grad norm: nan | number of nan iterations: 0 | best val_loss: inf", None),
    ],
)
def test_further_kinds_of_cause(line, cause):
    assert causes(line) == ([cause] if cause else [])


@pytest.mark.parametrize(
    ("lines", "wanted", "unwanted"),
    [
        (["RuntimeError: HIP error: an illegal memory access was encountered"], "AMD_SERIALIZE_KERNEL", "CUDA"),
        (["CUDA error: an illegal memory access", "consider passing CUDA_LAUNCH_BLOCKING=1"], "CUDA_LAUNCH", "AMD"),
        (["+ export CUDA_LAUNCH_BLOCKING=1", "CUDA error: an illegal memory access"], "test that GPU", "CUDA_LAUNCH"),
        ([HARMLESS[0], "ncclSystemError: System call failed"], "first WARN", "NCCL_DEBUG"),
        ([INFO + "NCCL_MNNVL_ENABLE set by environment to 0.", WARN + "MNNVL is not working"], "IMEX", "NCCL_MNNVL"),
    ],
)
def test_advice_suits_the_vendor_and_asks_for_no_setting_that_is_on(lines, wanted, unwanted):
    (finding,) = explain_text("\n".join(lines))["findings"]
    assert wanted in finding["fix"]
    assert unwanted not in finding["fix"]
