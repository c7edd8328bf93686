"""Reading files and programs that may be absent. What cannot be read is None or empty, and never zero."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# A sick card can make the vendor's tool hang.
_TOOL_SECONDS = 60


def text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def number(text: str) -> float | None:
    found = re.match(r"\s*(\d+(\.\d+)?)", text)
    return float(found[1]) if found else None


def total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def output_of(*command: str) -> str:
    """What it printed, whatever its status: a tool that finds one card broken still describes the others."""
    try:
        return subprocess.run(
            command, stdout=subprocess.PIPE, text=True, errors="replace", timeout=_TOOL_SECONDS, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def short_bus(bus: str) -> str:
    """A PCI address without its function, in the one spelling that all sources can be brought to."""
    return bus.lower().partition(".")[0][-10:]
