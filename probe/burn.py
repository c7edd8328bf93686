"""Products of random matrices, which draw a card's full power. Each is compared with the first, on the GPU."""

from __future__ import annotations

import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from collectives import timed
from contracts import Card, Digest
from reading import text_of

_BLOCK_SECONDS = 0.2
# How long the burn goes on for a slow reading of the card.
_OVERTIME_SECONDS = 10


class Burn(NamedTuple):
    tflops: float
    # Both are None where the library's products are not repeatable.
    wrong_products: int | None
    digest: Digest | None
    # The card under load.
    cards: list[Card]


def run(device: torch.device, side: int, seconds: float, read_card: Callable[[], list[Card]]) -> Burn:
    random, kind = torch.Generator(device).manual_seed(0), _number_type(device)
    left, right = (torch.randn(side, side, device=device, dtype=kind, generator=random) for __ in range(2))
    first, product = left @ right, torch.empty_like(left)
    differing = torch.zeros((), dtype=torch.int64, device=device)

    def checked() -> None:
        torch.mm(left, right, out=product)
        differing.add_((product.view(torch.int64) != first.view(torch.int64)).any())

    checked()
    count = max(1, int(_BLOCK_SECONDS / timed(checked, 2, device)))
    rates: list[float] = []
    reading: Future[list[Card]] | None = None
    with ThreadPoolExecutor(1) as pool:
        start = time.monotonic()
        while True:
            rates.append(2 * side**3 / timed(checked, count, device) / 1e12)
            spent = time.monotonic() - start
            if reading is None and spent > 0.7 * seconds:
                reading = pool.submit(read_card)
            elif reading and spent > seconds and (reading.done() or spent > seconds + _OVERTIME_SECONDS):
                break
        cards = reading.result() if reading.done() else []
    # The later half, when the card is at its hottest.
    tflops, wrong = statistics.median(rates[len(rates) // 2 :]), int(differing)
    # cuBLAS promises the same bits each time. ROCm's libraries may add in any order, and then nearly all differ.
    if torch.version.hip and 2 * wrong > count * len(rates):
        return Burn(tflops, None, None, cards)
    value = int(first.view(torch.int16).sum(dtype=torch.int64))
    return Burn(tflops, wrong, Digest(value=value, method=f"{side} {kind} {_libraries()}"), cards)


def _number_type(device: torch.device) -> torch.dtype:
    """One that the card's matrix units take. All of AMD's take float16, and NVIDIA's take bfloat16 from Ampere on."""
    if device.type != "cuda":
        return torch.float32
    return torch.float16 if torch.version.hip or torch.cuda.get_device_capability(device)[0] < 8 else torch.bfloat16


def _libraries() -> str:
    """What chooses the kernel, and so the last bits of a product."""
    paths = {Path(path) for path in re.findall(r"/\S*blas\S*\.so\S*", text_of(Path("/proc/self/maps")))}
    files = [f"{path.name}:{path.stat().st_size}" for path in paths if path.exists()]
    settings = [f"{name}={value}" for name, value in os.environ.items() if "BLAS" in name or "TENSILE" in name]
    return " ".join(sorted(files + settings))
