"""The two things that training does beside collectives: a matrix product, and a DistributedDataParallel step."""

from __future__ import annotations

import importlib
import statistics

import torch
import torch.distributed as dist
from collectives import Enter, slowest, timed


class Product:
    """A matrix product that can be repeated, and checked exactly."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._side, kind = (4096, torch.float16) if device.type == "cuda" else (64, torch.float32)
        self._random = torch.Generator().manual_seed(0)
        # With entries of -1, 0 and 1, every partial sum is a whole number that float16 holds.
        self._left, self._right = (
            torch.randint(-1, 2, (self._side, self._side), generator=self._random).double() for __ in range(2)
        )
        self._factors = self._left.to(device, kind), self._right.to(device, kind)
        self._result = torch.mm(*self._factors)

    def tflops(self) -> float:
        def repeat() -> None:
            torch.mm(*self._factors, out=self._result)

        timed(repeat, 5, self._device)
        count = max(1, int(0.05 / timed(repeat, 5, self._device)))
        seconds = statistics.median(timed(repeat, count, self._device) for __ in range(5))
        return 2 * self._side**3 / seconds / 1e12

    def count_wrong(self) -> int:
        """Freivalds' check of the last product, on the CPU: a wrong element changes its row's weighted sum."""
        weights = torch.randint(1, 1 << 16, (self._side,), generator=self._random).double()
        return int((self._result.cpu().double() @ weights != self._left @ (self._right @ weights)).sum())


def prepare() -> None:
    """DistributedDataParallel imports this, which takes seconds."""
    importlib.import_module("torch._dynamo")


def ddp_step(device: torch.device, enter: Enter) -> int:
    """One optimiser step. Return how many weights are not what the mean of all ranks' gradients gives."""
    enter("import")
    prepare()
    slowest(0, device)
    enter("ddp")
    rank, world = dist.get_rank(), dist.get_world_size()
    layer = torch.nn.Linear(256, 256, bias=False, device=device)
    torch.nn.init.constant_(layer.weight, 1 + rank)  # Wrapping must replace this with rank 0's.
    model = torch.nn.parallel.DistributedDataParallel(layer, device_ids=[device] if device.type == "cuda" else None)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.125)
    model(torch.full((1, 256), 1.0 + rank % 7, device=device)).sum().backward()
    optimiser.step()
    gradient = sum(1 + other % 7 for other in range(world)) / world
    return int((~((layer.weight.detach() - (1 - gradient / 8)).abs() < 1e-3)).sum())
