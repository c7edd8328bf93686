"""What NVIDIA's cards say of themselves, through nvidia-smi and the kernel's log."""

from __future__ import annotations

import os
import re
import sys
import time
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from contracts import Card
from reading import number, output_of, short_bus, total

# The Xids for which NVIDIA's catalogue asks for a reset or a repair. Jobs cause the others.
_HARDWARE_XIDS = {46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, *range(144, 151), 155, 156, 158}
_XID = re.compile(r"^\d+,(\d+),.*?;(NVRM: Xid \(PCI:([\w:.]+)\): (\d+),.*)", re.MULTILINE)
_LOST = re.compile(r"Unable to determine the device handle for GPU ?(?:\d+: )?(\w{4,8}:\w\w:\w\w\.\w).*")
_ANSWERS = {"Yes": True, "Active": True, "No": False, "Not Active": False}
# For each reading, the fields that raise it.
_FLAGS = {
    "memory_failed": ("remapped_row_failure", "unrepairable_memory", "sram_threshold_exceeded"),
    "reset_needed": ("remapped_row_pending", "pending_retirement", "channel_repair_pending", "tpc_repair_pending"),
    "hardware_slowdown": ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"),
    "software_slowdown": ("sw_thermal_slowdown",),
}
_RECOVERIES = ("reset", "reboot", "drain")


def read(root: Path, bus: str | None = None) -> list[Card]:
    """All cards, or quickly the one at `bus`, which is under load."""
    command = ["nvidia-smi", "-q", "-x", *(["-i", bus] if bus else [])]
    cards = parse(output_of(*command))
    if any(card["remarks"].get("hardware_slowdown") == "hw_slowdown" for card in cards):
        # Without a reason beside it, this also shows for a moment while a healthy card changes its clocks.
        time.sleep(0.3)
        cards = parse(output_of(*command))
    if bus:
        for card in cards:
            card["state"]["loaded_pcie_generation"] = card["state"].get("pcie_generation")
    elif cards:
        links, log = count_links(output_of("nvidia-smi", "nvlink", "-s")), _kernel_log(root)
        for card in cards:
            card["state"]["gpu_links"] = links.get(card["uuid"])
            note_xid(card, log)
    return cards


def parse(output: str) -> list[Card]:
    errors, start, rest = output.partition("<?xml")
    # Its errors belong in the rank's log, where their cause is looked for.
    print(errors, file=sys.stderr, end="", flush=True)
    lost = [_lost(found[1], found[0]) for found in _LOST.finditer(output)]
    try:
        document = ElementTree.fromstring(start + rest)
    except ElementTree.ParseError:
        return lost
    return [_card(gpu, document.findtext("driver_version", "")) for gpu in document.findall("gpu")] + lost


def _lost(bus: str, message: str) -> Card:
    return Card(
        bus=bus,
        driver="",
        model="",
        serial="",
        uuid="",
        vbios="",
        domain="",
        state={"lost": 1},
        remarks={"lost": message},
    )


