"""What each kind of card must reach, even with no peer to compare it with."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..method import GIB
from .gpus import Gpu

# Part of a model's name, to floors by figure.
Overrides = Mapping[str, Mapping[str, float]]
# A part of a card also gets a worse shape for its products, and fewer paths to memory.
_PART_ALLOWANCE = 0.75


class Model(NamedTuple):
    name: str
    pattern: str
    # Of what torch sees as one whole GPU. Where models of one name differ, the most.
    processors: int
    gib: int
    # The floors.
    tflops: float
    memory_gbs: float
    # Whether each two GPUs of a board have an equal NVLink or xGMI path.
    linked: bool
    source: str


def _from_sheet(
    name: str, pattern: str, processors: int, gib: int, tflops: float, gbs: float, linked: bool, sheet: str
) -> Model:
    """Cards sustain 50 to 70% of a data sheet's dense 16-bit rate and about 80% of its bandwidth. A floor is half."""
    source = f"{sheet}: {tflops:g} TFLOPS, {gbs:g} GB/s"
    return Model(name, pattern, processors, gib, round(0.25 * tflops), round(0.4 * gbs), linked, source)


# The first pattern that matches counts.
MODELS = (
    _from_sheet("V100", r"\bV100", 80, 16, 112, 900, False, "NVIDIA V100 data sheet, PCIe"),
    _from_sheet("A100 SXM", r"\bA100.SXM", 108, 40, 312, 1555, True, "NVIDIA A100 data sheet, 40 GB"),
    _from_sheet("A100", r"\bA100\b", 108, 40, 312, 1555, False, "NVIDIA A100 data sheet, 40 GB"),
    _from_sheet("L4", r"\bL4\b", 58, 22, 121, 300, False, "NVIDIA L4 data sheet"),
    _from_sheet("L40S", r"\bL40S\b", 142, 45, 362, 864, False, "NVIDIA L40S data sheet"),
    _from_sheet("H100 PCIe", r"\bH100.PCIe", 114, 80, 756, 2000, False, "NVIDIA H100 data sheet"),
    _from_sheet("H100 NVL", r"\bH100.NVL", 132, 93, 835, 3900, False, "NVIDIA H100 data sheet"),
    Model(
        "H100 SXM",
        r"\bH100.(80GB.HBM3|SXM)",
        132,
        80,
        320,
        1905,
        True,
        "Half of the 645 TFLOPS that this burn gave on a real card, and DCGM's floor for memory",
    ),
    _from_sheet("H200 NVL", r"\bH200.NVL", 132, 140, 835, 4800, False, "NVIDIA H200 data sheet"),
    _from_sheet("H200", r"\bH200\b", 132, 140, 989, 4800, True, "NVIDIA H200 data sheet"),
    _from_sheet("GH200", r"\bGH200\b", 132, 95, 989, 4000, False, "NVIDIA GH200 data sheet, HBM3"),
    _from_sheet("B200", r"\bB200\b", 148, 179, 2250, 7700, True, "NVIDIA Blackwell data sheet, HGX"),
    _from_sheet("GB200", r"\bGB200\b", 152, 185, 2500, 8000, True, "NVIDIA Blackwell data sheet, NVL72"),
    _from_sheet("MI50", r"\bMI50\b", 60, 16, 26.5, 1024, False, "AMD MI50 data sheet"),
    _from_sheet("MI210", r"\bMI210\b", 104, 64, 181, 1638, False, "AMD MI210 data sheet"),
    _from_sheet("MI250", r"\bMI250", 110, 64, 181, 1638, False, "AMD MI250 data sheet, for one of its two dies"),
    _from_sheet("MI300X", r"\bMI300X\b", 304, 192, 1307, 5300, True, "AMD MI300X data sheet"),
    _from_sheet("MI325X", r"\bMI325X\b", 304, 256, 1307, 6000, True, "AMD MI325X data sheet"),
    _from_sheet("MI355X", r"\bMI355X\b", 256, 288, 2500, 8000, True, "AMD MI355X data sheet"),
)


def model_of(gpu: Gpu) -> Model | None:
    # A virtual GPU's name ends in its profile, as in A100-4C. Its share of the card's time cannot be seen.
    if re.search(r"-\d+[ABCQ]$", gpu.model):
        return None
    return _row(gpu.model)


@functools.cache
def _row(name: str) -> Model | None:
    return next((model for model in MODELS if re.search(model.pattern, name, re.IGNORECASE)), None)


def _part_of_card(gpu: Gpu, model: Model | None) -> float:
    """Less than 1 for a MIG device or a partition."""
    if not (model and gpu.device):
        return 1
    part = min(gpu.device["processors"] / model.processors, gpu.device["memory"] / GIB / model.gib)
    return 1 if part > 0.9 else _PART_ALLOWANCE * part


def is_linked(gpu: Gpu) -> bool:
    model = model_of(gpu)
    return bool(model and model.linked) and _part_of_card(gpu, model) == 1


def power_share(gpu: Gpu) -> float:
    limit, default = gpu.at_first("power_limit"), gpu.at_first("default_power_limit")
    return min(1, limit / default) if limit and default else 1


def floors(gpu: Gpu, sharers: int, overrides: Overrides) -> dict[str, float]:
    """By figure. `sharers` is how many jobs may divide the GPU's time."""
    model = model_of(gpu)
    whole = {"tflops": model.tflops, "burn_tflops": model.tflops, "memory_gbs": model.memory_gbs} if model else {}
    for name in sorted(overrides, key=len):
        if names_model(name, gpu.model):
            whole.update(overrides[name])
    # Part of the power goes to staying on, so speed falls faster than the limit does.
    scale = _part_of_card(gpu, model) * math.pow(power_share(gpu), 1.5) / sharers
    return {figure: floor * scale for figure, floor in whole.items() if floor}


def names_model(name: str, model: str) -> bool:
    """Whether each word of a user's name for a card is a word of its model, or of its row's name."""
    row = _row(model)
    known = f"{model} {row.name}" if row else model
    return set(re.findall(r"[^\W_]+", name.lower())) <= set(re.findall(r"[^\W_]+", known.lower()))
