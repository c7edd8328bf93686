"""What each node's cards say of themselves: a stand-in for nvidia-smi, and for AMD's part of /sys.

NVIDIA's answer is a real H100's, with an address and serial number for each card. AMD's files follow the kernel's
documentation of amdgpu.
"""

import re
from pathlib import Path

from .layout import ROOT, hardware

RECORDING = ROOT / "tests/unit/recordings/h100/nvidia-smi-q.xml"
NVIDIA_SMI = """#!/bin/sh
[ "$1" = nvlink ] && exec cat /run/hardware/nvlink.txt
exec cat /run/hardware/nvidia-smi.xml
"""
# For each kind of fault, the fields or files that show it.
NVIDIA_FAULTS = {
    "ecc": {"dram_uncorrectable": "2"},
    "remap-failed": {"remapped_row_failure": "Yes"},
    "remap-pending": {"remapped_row_pending": "Yes"},
    "pcie": {"current_link_width": "8x"},
    "link": {"links": 17},
    "power-limit": {"current_power_limit": "400.00 W"},
    "recovery": {"gpu_recovery_action": "Reset"},
    "thermal": {"clocks_event_reason_hw_slowdown": "Active", "clocks_event_reason_hw_thermal_slowdown": "Active"},
}
AMD_FAULTS = {
    "ecc": {"ras/aca_umc": "ue: 2\nce: 40\nde: 0"},
    "remap-failed": {"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : F"},
    "remap-pending": {"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : P"},
    "pcie": {"current_link_width": "8"},
    "link": {"xgmi_num_links": "00 00"},
    "power-limit": {"hwmon/hwmon1/power1_cap": "400000000"},
}
_AMD_FILES = {
    "vendor": "0x1002",
    "product_name": "AMD Instinct",
    "vbios_version": "113-M3000100-102",
    "current_link_width": "16",
    "current_link_speed": "32.0 GT/s PCIe",
    "max_link_speed": "32.0 GT/s PCIe",
    "pcie_replay_count": "0",
    "xgmi_num_links": "00 01",
    "ras/aca_umc": "ue: 0\nce: 40\nde: 0",
    "ras/gpu_vram_bad_pages": "0x00000002 : 0x00001000 : R",
    "hwmon/hwmon1/temp2_input": "45000",
    "hwmon/hwmon1/freq1_input": "132000000",
    "hwmon/hwmon1/power1_input": "139000000",
    "hwmon/hwmon1/power1_cap": "750000000",
    "hwmon/hwmon1/power1_cap_default": "750000000",
}


def bus(number):
    return f"0000:{0x41 + number:02x}:00.0"


def serial(node, number):
    return f"{node}-card-{number}"


def nvidia_answer(node, changes):
    """`nvidia-smi -q -x` for a card for each entry of `changes`, which replaces the first field of each name."""
    head, card, tail = re.split(r"(<gpu id=.*</gpu>)", RECORDING.read_text(), flags=re.DOTALL)
    cards = []
    for number, own in enumerate(changes):
        text = card.replace("00000000:00:06.0", f"0000{bus(number).upper()}")
        for field, value in {"serial": serial(node, number), "uuid": f"GPU-{serial(node, number)}", **own}.items():
            text = re.sub(f"<{field}>[^<]*", f"<{field}>{value}", text, count=1)
        cards.append(text)
    return head + "".join(cards) + tail


def nvlink_answer(node, changes):
    lines = []
    for number, own in enumerate(changes):
        lines.append(f"GPU {number}: NVIDIA H100 80GB HBM3 (UUID: GPU-{serial(node, number)})")
        lines += [
            f"\t Link {link}: {'26.562 GB/s' if link < own.get('links', 18) else '<inactive>'}" for link in range(18)
        ]
    return "\n".join(lines) + "\n"


def amd_files(root, node, changes):
    for number, own in enumerate(changes):
        device = root / "sys/class/pci" / bus(number)
        for name, text in {**_AMD_FILES, "serial_number": serial(node, number), **own}.items():
            _write(device / name, f"{text}\n")
        link = root / f"sys/class/drm/renderD{128 + number}/device"
        if not link.is_symlink():
            link.parent.mkdir(parents=True)
            link.symlink_to(f"../../pci/{bus(number)}")


def write(node, vendor, changes):
    """The node's pods and its host see sys/class as /sys/class, and bin on their path."""
    folder = hardware(node)
    if not (folder / "bin").exists():
        (folder / "bin").mkdir()
        (folder / "sys/class").mkdir(parents=True)
        (folder / "sys/class/net").symlink_to("../devices/virtual/net")
    if vendor == "1002":
        amd_files(folder, node, changes)
    else:
        _write(folder / "nvidia-smi.xml", nvidia_answer(node, changes))
        _write(folder / "nvlink.txt", nvlink_answer(node, changes))
        _write(folder / "bin/nvidia-smi", NVIDIA_SMI, 0o755)


def _write(path, text, mode=0o644):
    """In one step, since a probe may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = Path(f"{path}.new")
    new.write_text(text)
    new.chmod(mode)
    new.replace(path)
