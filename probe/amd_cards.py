"""What AMD's cards say of themselves, through /sys, and amd-smi for what /sys hides."""

from __future__ import annotations

import json
import platform
import re
from pathlib import Path

from contracts import Card
from reading import number, output_of, short_bus, text_of, total

# From gigatransfers a second.
_GENERATIONS: dict[float | None, int] = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}


def read(root: Path, bus: str | None = None) -> list[Card]:
    """All cards, or quickly the one at `bus`. /sys shows every card of the machine, and /dev those that are ours."""
    nodes = sorted(root.glob("dev/dri/renderD*")) or sorted(root.glob("sys/class/drm/renderD*"))
    devices = [(root / "sys/class/drm" / node.name / "device").resolve() for node in nodes]
    driver = text_of(root / "sys/module/amdgpu/version") or platform.release()
    cards = [
        _card(device, driver)
        for device in devices
        if text_of(device / "vendor") == "0x1002" and bus in (None, device.name)
    ]
    unread = [card for card in cards if card["state"]["uncorrected_errors"] is None]
    if unread and not bus:
        counts = _errors_by_amd_smi()
        for card in unread:
            card["state"]["uncorrected_errors"] = counts.get(short_bus(card["bus"]))
    return cards


def _card(device: Path, driver: str) -> Card:
    def sensor(scale: float, *names: str) -> float | None:
        values = [number(text_of(path)) for name in names for path in device.glob(f"hwmon/*/{name}")]
        return max((value / scale for value in values if value is not None), default=None)

    # From MI300 on, the driver names these files aca_*.
    blocks = {path.name: text_of(path) for name in ("*_err_count", "aca_*") for path in device.glob(f"ras/{name}")}
    pages = device / "ras/gpu_vram_bad_pages"
    # A bad page is retired, pending, or failed to be retired.
    marks = re.findall(r": ([RPF])$", text_of(pages), re.MULTILINE)
    links = re.findall(r"\b[0-9a-f]{2}\b", text_of(device / "xgmi_num_links"))
    return Card(
        bus=device.name,
        driver=driver,
        model=text_of(device / "product_name"),
        serial=text_of(device / "serial_number"),
        uuid=text_of(device / "unique_id"),
        vbios=text_of(device / "vbios_version"),
        domain="",
        state={
            "uncorrected_errors": total(_count("ue", text) for text in blocks.values()),
            "corrected_errors": total(_count("ce", text) for text in blocks.values()),
            "deferred_errors": total(_count("de", text) for text in blocks.values()),
            "memory_failed": marks.count("F") if pages.exists() else None,
            "reset_needed": marks.count("P") if pages.exists() else None,
            "gpu_links": total(int(count, 16) for count in links),
            "pcie_width": number(text_of(device / "current_link_width")) or None,
            "pcie_generation": _GENERATIONS.get(number(text_of(device / "current_link_speed"))),
            "best_pcie_generation": _GENERATIONS.get(number(text_of(device / "max_link_speed"))),
            "pcie_replays": number(text_of(device / "pcie_replay_count")),
            "temperature": sensor(1e3, "temp*_input"),
            "clock": sensor(1e6, "freq1_input"),
            "power": sensor(1e6, "power1_average", "power1_input"),
            "power_limit": sensor(1e6, "power1_cap"),
            "default_power_limit": sensor(1e6, "power1_cap_default"),
        },
        remarks={
            "uncorrected_errors": ", ".join(name for name, text in sorted(blocks.items()) if _count("ue", text)),
            "memory_failed": "bad pages that could not be retired",
            "reset_needed": "bad pages that wait to be retired",
        },
    )


def _count(kind: str, text: str) -> float | None:
    found = re.search(rf"^{kind}: (\d+)", text, re.MULTILINE)
    return int(found[1]) if found else None


def _errors_by_amd_smi() -> dict[str, float | None]:
    try:
        buses = {gpu["gpu"]: short_bus(gpu["bdf"]) for gpu in json.loads(output_of("amd-smi", "list", "--json"))}
        answer = json.loads(output_of("amd-smi", "metric", "--ecc", "--json"))
        gpus = answer["gpu_data"] if isinstance(answer, dict) else answer
        return {buses[gpu["gpu"]]: number(str(gpu["ecc"]["total_uncorrectable_count"])) for gpu in gpus}
    except (ValueError, KeyError, TypeError):
        return {}


def processes(root: Path) -> int:
    """Those that have a queue or memory on a GPU. A monitoring daemon opens the driver too, and has neither."""
    return sum(
        any(process.glob("queues/*")) or any(number(text_of(file)) for file in process.glob("vram_*"))
        for process in root.glob("sys/class/kfd/kfd/proc/*")
    )
