"""The two things that training does beside collectives: a matrix product, and a DistributedDataParallel step."""

from __future__ import annotations

import importlib
import statistics
from typing import Any

import torch
import torch.distributed as dist
from collectives import Stage, slowest, timed


def matmul(device: torch.device) -> dict[str, Any]:
    """Check a product exactly, then time it."""
    on_gpu = device.type == "cuda"
    side, kind = (4096, torch.float16) if on_gpu else (64, torch.float32)
    random = torch.Generator().manual_seed(0)
    # With entries of -1, 0 and 1, every partial sum is a whole number that float16 holds.
    left, right = (torch.randint(-1, 2, (side, side), generator=random).double() for __ in range(2))
    a, b = left.to(device, kind), right.to(device, kind)
    product = a @ b
    result: dict[str, Any] = {}
    if on_gpu:
        timed(lambda: torch.mm(a, b, out=product), 5, device)
        count = max(1, int(0.2 / timed(lambda: torch.mm(a, b, out=product), 5, device)))
        seconds = statistics.median(timed(lambda: torch.mm(a, b, out=product), count, device) for __ in range(5))
        result = {"tflops": 2 * side**3 / seconds / 1e12, "free_memory": torch.cuda.mem_get_info(device)[0]}
    # Freivalds' check, on the CPU: a wrong element changes its row's weighted sum.
    weights = torch.randint(1, 1 << 16, (side,), generator=random).double()
    return {**result, "wrong": int((product.cpu().double() @ weights != left @ (right @ weights)).sum())}


def ddp_step(device: torch.device, stage: Stage) -> int:
    """One optimiser step. Return how many weights are not what the mean of all ranks' gradients gives."""
    # DistributedDataParallel imports this, which takes seconds that are no sign of a hang.
    stage("import")
    importlib.import_module("torch._dynamo")
    slowest(0, device)
    stage("ddp")
    rank, world = dist.get_rank(), dist.get_world_size()
    layer = torch.nn.Linear(256, 256, bias=False, device=device)
    torch.nn.init.constant_(layer.weight, 1 + rank)  # Wrapping must replace this with rank 0's.
    model = torch.nn.parallel.DistributedDataParallel(layer, device_ids=[device] if device.type == "cuda" else None)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.125)
    model(torch.full((1, 256), 1.0 + rank % 7, device=device)).sum().backward()
    optimiser.step()
    gradient = sum(1 + other % 7 for other in range(world)) / world
    return int((~((layer.weight.detach() - (1 - gradient / 8)).abs() < 1e-3)).sum())
