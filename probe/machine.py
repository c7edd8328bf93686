"""What a node says about itself, read from /sys, /proc and the vendor's tool."""

from __future__ import annotations

import fcntl
import os
import platform
import re
import resource
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

from contracts import Card, Interface, Machine, RdmaPort

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_SMI_FIELDS = "pci.bus_id,driver_version,ecc.errors.uncorrected.volatile.total,pcie.link.width.current"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _number(text: str) -> float | None:
    found = re.match(r"\s*(\d+(\.\d+)?)", text)
    return float(found[1]) if found else None


def describe(root: Path = Path("/")) -> Machine:
    cpu = re.search(r"^model name\s*: (.*)", _read(root / "proc/cpuinfo"), re.MULTILINE)
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    capabilities = re.search(r"CapEff:\s*(\w+)", _read(root / "proc/self/status"))
    may_lock = memlock == resource.RLIM_INFINITY or (capabilities and int(capabilities[1], 16) >> 14 & 1)
    cards = nvidia_cards(_nvidia_smi(f"--query-gpu={_SMI_FIELDS}")) + amd_cards(root)
    return {
        "python": platform.python_version(),
        "kernel": platform.release(),
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "driver": next((card["driver"] for card in cards), None),
        "cards": cards,
        "gpu_processes": len(_nvidia_smi("--query-compute-apps=pid").split()) + amd_processes(root),
        "shm_bytes": shutil.disk_usage(root / "dev/shm").total if (root / "dev/shm").is_dir() else 0,
        "memlock_bytes": None if may_lock else memlock,
        "settings": {key: value for key, value in sorted(os.environ.items()) if re.match("[NR]CCL_", key)},
        "interfaces": interfaces(root),
        "rdma_ports": rdma_ports(root),
    }


def _nvidia_smi(query: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    # It prints its errors, such as a lost GPU, where the table would be. They belong in the log.
    if done.returncode:
        print(done.stdout, file=sys.stderr, flush=True)
    return "" if done.returncode else done.stdout


def nvidia_cards(table: str) -> list[Card]:
    rows = [[cell.strip() for cell in line.split(",")] for line in table.splitlines() if line.count(",") == 3]
    return [
        {"bus": bus, "driver": driver, "uncorrected_errors": _number(errors), "pcie_width": _number(width)}
        for bus, driver, errors, width in rows
    ]


def amd_cards(root: Path) -> list[Card]:
    """/sys shows every card of the machine, and /dev those that are ours."""
    devices = [root / "sys/class/drm" / node.name / "device" for node in sorted(root.glob("dev/dri/renderD*"))]
    cards = []
    for device in devices:
        if _read(device / "vendor") == "0x1002":
            counts = [n for file in device.glob("ras/*_err_count") for n in re.findall(r"ue: (\d+)", _read(file))]
            card: Card = {
                "bus": device.resolve().name,
                "driver": _read(root / "sys/module/amdgpu/version") or platform.release(),
                "uncorrected_errors": sum(map(int, counts)) if counts else None,
                "pcie_width": _number(_read(device / "current_link_width")),
            }
            cards.append(card)
    return cards


def amd_processes(root: Path) -> int:
    """Those that have a queue or memory on a GPU. A monitoring daemon opens the driver too, and has neither."""
    return sum(
        any(process.glob("queues/*")) or any(_number(_read(file)) for file in process.glob("vram_*"))
        for process in root.glob("sys/class/kfd/kfd/proc/*")
    )


def interfaces(root: Path = Path("/")) -> dict[str, Interface]:
    """The interfaces that have an IPv4 address, without loopback."""
    found: dict[str, Interface] = {}
    with socket.socket() as handle:
        for __, name in socket.if_nameindex():
            try:
                answer = fcntl.ioctl(handle, _GET_ADDRESS, struct.pack("256s", name.encode()))
            except OSError:
                continue
            if name != "lo":
                mtu = _number(_read(root / "sys/class/net" / name / "mtu"))
                found[name] = {"address": socket.inet_ntoa(answer[20:24]), "mtu": int(mtu) if mtu else None}
    return found


def interface_towards(host: str) -> str | None:
    """The interface of the route to a host. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as handle:
            handle.connect((host, 9))
            own = handle.getsockname()[0]
    except OSError:
        return None
    if own.startswith("127."):
        return "lo"
    return next((name for name, item in interfaces().items() if item["address"] == own), None)


def rdma_ports(root: Path) -> list[RdmaPort]:
    ports = []
    for port in sorted(root.glob("sys/class/infiniband/*/ports/*")):
        gids = [entry.name for entry in (port / "gids").glob("*") if _read(entry).strip("0:")]
        verbs = (port.parent.parent / "device/infiniband_verbs").glob("*")
        description: RdmaPort = {
            "name": f"{port.parent.parent.name}:{port.name}",
            "active": _read(port / "state").endswith(": ACTIVE"),
            "usable": any((root / "dev/infiniband" / device.name).exists() for device in verbs),
            "gbit": _number(_read(port / "rate")),
            "link_layer": _read(port / "link_layer"),
            "gids": {index: _read(port / "gid_attrs/types" / index) for index in sorted(gids, key=int)[:16]},
        }
        ports.append(description)
    return ports
