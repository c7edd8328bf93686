"""The `gpu_rollout` options, checked without a cluster."""

from __future__ import annotations

from dataclasses import dataclass

from .._base.options import seconds_in
from .._base.task import Error, Params

_LARGEST_WAVE = 1000


@dataclass(frozen=True)
class Settings:
    wave: int
    # Seconds after its cordon at which a node's jobs are evicted. 0 is never.
    deadline: int


def parse(params: Params) -> Settings:
    if not 1 <= params["wave"] <= _LARGEST_WAVE:
        raise Error(f"gpu_rollout_wave is {params['wave']}, but must be from 1 to {_LARGEST_WAVE}.")
    if (params["deadline"] or "").strip() in ("0", "0s"):
        raise Error("gpu_rollout_deadline is 0. To evict at once, write 1s. To evict nothing, write none.")
    return Settings(params["wave"], seconds_in("gpu_rollout_deadline", params["deadline"], 90))
