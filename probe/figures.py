"""What is measured on each GPU. Each function has a row of its name in the controller's `_probe/plan/checks.py`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import cached_property

import burn
import machine
import memory
import torch
from contracts import Card, Load, Progress
from method import GIB
from training import Product

# What is taken of memory that other jobs or the host need too.
_SHARED_ROOM = 2 * GIB


class Gpu:
    """`room` is the bytes that a measurement may fill."""

    def __init__(self, device: torch.device, product: Product, load: Load, room: int) -> None:
        self.device, self.product, self.room, self._load = device, product, room, load

    @cached_property
    def cells(self) -> memory.Cells:
        return memory.check_cells(self.device, self.room)

    @cached_property
    def burn(self) -> burn.Burn:
        # The burn's matrices and the digest's sum take 17 bytes for each element.
        side = next((side for side in (8192, 4096, 1024) if 24 * side**2 < self.room), 128)
        return burn.run(self.device, side, self._load["seconds"], self._read_card)

    def _read_card(self) -> list[Card]:
        return machine.cards(bus=self._load["bus"]) if self._load["bus"] else []


_MEASUREMENTS: list[Callable[[Gpu], float | None]] = []


def measurement(function: Callable[[Gpu], float | None]) -> Callable[[Gpu], float | None]:
    """The function returns None where it cannot measure."""
    _MEASUREMENTS.append(function)
    return function


@measurement
def tflops(gpu: Gpu) -> float:
    return gpu.product.tflops()


@measurement
def memory_gbs(gpu: Gpu) -> float:
    return memory.copy_speed(gpu.device, gpu.room)


@measurement
def upload_gbs(gpu: Gpu) -> float | None:
    return memory.host_speed(gpu.device, gpu.room, upload=True)


@measurement
def download_gbs(gpu: Gpu) -> float | None:
    return memory.host_speed(gpu.device, gpu.room, upload=False)


@measurement
def burn_tflops(gpu: Gpu) -> float:
    return gpu.burn.tflops


@measurement
def wrong_products(gpu: Gpu) -> float | None:
    return gpu.burn.wrong_products


@measurement
def tested_gib(gpu: Gpu) -> float:
    """It follows the burn, since weak cells fail when they are hot."""
    return gpu.cells.tested_bytes / GIB


@measurement
def wrong_blocks(gpu: Gpu) -> float | None:
    return gpu.cells.wrong_blocks if gpu.cells.tested_bytes else None


def measure(gpu: Gpu) -> Progress:
    result = Progress(figures={})
    for function in _MEASUREMENTS:
        try:
            value = function(gpu)
        except torch.cuda.OutOfMemoryError:
            value = None  # Something else took the memory, which is no fault of the card.
        if value is not None:
            result["figures"][function.__name__] = value
        torch.cuda.empty_cache()
    if burn_tflops.__name__ in result["figures"]:
        result["cards"] = gpu.burn.cards
        if gpu.burn.digest:
            result["digest"] = gpu.burn.digest
    return result


def examine(device: torch.device, load: Load | None) -> Progress:
    """Without a load, or without a GPU, only one product is checked."""
    # Tuning would choose a kernel for each GPU by its timing, and so give like GPUs unlike digests.
    os.environ["PYTORCH_TUNABLEOP_ENABLED"] = "0"
    product, result = Product(device), Progress()
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
        if load:
            time.sleep(load["delay"])
            capped = load["shared"] or torch.cuda.get_device_properties(device).is_integrated
            result = measure(Gpu(device, product, load, min(free // 4, _SHARED_ROOM) if capped else free))
        result["free_memory"] = free
    result["wrong"] = product.count_wrong()
    return result