def _card(gpu: Element, driver: str) -> Card:
    def text(path: str) -> str:
        value = gpu.findtext(path, "").strip()
        return "" if value == "N/A" else value

    def figure(*paths: str) -> float | None:
        """From the first path that has one: drivers have moved several fields."""
        return next((value for path in paths if (value := number(text(path))) is not None), None)

    cluster = text("fabric/clusterUuid")
    card = Card(
        bus=gpu.get("id", ""),
        driver=driver,
        model=text("product_name"),
        serial=text("serial"),
        uuid=text("uuid"),
        vbios=text("vbios_version"),
        # A board whose NVLink ends at its node has a UUID of zeros.
        domain=f"{cluster}.{text('fabric/cliqueId')}" if cluster.strip("0-") else "",
        state={
            "lost": 0,
            "uncorrected_errors": _uncorrected(gpu),
            "corrected_errors": total(
                number(item.text or "") for item in gpu.findall("ecc_errors/aggregate/*") if "_correctable" in item.tag
            ),
            "pcie_width": figure(".//link_widths/current_link_width"),
            "pcie_generation": figure(".//pcie_gen/current_link_gen"),
            "best_pcie_generation": figure(".//pcie_gen/max_link_gen"),
            "pcie_replays": figure("pci/replay_counter"),
            "temperature": figure("temperature/gpu_temp"),
            "clock": figure("clocks/sm_clock"),
            "power": figure(
                "gpu_power_readings/instant_power_draw", "gpu_power_readings/power_draw", "power_readings/power_draw"
            ),
            "power_limit": figure("gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"),
            "default_power_limit": figure(
                "gpu_power_readings/default_power_limit", "power_readings/default_power_limit"
            ),
            "processes": sum("C" in item.findtext("type", "") for item in gpu.findall("processes/process_info")),
        },
        remarks={},
    )
    for name, answers in _flags(gpu).items():
        card["state"][name] = int(any(answers.values())) if answers else None
        if raised := [field for field, answer in answers.items() if answer]:
            card["remarks"][name] = ", ".join(raised)
    return card


def _uncorrected(gpu: Element) -> float | None:
    counters = [item for item in gpu.findall("ecc_errors/volatile/*") if "_uncorrectable" in item.tag]
    # Cards before Turing count by the bits.
    counters += gpu.findall("ecc_errors/volatile/double_bit/total")
    return total(number(item.text or "") for item in counters)


def _flags(gpu: Element) -> dict[str, dict[str, bool]]:
    """For each reading, the fields that answered, and whether each is raised."""
    fields = {
        re.sub("^clocks_(event|throttle)_reason_", "", item.tag): (item.text or "").strip() for item in gpu.iter()
    }
    flags = {
        name: {field: _ANSWERS[fields[field]] for field in own if fields.get(field) in _ANSWERS}
        for name, own in _FLAGS.items()
    }
    action = fields.get("gpu_recovery_action", "")
    if action == "None" or any(word in action.lower() for word in _RECOVERIES):
        flags["reset_needed"][f"recovery action {action}"] = action != "None"
    if "GPU requires reset" in fields.values():
        flags["reset_needed"]["GPU requires reset"] = True
    state, status = gpu.findtext("fabric/state", ""), gpu.findtext("fabric/status", "")
    flags["fabric_failed"] = {}
    if state == "In Progress" or (state == "Completed" and status not in ("", "N/A", "Not Supported")):
        flags["fabric_failed"][f"state {state}, status {status}"] = state != "Completed" or status != "Success"
    return flags


def count_links(output: str) -> dict[str, int]:
    """The NVLinks that are up, by each card's UUID. A card that has none to speak of is left out."""
    sections = re.findall(r"^GPU \d+:.*\(UUID: (\S+)\)\n((?:(?!GPU \d).*\n?)*)", output, re.MULTILINE)
    return {
        uuid: len(re.findall(r"Link \d+: [\d.]+ GB/s", text))
        for uuid, text in sections
        if re.search(r"Link \d+:|inactive", text, re.IGNORECASE)
    }


def note_xid(card: Card, log: str | None) -> None:
    """The reading is the number of the log's record, so that a later reading shows whether one came since."""
    card["state"]["xids"] = None if log is None else 0
    for record, line, bus, code in _XID.findall(log or ""):
        if short_bus(bus) == short_bus(card["bus"]) and int(code) in _HARDWARE_XIDS and "Nonfatal" not in line:
            card["state"]["xids"], card["remarks"]["xids"] = int(record), line[:300]


def _kernel_log(root: Path) -> str | None:
    try:
        log = os.open(root / "dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    records = []
    try:
        while record := os.read(log, 1 << 16):
            records.append(record)
    except BlockingIOError:
        pass  # That is the log's end.
    except OSError:
        return None
    finally:
        os.close(log)
    return b"".join(records).decode(errors="replace")
