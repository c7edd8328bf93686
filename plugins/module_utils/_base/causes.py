"""Every cause that a finding can have. Findings, waivers, quarantine, labels and docs/causes.md all read this."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Origin(Enum):
    """Whose fault it is."""

    HARDWARE = "hardware"
    SITE = "site"
    JOB = "job"
    UNKNOWN = "unknown"


HARDWARE, SITE, JOB, UNKNOWN = Origin.HARDWARE, Origin.SITE, Origin.JOB, Origin.UNKNOWN

# What a probe can prove of a node, beside the checks of `_probe/plan/checks.py`.
NETWORK = "network"
NETWORK_SPEED = "network-speed"
FLOOR = "floor"
TRANSPORT = "transport"
BURN_IN = "burn-in"
PORT_COUNTERS = "port-counters"
NVLINK_DOMAIN = "nvlink-domain"
RAILS = "rail_busbw"


class Cause(NamedTuple):
    slug: str
    origin: Origin
    meaning: str
    fix: str
    # Whether a site may have chosen it on purpose.
    waivable: bool = False
    # The check that a node must pass before a label or quarantine for this cause is lifted.
    cleared_by: str = NETWORK


_BRING_UP = (
    Cause(
        "driver-missing",
        SITE,
        "The GPU driver is not loaded.",
        "Install it, or set amd_gpu_driver_enabled or nvidia_gpu_driver_enabled.",
    ),
    Cause(
        "driver-install",
        SITE,
        "The operator has not built or loaded the driver.",
        "Read the logs of the KMM build and worker pods.",
    ),
    Cause(
        "gpu-unhealthy",
        HARDWARE,
        "AMD's exporter marks a GPU unhealthy.",
        "Read the exporter's log. An old fatal error record does this too; GPU_CPER_MAX_AGE limits its age.",
    ),
    Cause("not-scanned", SITE, "NFD's worker has published nothing about the node.", "Read that worker's log."),
    Cause(
        "not-labelled",
        SITE,
        "NFD has not labelled a node that has AMD GPUs.",
        "Read the NFD master's log, or add the card to amd_gpu_extra_pci_ids.",
    ),
    Cause("olm", SITE, "OLM is still installing an operator.", "Look at its Subscription and InstallPlan."),
    Cause(
        "olm-failed",
        SITE,
        "OLM cannot install the wanted version.",
        "Check the version, and that the catalog has this package and channel.",
    ),
    Cause("csv", SITE, "An operator's ClusterServiceVersion has not succeeded.", "Correct what OLM names."),
    Cause("not-reconciled", SITE, "An operator has not acted on our object.", "Read the operator's log."),
    Cause("no-operand", SITE, "An operator has not created a workload.", "Read the operator's log."),
    Cause("device-config-invalid", SITE, "AMD's operator refuses the DeviceConfig.", "Correct what the message names."),
    Cause(
        "mig-pending",
        SITE,
        "A MIG profile is not in effect yet.",
        "Check that the card has this profile, and read the MIG manager's log there.",
    ),
    Cause(
        "mig-failed",
        SITE,
        "A MIG profile cannot be applied.",
        "Check that the card has this profile, and read the MIG manager's log there.",
    ),
    Cause("not-shared", SITE, "Time-slicing is not in effect.", "Read the device plugin's log there."),
    Cause("rdma-failed", SITE, "The Network Operator refuses one of our objects.", "Read the Network Operator's log."),
    Cause(
        "rdma-missing",
        UNKNOWN,
        "A node offers fewer RDMA adapters than it should.",
        "Check its adapters' links and driver.",
    ),
    Cause("no-ipam", SITE, "The Network Operator has not installed nv-ipam.", "Read its log."),
    Cause("no-pod", SITE, "A DaemonSet has no pod on the node.", "Look at it with `kubectl describe`."),
    Cause("operand-not-ready", SITE, "An operand's pod is not ready.", "Look at it with `kubectl describe`."),
    Cause(
        "crash-loop", SITE, "A container keeps crashing.", "Read that container's log with `kubectl logs --previous`."
    ),
    Cause(
        "rollout", SITE, "A Deployment, DaemonSet or policy has not rolled out.", "Look at it with `kubectl describe`."
    ),
    Cause(
        "taint",
        SITE,
        "An operand does not tolerate the node's taint.",
        "Add it to the role's tolerations, or remove the taint.",
    ),
    Cause(
        "no-sandbox",
        SITE,
        "The container runtime cannot set a pod up.",
        "Check the node's CNI, and that its container runtime has the handler that the message names.",
    ),
    Cause(
        "pods-refused",
        SITE,
        "Admission or a quota refuses a workload's pods.",
        "Give the namespace the quota or the pod security level that the message asks for.",
    ),
)

_STARTING = (
    Cause(
        "image-pull",
        SITE,
        "An image cannot be pulled.",
        "Check the image's name and tag, the pull secrets, and the node's way to the registry.",
    ),
    Cause("unschedulable", SITE, "A pod has no room.", "Make room for it, or tolerate the taint."),
    Cause(
        "evicted", SITE, "A pod was evicted or preempted.", "Free on the node what the message names, or ask for less."
    ),
    Cause("container-start", SITE, "A container cannot start.", "Correct what the message names."),
    Cause(
        "pod-refused",
        SITE,
        "Admission or a quota refuses the probe's pod.",
        "Choose a namespace that allows the pod with ddp_probe_namespace, or fit it with ddp_probe_container.",
    ),
    Cause(
        "pod-stuck",
        UNKNOWN,
        "The probe's pod did not start in time.",
        "Check the node's kubelet and CNI, or raise ddp_probe_start_timeout.",
    ),
    Cause(
        "queued", SITE, "Slurm did not start the probe's job in time.", "Try later, or raise ddp_probe_start_timeout."
    ),
    Cause(
        "agent-start",
        SITE,
        "An agent did not start.",
        "Check that the node can be reached, and that ddp_probe_python has torch 2.3 or newer there.",
    ),
    Cause(
        "agent-lost",
        UNKNOWN,
        "An agent ended or fell silent.",
        "Probe again. If it recurs, look for preemption, or a lack of memory on the node.",
    ),
    Cause("no-gpus", SITE, "No GPU is allocatable.", "Run site.yml, which installs the device plugin."),
    Cause(
        "plugin-restarting",
        SITE,
        "The node's device plugin is restarting, so its GPUs are not offered just now.",
        "Probe again when that pod is ready.",
    ),
    Cause(
        "baseline-unused",
        SITE,
        "The baseline has neither these nodes nor any of their kind, so they were not held to it.",
        "Use the report of a probe that passed on this hardware.",
    ),
    Cause(
        "interrupted",
        UNKNOWN,
        "A burn-in was stopped before its end.",
        "Its findings stand. Run it again to prove the other nodes.",
    ),
    Cause(
        "probe-error", UNKNOWN, "The probe itself could not go on.", "Correct what the message names, and probe again."
    ),
)

_PROBE = (
    Cause(
        "node-unreachable",
        HARDWARE,
        "The node cannot connect to nodes that connect to each other.",
        "Check the node's network: its link, routes, firewall or security group, and its CNI pod.",
    ),
    Cause(
        "link-down",
        HARDWARE,
        "Two nodes cannot connect, though each reaches others.",
        "Check the path between these two: switch ports, routes and firewall rules. Each reaches other nodes.",
    ),
    Cause(
        "link-unsteady",
        HARDWARE,
        "A pair fails on some tries and passes on others.",
        "Each try may take another path through the fabric. Check the error counters of the links between these two.",
    ),
    Cause(
        "pair-unreachable",
        UNKNOWN,
        "Two nodes cannot connect, and there is no third to compare with.",
        "Check both nodes and the path between them. A third node would tell them apart.",
    ),
    Cause(
        "fabric-down",
        SITE,
        "No nodes can connect, or not all of them together.",
        "Look for what all nodes share: NetworkPolicies, security groups, a service mesh, or the interface "
        "that NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME picks.",
    ),
    Cause(
        "mtu-black-hole",
        SITE,
        "Small messages pass, and large ones hang.",
        "Make the MTU equal on the interfaces, overlays and switch ports on the way. If it is, and RDMA is "
        "in use, check PCIe ACS and the IOMMU.",
    ),
    Cause(
        "data-corruption",
        HARDWARE,
        "A sum or a product was wrong.",
        "Keep training off it. The probe finds the node; run the vendor's diagnostics on its GPUs, and check "
        "its memory and NICs.",
    ),
    Cause(
        "collective-failed",
        UNKNOWN,
        "A collective failed for a reason that its log does not name.",
        "Read the log in the report's `failures`.",
    ),
    Cause(
        "gpu-error",
        UNKNOWN,
        "Work on a single GPU failed.",
        "Look for the GPU in `dmesg`, reset it, and check that the image supports this card and driver.",
    ),
    Cause(
        "no-gpu-visible",
        SITE,
        "torch sees no GPU.",
        "Check that GPUs were asked for, that the driver and container toolkit work there, and that the "
        "image suits them.",
    ),
    Cause(
        "cpu-only-torch",
        SITE,
        "torch was built without GPU support.",
        "Use an image or environment whose torch has CUDA or ROCm. `ddp_probe_backend: gloo` tests the network alone.",
    ),
    Cause(
        "gpus-missing",
        HARDWARE,
        "A node has fewer usable GPUs than cards.",
        "Look for the missing card in `lspci` and `dmesg`, and read the device plugin's log.",
    ),
    Cause(
        "gpu-count-differs",
        HARDWARE,
        "A node has fewer GPUs than its peers.",
        "Look for the missing card in `lspci` and `dmesg`. If the node is built that way, add this cause to "
        "ddp_probe_waive.",
        waivable=True,
        cleared_by="gpu_count",
    ),
    Cause(
        "ecc-errors",
        HARDWARE,
        "A GPU has uncorrected memory errors.",
        "Reset the GPU or reboot so that the bad memory is retired. Replace the card if the errors return.",
        waivable=True,
        cleared_by="uncorrected_errors",
    ),
    Cause(
        "pcie-degraded",
        HARDWARE,
        "A GPU has fewer PCIe lanes than its peers, or an older generation under load.",
        "Reseat the card and its riser. If the node is built that way, add this cause to ddp_probe_waive.",
        waivable=True,
        cleared_by="pcie_width",
    ),
    Cause(
        "rdma-ports-degraded",
        HARDWARE,
        "A node has less RDMA bandwidth up than its peers.",
        "Check the cables, transceivers and switch ports of the node's RDMA ports.",
        waivable=True,
        cleared_by="rdma_gbit",
    ),
    Cause(
        "slow-gpu",
        HARDWARE,
        "A GPU multiplies matrices slowly.",
        "Check its temperature, power cap and clocks, and that nothing else runs on it.",
        cleared_by="tflops",
    ),
    Cause(
        "slow-memory",
        HARDWARE,
        "A GPU's memory is slow.",
        "Check its memory clock and temperature, and that nothing else runs on it. If it stays slow, replace the card.",
        cleared_by="memory_gbs",
    ),
    Cause(
        "slow-host-copy",
        HARDWARE,
        "Copies between the host and a GPU are slow.",
        "Check each PCIe link from the card to the CPU with `lspci -vv`, and reseat the card and its riser.",
        waivable=True,
        cleared_by="upload_gbs",
    ),
    Cause(
        "gpu-fades",
        HARDWARE,
        "A GPU loses much of its speed when it is hot.",
        "Check its heat sink, the fans or the coolant, and the air that reaches the node.",
        cleared_by=BURN_IN,
    ),
    Cause(
        "memory-cells",
        HARDWARE,
        "A GPU's memory did not keep what was written to it.",
        "Keep training off it, and have the card replaced.",
        cleared_by="wrong_blocks",
    ),
    Cause(
        "memory-failed",
        HARDWARE,
        "A card says that it cannot repair its memory.",
        "Have the card replaced. Its serial number is in ddp_probe_gpus.csv.",
        cleared_by="memory_failed",
    ),
    Cause(
        "reset-needed",
        HARDWARE,
        "A card asks for a reset, as it does to retire bad memory.",
        "Reset the GPU or reboot the node, and probe again.",
        waivable=True,
        cleared_by="reset_needed",
    ),
    Cause(
        "gpu-slowdown",
        HARDWARE,
        "A card's hardware cut its clocks, for heat or for lack of power.",
        "Check its cooling, its power cables and the node's power supplies.",
        waivable=True,
        cleared_by="hardware_slowdown",
    ),
    Cause(
        "gpu-fabric",
        UNKNOWN,
        "A card has not joined the NVLink fabric.",
        "Read the log of nvidia-fabricmanager. If other cards have joined, reset this one.",
        waivable=True,
        cleared_by="fabric_failed",
    ),
    Cause(
        "gpu-xid",
        HARDWARE,
        "The driver logged a hardware error of a GPU during the probe.",
        "Look the Xid up in NVIDIA's catalogue. Reset the GPU, and have it replaced if the error returns.",
        cleared_by="xids",
    ),
    Cause(
        "pcie-errors",
        HARDWARE,
        "A GPU's PCIe link had to repeat many packets.",
        "Reseat the card and its riser.",
        waivable=True,
        cleared_by="pcie_replays",
    ),
    Cause(
        "gpu-links-down",
        HARDWARE,
        "A GPU has fewer NVLink or xGMI links up than its peers.",
        "Reset the node. If the links stay down, the board needs service.",
        waivable=True,
        cleared_by="gpu_links",
    ),
    Cause(
        "gpu-links-unused",
        SITE,
        "NCCL does not use the links between a node's GPUs.",
        "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, also in /etc/nccl.conf, and read `nvidia-smi topo -p2p n` or "
        "`amd-smi topology`.",
        waivable=True,
        cleared_by="inside_busbw",
    ),
    Cause(
        "slow-path",
        HARDWARE,
        "The path between some GPUs of a node is slow.",
        "Read `nvidia-smi nvlink -e` or `amd-smi xgmi` for these GPUs. If a reset does not help, the board needs "
        "service.",
        cleared_by="inside_busbw",
    ),
    Cause(
        "slow-interconnect",
        HARDWARE,
        "The all-reduce inside a node is slow.",
        "Check NVLink or xGMI and the PCIe links inside the node, and that peer access is on.",
        cleared_by="inside_busbw",
    ),
    Cause(
        "slow-node",
        HARDWARE,
        "A node is slow with every partner.",
        "Check its link speed, cable and error counters, and any traffic shaping or other load on it.",
        cleared_by=NETWORK_SPEED,
    ),
    Cause(
        "slow-nic",
        HARDWARE,
        "One GPU of a node is slow through its NIC, with every partner.",
        "Check that NIC's PCIe link with `lspci -vv`, and its cable and switch port.",
        cleared_by=RAILS,
    ),
    Cause(
        "slow-rail",
        UNKNOWN,
        "A rail is slow, and no single node explains it.",
        "Check the rail's switches. If all rails are slow, check the NICs' PCIe links, ACS, and NCCL's settings.",
        waivable=True,
        cleared_by=RAILS,
    ),
    Cause(
        "rail-switch",
        HARDWARE,
        "Several nodes have the same fault on the same rail.",
        "Check the switch that this rail's cables lead to, and its uplinks.",
    ),
    Cause(
        "uplink-down",
        HARDWARE,
        "A group of nodes works inside, and cannot reach the others.",
        "Check the uplinks and routes of the switch above these nodes.",
    ),
    Cause(
        "uplink-slow",
        HARDWARE,
        "A group of nodes is fast inside, and slow with the others even on a quiet fabric.",
        "Check the speed, errors and load of the uplinks of the switch above these nodes.",
        cleared_by=NETWORK_SPEED,
    ),
    Cause(
        "slow-together",
        UNKNOWN,
        "All nodes together are far slower than their pairs predict.",
        "Check the fabric's routing and congestion control, and NCCL's settings.",
        waivable=True,
    ),
    Cause(
        "rdma-port-errors",
        HARDWARE,
        "An RDMA port dropped its link or counted errors during the probe.",
        "Clean or replace that port's cable and transceivers.",
        waivable=True,
        cleared_by=PORT_COUNTERS,
    ),
    Cause(
        "nvlink-domain",
        HARDWARE,
        "NVLink between nodes fails or is slow, while their NICs work.",
        "Read the logs of nvidia-imex and of the rack's NVLink switches, and `nvidia-smi nvlink -e`.",
        cleared_by=NVLINK_DOMAIN,
    ),
    Cause(
        "slow-link",
        HARDWARE,
        "Two nodes are slow together, and fast with others.",
        "Check the switch ports and cables between these two. Each is fast with other nodes.",
        cleared_by=NETWORK_SPEED,
    ),
    Cause(
        "uneven-speed",
        UNKNOWN,
        "Most nodes are slow beside a few fast ones.",
        "If the fast nodes share a host or a faster fabric, probe them apart. Otherwise look for what the "
        "slow ones share.",
        waivable=True,
        cleared_by=NETWORK_SPEED,
    ),
    Cause(
        "below-floor",
        UNKNOWN,
        "Speed is under the floor or the baseline.",
        "Compare the transport and the node facts in the report with those of a good run.",
        cleared_by=FLOOR,
    ),
    Cause(
        "socket-fallback",
        SITE,
        "NCCL used sockets on a node that offers RDMA.",
        "Give the job the RDMA devices and their libraries. To accept sockets, add this cause to ddp_probe_waive.",
        waivable=True,
        cleared_by=TRANSPORT,
    ),
    Cause(
        "no-gpudirect",
        SITE,
        "RDMA went through host memory.",
        "Load nvidia-peermem or use a driver with DMA-BUF, and check that each GPU has a NIC close to it. To "
        "accept this, add the cause to ddp_probe_waive.",
        waivable=True,
        cleared_by=TRANSPORT,
    ),
    Cause("acceptance-rule", UNKNOWN, "One of ddp_probe_rules is not true.", "Compare the rule with ddp_probe.json."),
    Cause(
        "power-limited",
        SITE,
        "A GPU's power limit is below its default.",
        "Raise it, unless that is intended. The slowest GPU sets a job's pace.",
    ),
    Cause(
        "gpu-hot", SITE, "A GPU's driver lowered its clocks to keep it cool.", "Check its cooling, and run a burn-in."
    ),
    Cause(
        "pcie-generation",
        UNKNOWN,
        "A GPU's PCIe link was below its best generation.",
        "An idle link saves power that way. If it stays so under load, check the slot and the BIOS.",
    ),
    Cause(
        "cards-unread",
        UNKNOWN,
        "A card stopped answering the vendor's tool.",
        "Run nvidia-smi or amd-smi on the node, and look in `dmesg`.",
    ),
    Cause("odd-one-out", SITE, "A node differs from its peers.", "Make it match the others, unless that is intended."),
    Cause(
        "transient-failure",
        UNKNOWN,
        "A trial failed once and then passed.",
        "Probe again. If the same nodes return, check their links for errors.",
    ),
    Cause("speed-unsteady", UNKNOWN, "Speeds moved too much to judge a node.", "Probe again when the fabric is quiet."),
    Cause("shm-small", SITE, "/dev/shm is under 1 GiB.", "Mount at least 1 GiB of memory at /dev/shm."),
    Cause(
        "few-cpus",
        SITE,
        "A node's ranks have fewer CPUs than there are ranks.",
        "Give the job or the pod a CPU for each GPU, or the speeds will be too low.",
    ),
    Cause(
        "memlock-low",
        SITE,
        "RDMA may lock too little memory.",
        "Raise the limit on locked memory (`ulimit -l unlimited`), or give the container IPC_LOCK.",
    ),
)

_LOGS = (
    Cause(
        "shm-too-small",
        SITE,
        "Shared memory ran out.",
        "Give /dev/shm at least 1 GiB: in a pod, an emptyDir with medium Memory.",
    ),
    Cause(
        "shm-removed",
        SITE,
        "A shared memory segment vanished under the job.",
        "Set RemoveIPC=no in logind.conf, so that systemd leaves running jobs' shared memory alone.",
    ),
    Cause(
        "shm-not-shared",
        JOB,
        "Ranks on one host cannot see each other's shared memory.",
        "Ranks on one host must share /dev/shm. In separate containers, share the IPC namespace.",
    ),
    Cause(
        "duplicate-gpu",
        JOB,
        "Two ranks use one GPU.",
        "Give each rank a GPU of its own: call torch.cuda.set_device(LOCAL_RANK) before init.",
    ),
    Cause(
        "too-many-ranks",
        JOB,
        "A rank asked for a GPU that does not exist.",
        "Start no more ranks on a node than it shows GPUs; check CUDA_VISIBLE_DEVICES.",
    ),
    Cause(
        "driver-too-old",
        SITE,
        "The driver is older than the image's CUDA needs.",
        "Upgrade the driver, or use an image built for an older CUDA.",
    ),
    Cause(
        "driver-mismatch",
        SITE,
        "The driver's module and libraries differ.",
        "The loaded kernel module and the driver's libraries differ. Reboot, or reload the driver.",
    ),
    Cause(
        "gpu-unsupported",
        JOB,
        "The build has no code for this GPU.",
        "Use a build of torch and NCCL or RCCL that includes this GPU's architecture.",
    ),
    Cause(
        "gpu-busy",
        SITE,
        "The GPU is held by another process.",
        "Another process holds the GPU, or it is in exclusive mode. Find it with the vendor's smi tool.",
    ),
    Cause(
        "gpu-lost",
        HARDWARE,
        "A GPU hung, or fell off the bus.",
        "Look for Xid or amdgpu errors in `dmesg`. Reset the node, and replace the card if it recurs.",
    ),
    Cause(
        "gpu-out-of-memory",
        JOB,
        "GPU memory ran out.",
        "Leave NCCL some GPU memory: use a smaller batch, or end other processes on the GPU.",
    ),
    Cause(
        "gpu-memory-fault",
        UNKNOWN,
        "A kernel made an illegal memory access.",
        "Rerun with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it follows one GPU, test that GPU.",
    ),
    Cause(
        "host-out-of-memory",
        JOB,
        "The host's or the job's memory ran out.",
        "Raise the job's memory limit, or use fewer data loader workers.",
    ),
    Cause(
        "killed",
        UNKNOWN,
        "A rank was killed.",
        "Something sent SIGKILL. Look at the scheduler's events for preemption or a time limit.",
    ),
    Cause(
        "crashed", UNKNOWN, "A rank crashed.", "A rank died on a signal. Read that rank's own output, or its core dump."
    ),
    Cause(
        "nvlink-error",
        HARDWARE,
        "NVLink reported an error.",
        "Reset the GPUs and read `nvidia-smi nvlink -e`. If it recurs, the board needs service.",
    ),
    Cause(
        "p2p-blocked",
        SITE,
        "GPUs cannot reach each other's memory.",
        "Turn PCIe ACS off and the IOMMU to passthrough. NCCL_P2P_DISABLE=1 confirms the cause.",
    ),
    Cause(
        "gpu-isolation",
        JOB,
        "A rank cannot see its neighbours' GPUs.",
        "Let each rank see all of its node's GPUs: request GPUs per node, not per task.",
    ),
    Cause(
        "fabric-manager-down",
        SITE,
        "Fabric Manager is not running.",
        "Start nvidia-fabricmanager, at exactly the driver's version.",
    ),
    Cause(
        "fabric-manager-restarted",
        SITE,
        "Fabric Manager restarted under the GPUs.",
        "Reset the GPUs or reboot: Fabric Manager must not restart under them.",
    ),
    Cause(
        "nvls-slots-exhausted",
        JOB,
        "NVLink SHARP has no multicast slots left.",
        "Use fewer communicators, or set NCCL_NVLS_ENABLE=0.",
    ),
    Cause(
        "imex-missing",
        SITE,
        "Multi-node NVLink has no IMEX channel.",
        "Multi-node NVLink needs the IMEX daemon and a channel. Or set NCCL_MNNVL_ENABLE=0.",
    ),
    Cause(
        "cumem-host",
        SITE,
        "NCCL cannot allocate host memory through cuMem.",
        "Give the container NUMA support (SYS_NICE), or set NCCL_CUMEM_HOST_ENABLE=0.",
    ),
    Cause(
        "topology-unreadable",
        SITE,
        "NCCL cannot read the machine's topology.",
        "Mount the real /sys in the container or VM, or correct NCCL_TOPO_FILE.",
    ),
    Cause(
        "rocm-ipc-legacy-mode",
        JOB,
        "ROCm cannot share memory between processes.",
        "Unset HSA_ENABLE_IPC_MODE_LEGACY, or set it to 0.",
    ),
    Cause(
        "rocm-device-access",
        SITE,
        "The job cannot open AMD's devices.",
        "Give the job /dev/kfd and /dev/dri, and its user the render and video groups.",
    ),
    Cause(
        "rocm-runtime-missing",
        JOB,
        "The ROCm runtime was not found.",
        "Install the ROCm runtime in the image, or correct LD_LIBRARY_PATH.",
    ),
    Cause(
        "iommu-not-passthrough",
        SITE,
        "The IOMMU is not in passthrough mode.",
        "Add iommu=pt to the kernel's command line.",
    ),
    Cause(
        "numa-balancing",
        SITE,
        "Automatic NUMA balancing is on.",
        "Set the sysctl kernel.numa_balancing to 0 for steady speed.",
    ),
    Cause(
        "open-files-limit", SITE, "The job ran out of file descriptors.", "Raise the limit on open files (`ulimit -n`)."
    ),
    Cause(
        "thread-limit",
        SITE,
        "The job cannot start more threads.",
        "Raise the limit on processes (`ulimit -u`, or the pod's PID limit).",
    ),
    Cause(
        "wrong-interface",
        JOB,
        "NCCL chose an interface on which the nodes cannot meet.",
        "Set NCCL_SOCKET_IFNAME to the interface on which the nodes reach each other.",
    ),
    Cause(
        "ifname-not-found",
        JOB,
        "The named interface does not exist.",
        "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME must name an interface that every node has.",
    ),
    Cause(
        "no-ip-interface",
        SITE,
        "The container has no IP interface.",
        "Give the container an IP interface other than loopback; NCCL needs one even with RDMA.",
    ),
    Cause(
        "gloo-loopback",
        SITE,
        "gloo listens on loopback.",
        "The host's name resolves to loopback. Set GLOO_SOCKET_IFNAME.",
    ),
    Cause(
        "firewall",
        SITE,
        "Connections between the nodes are blocked.",
        "Allow all TCP ports between the nodes. NCCL's ports cannot be pinned.",
    ),
    Cause(
        "syn-dropped",
        SITE,
        "Connection attempts were dropped.",
        "The peer dropped connection attempts. Raise net.core.somaxconn and tcp_max_syn_backlog.",
    ),
    Cause(
        "port-in-use",
        JOB,
        "The rendezvous port is taken.",
        "Choose another MASTER_PORT, or end the earlier job that holds it.",
    ),
    Cause("ports-exhausted", SITE, "The host ran out of local ports.", "Widen net.ipv4.ip_local_port_range."),
    Cause(
        "hostname-unresolvable",
        SITE,
        "A host's name does not resolve.",
        "Make that name resolve on every node, or give addresses with --local-addr.",
    ),
    Cause(
        "c10d-no-host",
        JOB,
        "Nobody hosts the rendezvous.",
        "No node took the rendezvous endpoint for its own. Use node 0's own name, or static rendezvous.",
    ),
    Cause(
        "rank-missing",
        UNKNOWN,
        "Some ranks never joined.",
        "Not every rank started. Compare the world size with the ranks that logged anything.",
    ),
    Cause(
        "rank-numbering",
        JOB,
        "Ranks are numbered wrongly.",
        "Give each rank its own RANK below WORLD_SIZE, and each job its own port.",
    ),
    Cause(
        "service-mesh-sidecar",
        SITE,
        "A mesh's sidecar may be stalling the connections.",
        "If it hangs from here, turn sidecar injection off for the job's pods.",
    ),
    Cause(
        "nccl-bootstrap-bug",
        JOB,
        "A known bug of NCCL 2.19.3 broke the start.",
        "NCCL 2.19.3 breaks about one start in ten this way. Use another version.",
    ),
    Cause("version-mismatch", JOB, "Ranks run different versions.", "Run the same NCCL and torch on every node."),
    Cause("settings-mismatch", JOB, "Ranks have different NCCL settings.", "Give every rank the same NCCL_* settings."),
    Cause(
        "plugin-missing",
        JOB,
        "The network that NCCL was told to use is not there.",
        "NCCL_NET names a network that did not load. Install its plugin and devices, or unset it.",
    ),
    Cause(
        "mpi-transport",
        JOB,
        "MPI found no way between the nodes.",
        "Point MPI at a working interface (btl_tcp_if_include, UCX_NET_DEVICES).",
    ),
    Cause(
        "roce-gid-index",
        SITE,
        "RoCE uses a GID that cannot be routed.",
        "Use NCCL 2.21 or newer, which picks the GID, or set NCCL_IB_GID_INDEX to a routable RoCE v2 one.",
    ),
    Cause(
        "gid-index-differs-per-pod",
        JOB,
        "The fixed GID index does not exist in this pod.",
        "Unset NCCL_IB_GID_INDEX: each pod has a GID table of its own.",
    ),
    Cause(
        "gid-table-sparse",
        SITE,
        "The GID table cannot be read whole.",
        "The container cannot read some GID entries. Use NCCL 2.26 or newer.",
    ),
    Cause(
        "rdma-unreachable",
        UNKNOWN,
        "RDMA packets are not answered.",
        "Test the path with ib_write_bw, and check routes, the subnet manager and partition keys.",
    ),
    Cause(
        "rdma-congestion",
        SITE,
        "RDMA timed out under load.",
        "Check PFC and ECN and the ports' discard counters. On large fabrics raise NCCL_IB_TIMEOUT.",
    ),
    Cause(
        "rdma-port-down", HARDWARE, "An RDMA port went down.", "Check that port's cable, transceiver and switch port."
    ),
    Cause(
        "rdma-device-error",
        HARDWARE,
        "An RDMA adapter reported an error.",
        "Read `dmesg` for the adapter's error, and update its firmware.",
    ),
    Cause(
        "rdma-device-access",
        SITE,
        "The job cannot open the RDMA devices.",
        "Give the job the RDMA devices through a device plugin, not a hostPath.",
    ),
    Cause(
        "rdma-mixed-links",
        SITE,
        "InfiniBand and RoCE adapters were mixed.",
        "Choose adapters of one kind, InfiniBand or RoCE, with NCCL_IB_HCA.",
    ),
    Cause(
        "nic-count-mismatch",
        UNKNOWN,
        "Nodes show different numbers of adapters.",
        "The nodes show different numbers of adapters. Find the missing one, or set NCCL_IB_HCA.",
    ),
    Cause(
        "rdma-libraries-missing",
        JOB,
        "The image has no RDMA libraries.",
        "Install libibverbs and its providers in the image, if the nodes have RDMA.",
    ),
    Cause(
        "mtu-mismatch", SITE, "The MTU differs along the path.", "Make the MTU equal on every adapter and switch port."
    ),
    Cause(
        "acs-enabled",
        SITE,
        "PCIe ACS blocks GPUDirect.",
        "Turn PCIe ACS off (or ATS on, in a VM), and update the adapter's firmware.",
    ),
    Cause(
        "peermem-not-detected",
        SITE,
        "GPUDirect RDMA is off.",
        "Load nvidia-peermem, or use DMA-BUF. NCCL before 2.23.4 misses newer peermem modules.",
    ),
    Cause(
        "socket-fallback-ofi",
        SITE,
        "NCCL fell back from libfabric to sockets.",
        "The OFI plugin found no provider. Give the job its EFA devices and RDMA libraries.",
    ),
    Cause(
        "efa-security-group",
        SITE,
        "EFA traffic is blocked.",
        "Let the security group pass all traffic to and from itself.",
    ),
    Cause("efa-huge-pages", SITE, "EFA has no huge pages.", "Give the job huge pages, or set FI_EFA_USE_HUGE_PAGE=0."),
    Cause("fork-unsafe", JOB, "The job forked while libfabric forbids that.", "Set FI_EFA_FORK_SAFE=1."),
    Cause(
        "collective-mismatch",
        JOB,
        "Ranks disagree on a collective.",
        "Ranks called different collectives or shapes. Rerun with TORCH_DISTRIBUTED_DEBUG=DETAIL.",
    ),
    Cause(
        "rank-stalled",
        UNKNOWN,
        "A collective timed out waiting for a rank.",
        "One rank stopped or fell behind. Find the rank whose log ends first, and probe its node.",
    ),
    Cause(
        "network-stalled",
        UNKNOWN,
        "A collective timed out on the network.",
        "Run the probe on the job's nodes, to find the node or link.",
    ),
    Cause(
        "unused-parameters",
        JOB,
        "DDP waited for gradients that never came.",
        "Some parameters got no gradient. Use them all, or set find_unused_parameters.",
    ),
    Cause(
        "peer-failed",
        UNKNOWN,
        "Another rank failed first.",
        "This rank only saw another go. Read the log of the rank that failed first.",
    ),
    Cause(
        "unexplained-error",
        UNKNOWN,
        "An error that the log does not explain.",
        "Rerun with NCCL_DEBUG=INFO, and read the first WARN on any rank.",
    ),
)

SECTIONS = {"Bring-up": _BRING_UP, "Starting pods and agents": _STARTING, "Probe": _PROBE, "Logs": _LOGS}
CAUSES = {cause.slug: cause for section in SECTIONS.values() for cause in section}
WAIVABLE = sorted(slug for slug, cause in CAUSES.items() if cause.waivable)


def fix_for(slug: str) -> str:
    return CAUSES[slug].fix
