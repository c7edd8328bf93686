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
from collections.abc import Mapping
from pathlib import Path

import amd_cards
import nvidia_cards
from contracts import Card, Interface, Machine, RdmaPort
from reading import number, text_of

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_PORT_COUNTERS = (
    "link_downed",
    "excessive_buffer_overrun_errors",
    "local_link_integrity_errors",
    "symbol_error",
    "link_error_recovery",
)


def describe(root: Path = Path("/")) -> Machine:
    cpu = re.search(r"^model name\s*: (.*)", text_of(root / "proc/cpuinfo"), re.MULTILINE)
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    capabilities = re.search(r"CapEff:\s*(\w+)", text_of(root / "proc/self/status"))
    may_lock = memlock == resource.RLIM_INFINITY or (capabilities and int(capabilities[1], 16) >> 14 & 1)
    found = cards(root)
    return {
        "python": platform.python_version(),
        "kernel": platform.release(),
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "driver": next((card["driver"] for card in found if card["driver"]), None),
        "cards": found,
        "gpu_processes": int(sum(card["state"].get("processes") or 0 for card in found)) + amd_cards.processes(root),
        "shm_bytes": shutil.disk_usage(root / "dev/shm").total if (root / "dev/shm").is_dir() else 0,
        "memlock_bytes": None if may_lock else memlock,
        "settings": {key: value for key, value in sorted(os.environ.items()) if re.match("[NR]CCL_", key)},
        "interfaces": interfaces(root),
        "rdma_ports": rdma_ports(root),
        "switches": slurm_switches(os.environ),
        "imex_channel": any(root.glob("dev/nvidia-caps-imex-channels/channel*")),
    }


def slurm_switches(environment: Mapping[str, str]) -> list[str]:
    """The address ends in the node's name, which may have dots of its own. Its pattern says where that begins."""
    names, kinds = (environment.get(f"SLURM_TOPOLOGY_ADDR{end}", "").split(".") for end in ("", "_PATTERN"))
    return [name for name, kind in zip(names, kinds) if kind in ("switch", "block")]


def cards(root: Path = Path("/"), bus: str | None = None) -> list[Card]:
    return nvidia_cards.read(root, bus) or amd_cards.read(root, bus)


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
                mtu = number(text_of(root / "sys/class/net" / name / "mtu"))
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


def rdma_ports(root: Path = Path("/")) -> list[RdmaPort]:
    ports = []
    default_routes = re.findall(r"^(\S+)\t00000000\t", text_of(root / "proc/net/route"), re.MULTILINE)
    for port in sorted(root.glob("sys/class/infiniband/*/ports/*")):
        gids = [entry.name for entry in (port / "gids").glob("*") if text_of(entry).strip("0:")]
        device = port.parent.parent / "device"
        verbs = (device / "infiniband_verbs").glob("*")
        counters = {name: number(text_of(port / "counters" / name)) for name in _PORT_COUNTERS}
        description: RdmaPort = {
            "name": f"{port.parent.parent.name}:{port.name}",
            "active": text_of(port / "state").endswith(": ACTIVE"),
            "usable": any((root / "dev/infiniband" / entry.name).exists() for entry in verbs),
            "gbit": number(text_of(port / "rate")),
            "link_layer": text_of(port / "link_layer"),
            "gids": {index: text_of(port / "gid_attrs/types" / index) for index in sorted(gids, key=int)[:16]},
            # Azure gives every machine such an adapter.
            "management": port.parent.parent.name.startswith("mlx5_an")
            or any((device / "net" / name).exists() for name in default_routes),
            "virtual": (device / "physfn").exists(),
            "counters": {name: value for name, value in counters.items() if value is not None},
        }
        ports.append(description)
    return ports
