"""Checking and timing collectives, by the method of nccl-tests."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from contracts import Row, Stage
from torch import Tensor

Enter = Callable[[Stage], None]
_BLOCKS = 5
_CHUNK = 1 << 24


class Timing(NamedTuple):
    warm_up: int
    iterations: int
    # A size whose one call would take longer than this is far past the peak, and would be taken for a hang.
    longest_call: float


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def timed(call: Callable[[], object], count: int, device: torch.device) -> float:
    """Seconds for one call."""
    synchronize(device)
    start = time.perf_counter()
    for __ in range(count):
        call()
    synchronize(device)
    return (time.perf_counter() - start) / count


def _pattern(index: Tensor) -> Tensor:
    return (index * 2654435761 >> 16) & 31


def _scale(rank: Any) -> Any:
    return 1 + rank % 3


def _offset(rank: Any) -> Any:
    return 1 + rank % 29


def _value(index: Tensor, rank: Any) -> Tensor:
    """What a rank puts in. Whole numbers this small add up exactly in float32, in any order, over 100,000 ranks."""
    return _pattern(index) * _scale(rank) + _offset(rank)


def _total(index: Tensor, world: int) -> Tensor:
    return _pattern(index) * sum(map(_scale, range(world))) + sum(map(_offset, range(world)))


def _newest(*names: str) -> Any:
    return next(getattr(dist, name) for name in names if hasattr(dist, name))


class Collective:
    """One collective at one size. `bytes` follows nccl-tests: the whole buffer, or a rank's share times the ranks."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        rank, world = dist.get_rank(), dist.get_world_size()
        in_place = name in ("all_reduce", "broadcast")
        share = max(1, size // 4 // world)
        count = max(1, size // 4) if in_place else share * world
        self.bytes, self._device = 4 * count, device
        self._source = source = torch.empty(share if name == "all_gather" else count, device=device)
        length = share if name == "reduce_scatter" else count
        self._result = result = source if in_place else torch.empty(length, device=device)
        gather = _newest("all_gather_single", "all_gather_into_tensor")
        scatter = _newest("reduce_scatter_single", "reduce_scatter_tensor")
        table: dict[str, tuple[Callable[[], object], Callable[[Tensor], Tensor]]] = {
            "all_reduce": (lambda: dist.all_reduce(source), lambda i: _total(i, world)),
            "broadcast": (lambda: dist.broadcast(source, 0), lambda i: _value(i, 0)),
            "all_gather": (lambda: gather(result, source), lambda i: _value(i % share, i // share)),
            "reduce_scatter": (lambda: scatter(result, source), lambda i: _total(rank * share + i, world)),
            "all_to_all": (
                lambda: dist.all_to_all_single(result, source),
                lambda i: _value(rank * share + i % share, i // share),
            ),
        }
        self.call, self._expected = table[name]

    def _pieces(self, tensor: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """A tensor and its indexes in pieces, so that checking needs little memory of its own."""
        for start in range(0, len(tensor), _CHUNK):
            piece = tensor[start : start + _CHUNK]
            yield piece, torch.arange(start, start + len(piece), device=self._device)

    def count_wrong(self) -> int:
        """An untimed run, compared element by element."""
        self._result.fill_(-1)
        for piece, index in self._pieces(self._source):
            piece.copy_(_value(index, dist.get_rank()))
        self.call()
        wrong = sum(int((piece != self._expected(index).float()).sum()) for piece, index in self._pieces(self._result))
        self._source.zero_()  # Repeated sums would overflow.
        return wrong


def slowest(seconds: float, device: torch.device) -> float:
    """The same number on every rank, so that all decide alike."""
    value = torch.tensor([seconds], device=device)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return float(value)


def sweep(
    name: str, sizes: Sequence[int], timing: Timing, device: torch.device, enter: Enter, largest_only: bool = False
) -> Iterator[Row]:
    """For each size, the wrong elements and the seconds per call in each of five blocks."""
    for size, following in zip(sizes, [*sizes[1:], None]):
        enter("large")
        collective = Collective(name, size, device)
        wrong = collective.count_wrong()
        warm = []
        for __ in range(timing.warm_up):
            enter("timing")
            warm.append(timed(collective.call, 1, device))
        one_call = slowest(min(warm), device)
        last = following is None or one_call * following / size > timing.longest_call
        seconds = []
        if last or not largest_only:
            count = min(timing.iterations // _BLOCKS, int(timing.longest_call / max(one_call, 1e-9)))
            for __ in range(_BLOCKS):
                enter("timing")
                seconds.append(timed(collective.call, max(count, 1), device))
        yield {"collective": name, "bytes": collective.bytes, "wrong": wrong, "seconds": seconds}
        del collective
        if device.type == "cuda":
            torch.cuda.empty_cache()
        if last:
            return
