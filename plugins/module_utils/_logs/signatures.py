"""The lines that NCCL, RCCL, gloo, libfabric and torch print about a fault, and the causes of each, likeliest first."""

from __future__ import annotations

from typing import NamedTuple

FAULT = "fault"
# It also appears in healthy runs, so it is a fault only beside an error that nothing else explains.
DOUBT = "doubt"
# An error that follows from another. It is reported only where nothing better is found.
ECHO = "echo"
# The way of an error up through NCCL. Healthy runs print some, so it only confirms a doubt.
TRACE = "trace"
# The job runs, but slowly. That explains no error, so beside one it is only a hint.
SLOWDOWN = "slowdown"
ADVICE = "advice"


class Signature(NamedTuple):
    """A line matches if it holds one of the `anchors` (split at |), and then `pattern`.

    An anchor's longest word must be a whole word of the line: see `line_filter`. `unless` names what, anywhere in the
    log, shows that it did no harm: see `explain.Explainer._shown`.
    """

    anchors: str
    causes: str
    pattern: str = ""
    weight: str = FAULT
    unless: str = ""
    # The line says nothing about the rank or the host that printed it.
    whole_job: bool = False


def _xids(codes: str) -> str:
    return rf"(\): |previous Xid )({codes})\b"


_XID = "NVRM: Xid"
_COMPLETION = "Got completion"
_CONNECT = "Connect to |connect to |socketStartConnect|socketPollConnect"
_GPU_FAILURE = "Cuda failure|CUDA failure|HIP failure|CUDA error|HIP error"
# The first row that matches a line takes it, so the specific ones come first.
SIGNATURES = (
    # Slurm. It names the job's first node, whatever the reason.
    Signature("DUE TO TIME LIMIT", "time-limit", whole_job=True),
    Signature("DUE TO PREEMPTION", "preempted", whole_job=True),
    Signature("DUE TO NODE FAILURE|error: Node failure on", "node-failure", whole_job=True),
    # Shared memory.
    Signature("failed to extend /dev/shm|posix_fallocate failed", "shm-too-small"),
    Signature("Error while creating shared memory segment", "shm-too-small"),
    Signature("insufficient shared memory|out of shared memory", "shm-too-small"),
    Signature("unlink shared memory", "shm-removed", "failed"),
    Signature("Error while attaching to shared memory segment", "shm-not-shared shm-removed"),
    # NVLink and NVSwitch.
    Signature("Failed to bind NVLink SHARP", "nvls-slots-exhausted fabric-manager-restarted", r"error 2\b"),
    Signature("Failed to bind NVLink SHARP", "fabric-manager-restarted fabric-manager-down nvls-slots-exhausted"),
    Signature("system not yet initialized", "fabric-manager-down"),
    Signature(
        "transport/nvls.cc", "fabric-manager-restarted fabric-manager-down nvls-slots-exhausted", "WARN Cuda fail"
    ),
    Signature("uncorrectable NVLink error|Invalid access of peer GPU memory", "nvlink-error"),
    Signature("P2P is disabled between NVLINK connected", "nvlink-error fabric-manager-down"),
    Signature("MNNVL", "imex-missing", r"WARN.*(not working|not supported|IMEX)"),
    # GPUs.
    Signature("Duplicate GPU detected|Multiple Ranks are using the same GPU", "duplicate-gpu"),
    Signature("invalid device ordinal", "too-many-ranks gpu-isolation"),
    Signature("nvmlDeviceGetHandleByPciBusId", "gpu-isolation gpu-lost", "failed"),
    Signature("driver version is insufficient|NVIDIA driver on your system is too old", "driver-too-old"),
    Signature("forward compatibility was attempted|CUDA Driver version found is", "driver-too-old"),
    Signature("Driver/library version mismatch|unsupported display driver / cuda driver", "driver-mismatch"),
    Signature("no kernel image is available|invalid device function|hipErrorNoBinaryForGpu", "gpu-unsupported"),
    Signature("rocBLAS error: Cannot read", "gpu-unsupported"),
    Signature("busy or unavailable", "gpu-busy gpu-lost", "CUDA|HIP|Cuda"),
    Signature("No CUDA GPUs are available|No HIP GPUs are available|Found no NVIDIA driver", "no-gpu-visible"),
    Signature(
        "no CUDA-capable device|no ROCm-capable device|only supported with GPUs, no GPUs found", "no-gpu-visible"
    ),
    Signature("Unable to open /dev/kfd", "rocm-device-access"),
    Signature("Failed to find ROCm runtime library", "rocm-runtime-missing"),
    Signature("uncorrectable ECC error", "ecc-errors"),
    Signature("fallen off the bus|GPU is lost|reason :GPU Hang|Unable to determine the device handle", "gpu-lost"),
    Signature("amdgpu: GPU reset begin|amdgpu: GPU recovery|HW Exception by GPU", "gpu-lost", "^(?!.*disabled)"),
    Signature("uncorrectable hardware error", "ecc-errors", r"amdgpu(?!.* 0 uncorrectable)"),
    # Xids, by the action in NVIDIA's catalogue. 43, 45, 63 and 92 need none, but 45 may name the Xid that caused it.
    Signature(_XID, "ecc-errors", _xids("48|64|95|140")),
    Signature(_XID, "nvlink-error", _xids("74|14[4-9]|150|155") + "(?!.*Nonfatal)"),
    Signature(_XID, "gpu-lost", _xids("46|62|79|109|110|119|120|136|143|156|158")),
    Signature(_XID, "gpu-lost", r"\): 154,.* to 0x[1-9]"),
    Signature(_XID, "gpu-power-cable", _xids("54")),
    Signature(_XID, "ecc-contained", _xids("94")),
    Signature(_XID, "gpu-memory-fault", _xids("8|11|13|25|31|32|68|69")),
    Signature("SXid", "nvlink-error", r"\): \d+, Fatal"),
    Signature("checkForNaN", "not-a-number", "Assertion"),
    Signature("device-side assert triggered", "device-assert"),
    Signature("thread: [", "device-assert", r"\] Assertion .* failed"),
    Signature("HSA_STATUS_ERROR_EXCEPTION", "device-assert gpu-memory-fault"),
    Signature("unspecified launch failure", "gpu-memory-fault gpu-lost"),
    Signature("illegal memory access|Memory access fault by GPU", "gpu-memory-fault"),
    Signature("Failed to create memory for IPC|IPC memory creation failed", "rocm-ipc-legacy-mode"),
    Signature("hipIpcGetMemHandle", "rocm-ipc-legacy-mode", r"failed|-> [1-9]|invalid"),
    Signature(
        "cudaIpcGetMemHandle failed|failed to peer with device|peer access is not supported",
        "p2p-blocked gpu-isolation",
    ),
    Signature("cuMemHost|cuMemHostAlloc|ncclCuMemHostAlloc|cuMem host", "cumem-host", r"WARN.*fail"),
    Signature("CUDA out of memory|HIP out of memory|Failed to CUDA calloc|Failed to CUDA malloc", "gpu-out-of-memory"),
    Signature(_GPU_FAILURE, "gpu-out-of-memory", "out of memory"),
    Signature("Failed to CUDA host alloc", "host-out-of-memory memlock-low"),
    Signature("Could not find real path of|Could not open XML topology", "topology-unreadable", "WARN", DOUBT),
    Signature('Missing "iommu=pt"', "iommu-not-passthrough", weight=ADVICE),
    Signature("NUMA auto balancing enabled", "numa-balancing", weight=ADVICE),
    # RDMA. Completion status 12 is a timeout, 4 and 10 are protection faults, and 5 only follows another error.
    Signature(_COMPLETION, "acs-enabled mtu-mismatch peer-failed", r"vendor[ _]err[ =]249"),
    Signature(
        _COMPLETION,
        "rdma-unreachable roce-gid-index rdma-congestion mtu-mismatch peer-failed",
        r"(error |status=)12\b|RETRY_EXC_ERR",
    ),
    Signature(_COMPLETION, "acs-enabled peermem-not-detected", r"(error |status=)(4|10|11)\b|PROT_ERR|REM_(ACCESS|OP)"),
    Signature(_COMPLETION, "mtu-mismatch collective-mismatch", r"(error |status=)(1|9)\b|LOC_LEN_ERR|REM_INV_REQ"),
    Signature(_COMPLETION, "peer-failed rdma-device-error", "WARN", ECHO),
    Signature("async event|async fatal event", "acs-enabled mtu-mismatch", "access violation|invalid request"),
    Signature("async event", "rdma-port-down", "port error"),
    Signature("async fatal event|device fatal|catastrophic error", "rdma-device-error", "NET/IB"),
    Signature("ncclIbRoceGetVersionNum", "gid-table-sparse", "failed"),
    Signature("ibv_modify_qp failed", "gid-index-differs-per-pod roce-gid-index", "No such device|No data available"),
    Signature("ibv_modify_qp failed", "roce-gid-index gid-index-differs-per-pod rdma-mixed-links", "WARN.*Invalid arg"),
    Signature("ibv_modify_qp failed", "rdma-unreachable roce-gid-index", "WARN|^Call"),
    Signature("ibv_reg_mr|ibv_reg_dmabuf_mr", "peermem-not-detected memlock-low", "failed.*(Bad address|Invalid arg)"),
    Signature("Call to ibv_reg_mr|Call to ibv_create_qp|Call to ibv_create_cq", "memlock-low", "failed"),
    Signature("incompatible devices|device is incompatible with the local", "rdma-mixed-links", "NET/IB"),
    Signature("Detected mixed local Net device counts", "nic-count-mismatch", "WARN"),
    Signature(
        "ibv_open_device failed|NET/IB : Unable to open device", "rdma-device-access", weight=DOUBT, unless="rdma"
    ),
    Signature("Failed to open libibverbs", "rdma-libraries-missing", weight=ADVICE, unless="no-sockets"),
    Signature(
        "GPU Direct RDMA Disabled for HCA", "peermem-not-detected", r"^(?!.*NET/Socket)", SLOWDOWN, "gpudirect local"
    ),
    Signature("NET/OFI Could not find any optimal provider", "socket-fallback-ofi", unless="rdma local"),
    Signature("NET/OFI", "socket-fallback-ofi", "No eligible providers|initialization failed", DOUBT, "rdma local"),
    Signature("NET/OFI", "efa-security-group peer-failed", "completed with error"),
    Signature("NET/OFI", "libfabric-too-old peermem-not-detected", r"Unable to register memory \(type = 2\).*RC: -22"),
    Signature("NET/OFI", "memlock-low efa-huge-pages", "Unable to register memory|Cannot allocate memory"),
    Signature("NET/OFI", "libfabric-error", r"WARN.*(Couldn't|Unable to|Failed to) .*RC: -\d", DOUBT),
    Signature("Libfabric EFA provider has encountered an internal error", "libfabric-error"),
    Signature(
        "fastrak_gpumem_manager|Number of GPUs detected in the PCI tree", "tcpx-daemon-failed", "not equal|[Ff]ail"
    ),
    Signature(
        "failed against receive-datapath-manager|no flow steering|get_gpumem_dmabuf_pages_fd",
        "tcpx-daemon-failed",
        "WARN",
    ),
    Signature("unix client", "tcpx-daemon-failed", "WARN.*(failed|not found)"),
    Signature("RxDM|rxdm", "tcpx-daemon-failed", "(?i)WARN.*rxdm.*(fail|timed? ?out|not ready)", DOUBT),
    Signature("data landed on host memory", "tcpx-host-memory", "fatal"),
    Signature("Libfabric EFA provider is operating in a condition", "fork-unsafe"),
    Signature("Error: network ", "plugin-missing", r"network \S.* not found"),
    Signature("Failed to initialize any NET plugin", "plugin-missing"),
    # Sockets.
    Signature("is neither AF_INET", "ifname-not-found"),
    Signature("no socket interface found|NET/Socket : no interface found", "ifname-not-found no-ip-interface"),
    Signature("Unable to find address for|no device found matching", "ifname-not-found"),
    Signature("No IP interface found|No usable listening interface", "no-ip-interface ifname-not-found"),
    Signature("Socket creation failed", "no-ip-interface", "Address family not supported"),
    Signature("Too many open files", "open-files-limit"),
    Signature("Thread creation failed|pthread_create failed", "thread-limit"),
    Signature("no POLLOUT events", "syn-dropped firewall"),
    Signature("Cannot assign requested address", "ports-exhausted wrong-interface", "NCCL WARN"),
    Signature("EADDRINUSE|failed to listen on any local", "port-in-use"),
    Signature("Address already in use", "port-in-use", "Error|NCCL WARN"),
    Signature("remote=[", "gloo-loopback", r"refused.*remote=\[(127\.|::1\])"),
    Signature("connectFullMesh failed", "firewall gloo-loopback wrong-interface", weight=ECHO),
    Signature("Unable to resolve hostname to a (local) address", "gloo-loopback", weight=DOUBT),
    Signature(_CONNECT, "wrong-interface firewall", r"(WARN|^socket|^nccl).*(No route|unreachable|timed out)"),
    Signature(_CONNECT, "peer-failed firewall wrong-interface", r"(WARN|^socket|^nccl).*(refused|abort|reset)"),
    Signature("NET/Socket : Using", "wrong-interface", r"\](br-|veth|docker|virbr|cali|flannel|cni)", DOUBT),
    Signature("message truncated : receiving", "collective-mismatch settings-mismatch version-mismatch"),
    Signature("Message truncated", "version-mismatch settings-mismatch nccl-bootstrap-bug", "received"),
    Signature("Mismatched NCCL version", "version-mismatch"),
    Signature("Bootstrap Root :|Invalid rank requested", "rank-numbering", "mismatch|already checked in|requested"),
    # Rendezvous.
    Signature("RendezvousConnectionError", "c10d-no-host firewall hostname-unresolvable"),
    Signature("client socket has timed out after", "c10d-no-host firewall rank-missing hostname-unresolvable"),
    Signature(
        "RendezvousTimeoutError|waiting for clients|Timed out initializing process group", "rank-missing firewall"
    ),
    Signature("wait timeout after|Socket Timeout", "rank-missing rank-stalled service-mesh-sidecar", weight=ECHO),
    # Older torch and gloo raise the resolver's own error. Newer torch only warns, and tries again.
    Signature(
        "Name or service not known|Temporary failure in name resolution|host not found|No address associated with "
        "hostname",
        "hostname-unresolvable",
        r"(ValueError|RuntimeError|DistNetworkError|gaierror): (?!.*(HTTP|urlopen|gai error))",
    ),
    Signature("gai error", "hostname-unresolvable", weight=DOUBT, unless="joined"),
    Signature("client socket has connected to", "service-mesh-sidecar", r"\.svc\b", ADVICE, "joined"),
    Signature("no active messages transport|Failed to resolve UCX endpoint", "mpi-transport"),
    # In training.
    Signature("Detected mismatch between collectives|DDP expects same model", "collective-mismatch"),
    Signature("op.preamble.length <= op.nbytes|Received data size doesn't match", "collective-mismatch"),
    Signature("Expected to have finished reduction", "unused-parameters"),
    Signature("loss scale already at minimum|Minimum loss scale reached", "not-a-number", whole_job=True),
    Signature("found NaN in|found Inf in|returned nan values", "not-a-number"),
    # A gradient that is not finite is normal while a loss scale is being found.
    Signature(
        "nan|NaN|inf",
        "not-a-number",
        r"(?i)(?<!val.)(?<!best.)(?<!min.)loss\W{1,4}(is |became )?(nan|inf)\b",
        whole_job=True,
    ),
    # Storage.
    Signature("No space left on device|Disk quota exceeded", "storage-full", "^(?!.*(NCCL|/dev/shm|inotify))"),
    Signature(
        "PytorchStreamWriter failed writing|unexpected pos", "storage-full storage-error", "inline_container|Error"
    ),
    Signature("PytorchStreamReader failed", "checkpoint-damaged storage-error"),
    Signature("Stale file handle|Read-only file system", "storage-error", "Error"),
    Signature(
        "Input/output error|Transport endpoint is not connected|transport endpoint shutdown",
        "storage-error",
        r"OSError|Error: \[Errno",
    ),
    Signature("nfs: server|LustreError", "storage-error", "not responding|evicted", DOUBT),
    # How a rank ends.
    Signature("Out of bounds values", "data-corruption", r": [1-9]\d* FAILED"),
    Signature("oom-kill event|oom_kill event|OOMKilled|Out of memory: Killed process", "host-out-of-memory"),
    Signature(
        "(SIGKILL) received|exitcode: -|killed by signal",
        "host-out-of-memory killed",
        r"SIGKILL|(: -|signal )9\b",
        ECHO,
    ),
    Signature("(SIGBUS) received|Bus error", "shm-too-small crashed"),
    Signature("(SIGSEGV) received|Segmentation fault", "crashed"),
    Signature(
        "Watchdog caught collective operation timeout", "rank-stalled collective-mismatch network-stalled", weight=ECHO
    ),
    Signature(
        "failed to pass monitoredBarrier|timed out in monitoredBarrier", "rank-stalled network-stalled", weight=ECHO
    ),
    Signature("Read timeout [|Application timeout caused pair closure", "rank-stalled network-stalled", weight=ECHO),
    Signature("Timed out waiting", "rank-stalled collective-mismatch network-stalled", "ms for (recv|send) op", ECHO),
    Signature(
        "Connection closed by remote peer|Connection closed by peer|Connection reset by peer",
        "peer-failed",
        "NCCL WARN|gloo|Error|^socket",
        ECHO,
    ),
    Signature("ncclRemoteError|remote process exited|communicator was aborted", "peer-failed", weight=ECHO),
    Signature("Broken pipe|failed to recv, got|Failed to recv, got", "peer-failed", r"gloo|Dist\w+Error", ECHO),
    Signature("INFO include/|INFO transport/", "unexplained-error", r":\d+ -> [1-6]\s*$", TRACE),
    Signature(
        "ncclSystemError|ncclInternalError|ncclUnhandledCudaError|ncclInvalidUsage", "unexplained-error", weight=ECHO
    ),
    Signature("ChildFailedError|DistBackendError|DistNetworkError", "unexplained-error", weight=ECHO),
)
