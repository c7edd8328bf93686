"""Sizes, repetitions and nccl-tests' formulas. The nodes run this file too; probe/method.py links to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypedDict

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# From algorithm bandwidth to bus bandwidth, for n ranks.
COLLECTIVES: dict[str, Callable[[int], float]] = {
    "all_reduce": lambda n: 2 * (n - 1) / n,
    "all_gather": lambda n: (n - 1) / n,
    "reduce_scatter": lambda n: (n - 1) / n,
    "all_to_all": lambda n: (n - 1) / n,
    "broadcast": lambda n: 1,
}


class Method(NamedTuple):
    warm_up: int
    iterations: int
    pair_bytes: int
    sweep_bytes: int
    sweep_factor: int
    # The least shortfall that counts as slow.
    margin: float

    def timing(self, step_timeout: float) -> tuple[int, int, float]:
        return self.warm_up, self.iterations, min(2, step_timeout / 4)


METHODS = {
    # 256 MiB is too small for an H100 node to peak. Like GPUs differ by a few percent.
    "nccl": Method(warm_up=5, iterations=20, pair_bytes=GIB, sweep_bytes=8 * GIB, sweep_factor=4, margin=0.2),
    # gloo runs on CPUs that it shares with everything else, so healthy pairs differ widely.
    "gloo": Method(warm_up=2, iterations=5, pair_bytes=4 * MIB, sweep_bytes=4 * MIB, sweep_factor=16, margin=0.5),
}


def ladder(largest: int, free_memory: float | None, smallest: int, factor: int) -> list[int]:
    """Rising sizes that end at `largest`, or at what fits: two buffers and NCCL's own need a third of memory each."""
    while free_memory and largest > max(free_memory / 3, smallest):
        largest //= 2
    sizes = [largest]
    while sizes[0] // factor >= smallest:
        sizes.insert(0, sizes[0] // factor)
    return sizes


def sweep_sizes(backend: str, largest: int | None, free_memory: float | None) -> list[int]:
    method = METHODS[backend]
    return ladder(largest or method.sweep_bytes, free_memory, KIB, method.sweep_factor)


def pair_sizes(backend: str, largest: int | None, free_memory: float | None) -> list[int]:
    """Only the last is timed. The smaller ones find out whether a very slow pair can carry it."""
    own = METHODS[backend].pair_bytes
    return ladder(min(largest or own, own), free_memory, 256 * KIB, 16)


class Bandwidths(TypedDict):
    bytes: int
    time_us: float
    algbw: float
    busbw: float


def bandwidths(collective: str, size: int, seconds: float, ranks: int) -> Bandwidths:
    algbw = size / seconds / 1e9
    busbw = algbw * COLLECTIVES[collective](ranks)
    return {
        "bytes": size,
        "time_us": round(seconds * 1e6, 1),
        "algbw": float(f"{algbw:.5g}"),
        "busbw": float(f"{busbw:.5g}"),
    }
