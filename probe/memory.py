"""A GPU's memory: how fast it is, how fast the host reaches it, and whether every cell keeps what is written."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import torch
from collectives import timed
from method import GIB, MIB

_MASKS = (0, -1, 0x5555555555555555, ~0x5555555555555555)


class Cells(NamedTuple):
    tested_bytes: int
    wrong_blocks: int


def copy_speed(device: torch.device, room: int) -> float:
    """GB/s, read plus written."""
    source = torch.empty(min(GIB, room // 4), dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    target.copy_(source)
    return 2 * len(source) / timed(lambda: target.copy_(source), 50, device) / 1e9


def host_speed(device: torch.device, room: int, upload: bool) -> float | None:
    """GB/s from or to pinned memory, or None where the host has none to give."""
    try:
        host = torch.empty(min(256 * MIB, room // 4), dtype=torch.uint8, pin_memory=device.type == "cuda")
    except RuntimeError:
        return None
    own = torch.empty(len(host), dtype=torch.uint8, device=device)
    source, target = (host, own) if upload else (own, host)
    target.copy_(source)
    return len(host) / timed(lambda: target.copy_(source, non_blocking=True), 10, device) / 1e9


def check_cells(device: torch.device, room: int) -> Cells:
    """Every block is written before any is read, and each differently, so that two addresses of one cell show too."""
    words = min(GIB, room // 64) // 8
    if 8 * words > 2 * MIB:
        words -= words % (2 * MIB // 8)  # The driver hands out memory in such pages.
    pattern = torch.arange(words, device=device).mul_(0x1E3779B97F4A7C15)
    # A kernel takes memory when it is first used, so both are used before the memory is filled.
    torch.equal(torch.bitwise_xor(pattern, 1), pattern)
    blocks = []
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        for __ in range(room // (8 * words) - 2):
            blocks.append(torch.empty_like(pattern))
    del blocks[-1:]  # Room for the comparison, also where memory ran out early.
    wrong = set()
    for mask in _MASKS:
        for index, block in enumerate(blocks):
            torch.bitwise_xor(pattern, mask ^ index, out=block)
        for index, block in enumerate(blocks):
            if not torch.equal(block.bitwise_xor_(mask ^ index), pattern):
                wrong.add(index)
    return Cells(8 * words * len(blocks), len(wrong))
