"""What came out of a trial: the part of its ranks' results that any rule reads."""

from __future__ import annotations

import functools
import re
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..._base.masking import masked
from ..._logs.transports import Transports
from ..contracts import STAGES, Progress, RankResult, Stage
from ..method import Bandwidths, bandwidths
from .trials import Trial

GPUDIRECT = "GPUDirect"
# NCCL said that the GPU and the NIC are too far apart for GPUDirect.
TOO_FAR = "too far"
_TOO_FAR = re.compile(r"GPU Direct RDMA Disabled .*\(distance \d+ > \d+\)")
_READINGS = ("facts", "figures", "cards", "ports", "digest")
_MOST_LOGS = 4


class Failure(NamedTuple):
    kind: Literal["wrong", "error", "hang"]
    # Where the first error was raised, or else the earliest stage that some rank did not get past.
    stage: Stage
    wrong_elements: int = 0
    # The first error, and the node that raised it.
    error: str = ""
    node: str = ""


class Outcome(NamedTuple):
    trial: Trial
    # The number of its round, from 0.
    round: int
    failure: Failure | None
    # The bus bandwidth of the largest message in GB/s, by the median block so that one stall decides nothing.
    # It is 0 for a trial that failed: dead is the slowest kind of slow.
    speed: float
    # How far the blocks' times are apart. See `spread`.
    jitter: float
    # For each rank, the transports that NCCL's log shows, with `GPUDIRECT` and `TOO_FAR`.
    transports: Sequence[tuple[str, ...]]
    # In the last round, each collective's sweep as nccl-tests gives it.
    sweeps: dict[str, list[Bandwidths]]
    # What a rank that worked alone has read or measured.
    reading: Progress
    # The logs of a few ranks, by their node and GPU in words.
    logs: dict[str, list[str]]

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def is_wrong(self) -> bool:
        return self.failure is not None and self.failure.kind == "wrong"

    @property
    def transports_used(self) -> set[str]:
        return {name for names in set(self.transports) for name in names} - {TOO_FAR}


def spread(values: Sequence[float]) -> float:
    """The median distance from the median, as a share of it."""
    middle = statistics.median(values)
    return statistics.median([abs(value - middle) for value in values]) / middle


def rounded(value: float) -> float:
    """To five digits. A whole number stays whole."""
    return float(f"{value:.5g}") if value % 1 else int(value)


def outcome_of(trial: Trial, round_number: int, ranks: Sequence[RankResult]) -> Outcome:
    failure = _failure(ranks)
    logs = _logs(ranks) if failure or trial.kind == "inspect" else {}
    if trial.alone:
        return Outcome(trial, round_number, failure, 0, 0, (), {}, _reading(ranks[0]), logs)
    speed, jitter = (0, 0) if failure else _speed_and_jitter(ranks)
    sweeps = _sweeps(ranks) if trial.kind == "full" and not failure else {}
    by_place = {(rank["node"], rank["gpu"]): rank.get("log", ()) for rank in ranks}
    transports = [_transports(*by_place.get(place, ())) for place in trial.places]
    return Outcome(trial, round_number, failure, speed, jitter, transports, sweeps, {}, logs)


def _failure(ranks: Sequence[RankResult]) -> Failure | None:
    troubled = [rank for rank in ranks if rank["status"] != "done" or rank.get("wrong")]
    if not troubled:
        return None
    earliest = min((rank["stage"] for rank in troubled), key=STAGES.index)
    if wrong := max(rank.get("wrong", 0) for rank in troubled):
        return Failure("wrong", earliest, wrong_elements=wrong)
    if first := next((rank for rank in troubled if rank["status"] == "error"), None):
        return Failure("error", first["stage"], error=first["error"], node=first["node"])
    return Failure("hang", earliest)


def _reading(rank: RankResult) -> Progress:
    reading: Progress = {key: rank[key] for key in _READINGS if key in rank}  # type: ignore[assignment,literal-required]
    if "facts" in reading:
        reading["facts"] = {**reading["facts"], "settings": masked(reading["facts"]["settings"])}
    if "figures" in reading:
        reading["figures"] = {name: rounded(value) for name, value in reading["figures"].items()}
    return reading


def _logs(ranks: Sequence[RankResult]) -> dict[str, list[str]]:
    """A rank that raised an error or logged a warning knows more than those that waited for it."""

    def knows_little(rank: RankResult) -> tuple[bool, bool]:
        return rank["status"] != "error", not any("WARN" in line for line in rank.get("log", ()))

    chosen = sorted(ranks, key=knows_little)[:_MOST_LOGS]
    return {f"{rank['node']} GPU {rank['gpu']}": rank.get("log", []) for rank in chosen}


def _speed_and_jitter(ranks: Sequence[RankResult]) -> tuple[float, float]:
    if not ranks[0].get("rows"):
        return 0, 0
    slowest_rank = list(map(max, zip(*[rank["rows"][-1]["seconds"] for rank in ranks])))
    size = ranks[0]["rows"][-1]["bytes"]
    speed = bandwidths("all_reduce", size, statistics.median(slowest_rank), len(ranks))["busbw"]
    return speed, round(spread(slowest_rank), 4)


def _sweeps(ranks: Sequence[RankResult]) -> dict[str, list[Bandwidths]]:
    """The times are averaged over iterations and ranks."""
    table: dict[str, list[Bandwidths]] = {}
    for rows in zip(*(rank["rows"] for rank in ranks)):
        name, seconds = rows[0]["collective"], statistics.fmean([time for row in rows for time in row["seconds"]])
        table.setdefault(name, []).append(bandwidths(name, rows[0]["bytes"], seconds, len(rows)))
    return table


@functools.lru_cache(maxsize=64)
def _transports(*log: str) -> tuple[str, ...]:
    names = Transports.of(log).as_json()
    return (*names, TOO_FAR) if any(map(_TOO_FAR.search, log)) else tuple(names)
