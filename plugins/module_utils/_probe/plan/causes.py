"""The probe's causes, what to do about each, and how a failed trial is put into words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.text import listing
from ..._logs.explain import explain_text
from .trials import Outcome

FIXES = {
    "node-unreachable": "Check the node's network: its link, routes, firewall or security group, and its CNI pod.",
    "link-down": "Check the path between these two: switch ports, routes and firewall rules. Each reaches other nodes.",
    "pair-unreachable": "Check both nodes and the path between them. A third node would tell them apart.",
    "fabric-down": "Look for what all nodes share: NetworkPolicies, security groups, a service mesh, or the interface "
    "that NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME picks.",
    "mtu-black-hole": "Make the MTU equal on the interfaces, overlays and switch ports on the way. If it is, and RDMA "
    "is in use, check PCIe ACS and the IOMMU.",
    "data-corruption": "Keep training off it. Run the vendor's diagnostics on its GPUs, and check its memory and NICs.",
    "collective-failed": "Read the log in the report's `failures`.",
    "gpu-error": "Look for the GPU in `dmesg`, reset it, and check that the image supports this card and driver.",
    "no-gpu-visible": "Check the driver and the container toolkit there, and that the image suits them.",
    "cpu-only-torch": "Use an image or environment whose torch has CUDA or ROCm. `ddp_probe_backend: gloo` tests the "
    "network alone.",
    "gpus-missing": "Look for the missing card in `lspci` and `dmesg`, and read the device plugin's log.",
    "gpu-count-differs": "Look for the missing card in `lspci` and `dmesg`. If the node is built that way, add this "
    "cause to ddp_probe_waive.",
    "ecc-errors": "Reset the GPU or reboot so that the bad memory is retired. Replace the card if the errors return.",
    "pcie-degraded": "Reseat the card and its riser. If the node is built that way, add this cause to ddp_probe_waive.",
    "rdma-ports-degraded": "Check the cables, transceivers and switch ports of the node's RDMA ports.",
    "slow-gpu": "Check its temperature, power cap and clocks, and that nothing else runs on it.",
    "slow-interconnect": "Check NVLink or xGMI and the PCIe links inside the node, and that peer access is on.",
    "slow-node": "Check its link speed, cable and error counters, and any traffic shaping or other load on it.",
    "slow-link": "Check the switch ports and cables between these two. Each is fast with other nodes.",
    "uneven-speed": "If the fast nodes share a host or a faster fabric, probe them apart. Otherwise look for what the "
    "slow ones share.",
    "below-floor": "Compare the transport and the node facts in the report with those of a good run.",
    "socket-fallback": "Give the job the RDMA devices and their libraries. To accept sockets, add this cause to "
    "ddp_probe_waive.",
    "no-gpudirect": "Load nvidia-peermem or use a driver with DMA-BUF, and check that each GPU has a NIC close to it. "
    "To accept this, add the cause to ddp_probe_waive.",
    "acceptance-rule": "Compare the rule with ddp_probe.json.",
    # Hints.
    "odd-one-out": "Make it match the others, unless that is intended.",
    "transient-failure": "Probe again. If the same nodes return, check their links for errors.",
    "speed-unsteady": "Probe again when the fabric is quiet.",
    "shm-small": "Mount at least 1 GiB of memory at /dev/shm.",
    "memlock-low": "Raise the limit on locked memory, or give the container IPC_LOCK.",
}
# What a site may have chosen on purpose.
WAIVABLE = (
    "ecc-errors",
    "gpu-count-differs",
    "no-gpudirect",
    "pcie-degraded",
    "rdma-ports-degraded",
    "socket-fallback",
    "uneven-speed",
)
_DOING = {
    "start": "opening the GPU",
    "compute": "multiplying matrices",
    "store": "connecting to rank 0",
    "init": "connecting the ranks",
    "small": "in the first small all-reduce",
    "large": "in a large collective, after a small one had passed",
    "timing": "in repeated collectives, after one had passed",
    "import": "before the DDP step",
    "ddp": "in the DDP step",
}


class Diagnosis(NamedTuple):
    cause: str
    evidence: str
    fix: str


def symptom(outcome: Outcome) -> str:
    if outcome.failure == "wrong":
        return f"got {max(rank.get('wrong', 0) for rank in outcome.ranks)} wrong elements"
    if outcome.failure == "hang":
        return f"hung {_DOING[outcome.stage]}"
    first = next(rank for rank in outcome.ranks if rank["status"] == "error")
    return f"failed on {first['node']} {_DOING[first['stage']]}: {' '.join(first['error'].split()).rstrip('.')}"


def diagnose(outcomes: Sequence[Outcome], unreachable: str, otherwise: str = "collective-failed") -> Diagnosis:
    """Name what failed trials have in common. `unreachable` is the cause for those that never connected."""
    told = dict.fromkeys(f"{listing(outcome.trial.nodes, 2)} {symptom(outcome)}." for outcome in outcomes)
    evidence = " ".join(list(told)[:3])
    failures, stages = {outcome.failure for outcome in outcomes}, {outcome.stage for outcome in outcomes}
    if "wrong" in failures:
        return Diagnosis("data-corruption", evidence, FIXES["data-corruption"])
    if logged := explain_text("\n".join(outcome.log() for outcome in outcomes[:3]))["findings"]:
        return Diagnosis(logged[0]["cause"], f"{evidence} The log says: {logged[0]['evidence']}", logged[0]["fix"])
    crossed_network = len(outcomes[0].trial.nodes) > 1
    if crossed_network and failures == {"hang"} and stages == {"large"}:
        cause = "mtu-black-hole"
    else:
        cause = unreachable if crossed_network and stages <= {"store", "init", "small"} else otherwise
    return Diagnosis(cause, evidence, FIXES[cause])
