"""What is measured on each GPU. Each function has a row of its name in the controller's `_probe/plan/checks.py`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from contracts import Progress
from training import Product


@dataclass(frozen=True)
class Gpu:
    device: torch.device
    product: Product


_MEASUREMENTS: list[Callable[[Gpu], float | None]] = []


def measurement(function: Callable[[Gpu], float | None]) -> Callable[[Gpu], float | None]:
    """The function returns None where it cannot measure."""
    _MEASUREMENTS.append(function)
    return function


@measurement
def tflops(gpu: Gpu) -> float:
    return gpu.product.tflops()


def examine(device: torch.device) -> Progress:
    gpu, result = Gpu(device, Product(device)), Progress()
    if device.type == "cuda":
        values = {function.__name__: function(gpu) for function in _MEASUREMENTS}
        result["figures"] = {name: value for name, value in values.items() if value is not None}
        result["free_memory"] = torch.cuda.mem_get_info(device)[0]
    result["wrong"] = gpu.product.count_wrong()
    return result
