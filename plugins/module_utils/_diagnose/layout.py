"""Putting the job together: each rank once, with its host, and with the ranks that never wrote anything."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence

from .._base.data import grouped
from .._base.text import natural
from .._logs.lines import real_host
from .job import MOST_RANKS, Job, Rank, Stream

_NO_HOST = re.compile(r"(.*rank[-_]?)?\d+|std(out|err)", re.IGNORECASE)


def assemble(job: Job) -> None:
    _number_by_process(job.ranks)
    held = _numbers_held(job)
    _find_stream_hosts(job, held)
    ranks: dict[int, Rank] = {}
    unnumbered = []
    for rank in job.ranks:
        rank.host = host_of(job, rank.stream, rank.host)
        if rank.number is None:
            unnumbered.append(rank)
        elif ranks.setdefault(rank.number, rank) is not rank:
            ranks[rank.number].absorb(rank)
    per_stream = _ranks_per_stream(job, ranks, held)
    _fill_hosts_from_neighbours(ranks, per_stream)
    _add_unheard(job, ranks, held, per_stream)
    _fill_from_slurms_order(job, ranks, per_stream)
    for number in range(max(job.size, max(ranks, default=-1) + 1)):
        if number not in ranks:
            ranks[number] = Rank(number=number)
    job.ranks = [*(ranks[number] for number in sorted(ranks)), *_still_unnumbered(unnumbered, ranks)]


def host_of(job: Job, stream: Stream | None, named: str) -> str:
    """`named` is what the line itself says."""
    return job.node((stream.host if stream else "") or named)


def _number_by_process(ranks: Sequence[Rank]) -> None:
    """Lines that give only a process's id or its local rank belong to the one rank that is known to have it."""
    for key in ("pid", "local"):
        known: dict[tuple[object, object], list[Rank]] = {}
        for rank in ranks:
            if rank.number is not None and getattr(rank, key) is not None:
                known.setdefault((rank.stream, getattr(rank, key)), []).append(rank)
        for rank in ranks:
            if rank.number is None and (key == "pid" or rank.pid is None):
                same = known.get((rank.stream, getattr(rank, key)), ())
                numbers = {other.number for other in same if _may_be_one_host(rank.host, other.host)}
                rank.number = numbers.pop() if len(numbers) == 1 else None


def _short(host: str) -> str:
    return host.partition(".")[0]


def _may_be_one_host(first: str, second: str) -> bool:
    return not first or not second or _short(first) == _short(second)


def _numbers_held(job: Job) -> dict[Stream, set[int]]:
    held: dict[Stream, set[int]] = {}
    for rank in job.ranks:
        if rank.stream and rank.number is not None:
            held.setdefault(rank.stream, set()).add(rank.number)
    return held


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _find_stream_hosts(job: Job, held: dict[Stream, set[int]]) -> None:
    streams = list(job.streams.values())
    for stream in _one_file_for_each_host(streams, held):
        stream.single = stream.has_workers = True
    tasks_in_file = Counter(stream.file for stream in streams)
    for stream in streams:
        if len(set(map(_short, stream.hosts))) > 1:
            # A launcher has gathered the output of many hosts, or this is no file of one.
            stream.single, stream.host = False, ""
        elif stream.host:
            stream.single = True
        elif stream.single and stream.hosts:
            stream.host = min(stream.hosts, key=len)
        elif stream.single and stream.index is None:
            stream.host = _host_in_name(stream.name, job.nodes)
        elif stream.file and tasks_in_file[stream.file] == 1 and len(tasks_in_file.keys() - {""}) > 1:
            stream.host = _host_in_name(stream.file, job.nodes)
    # Such as dmesg-gpu-2.txt, beside the job's logs.
    known = list({stream.host for stream in streams} - {""})
    for stream in streams:
        if known and not (stream.single or stream.hosts or stream.pids or stream in held):
            stream.host = _host_in_name(stream.name, known)


def _one_file_for_each_host(streams: list[Stream], held: dict[Stream, set[int]]) -> list[Stream]:
    """The files that each hold different ranks, and those with the same kind of name that hold none."""
    files = [stream for stream in streams if not stream.single and (stream in held or stream.pids)]
    numbers = [number for stream in files for number in held.get(stream, ())]
    patterns = {_pattern(stream.name) for stream in files}
    alike = {
        *files,
        *(item for item in streams if not (item.single or item.is_syslog) and _pattern(item.name) in patterns),
    }
    return list(alike) if len(alike) > 1 and len(numbers) == len(set(numbers)) else []


def _host_in_name(name: str, nodes: Sequence[str]) -> str:
    if nodes:
        return max(
            (node for node in nodes if name == node or (name.endswith(node) and name[-len(node) - 1] in "-_.")),
            key=len,
            default="",
        )
    return "" if _NO_HOST.fullmatch(name) else real_host(name)


def _ranks_per_stream(job: Job, ranks: dict[int, Rank], held: dict[Stream, set[int]]) -> int:
    singles = [stream for stream in job.streams.values() if stream.single]
    sizes = [len(held.get(stream, ())) for stream in singles] + [
        len(stream.pids) for stream in singles if stream not in held
    ]
    return max(1, *sizes, *((rank.local or 0) + 1 for rank in ranks.values()), 1)


def _fill_hosts_from_neighbours(ranks: dict[int, Rank], per_stream: int) -> None:
    """torchrun numbers a host's ranks in a row, so one rank's local number places the others."""
    firsts = {number - rank.local: rank.host for number, rank in ranks.items() if rank.local is not None}
    for first in sorted(firsts, reverse=True):
        for number in range(max(first, 0), first + per_stream):
            if number != first and number in firsts:
                break
            if number in ranks or number < max(firsts):
                rank = ranks.setdefault(number, Rank(number=number))
                if not (rank.stream and rank.stream.single):
                    rank.host = rank.host or firsts[first]


def _add_unheard(job: Job, ranks: dict[int, Rank], held: dict[Stream, set[int]], per_stream: int) -> None:
    """Give each pod, task or host's file all the ranks that it ran."""
    streams = [item for item in job.streams.values() if item.single and (item.has_workers or item in held)]
    streams.sort(key=lambda stream: (stream.index or 0, natural(stream.name)))
    firsts = {stream: _first_number(held[stream], ranks, per_stream) for stream in streams if stream in held}
    by_index = all(stream.index is not None for stream in streams) and all(
        first == (stream.index or 0) * per_stream for stream, first in firsts.items()
    )
    in_order = list(firsts.values()) == sorted(firsts.values())

    def free(number: int, stream: Stream) -> bool:
        rank = ranks.get(number)
        return not rank or (
            not (rank.stream and rank.stream.single) and _may_be_one_host(rank.host, host_of(job, stream, ""))
        )

    def place(stream: Stream, first: int) -> int:
        """Return the number after its last rank."""
        size = min(len(stream.pids) or per_stream, per_stream)
        for number in range(max(first, 0), min(first + size, job.size or MOST_RANKS)):
            if free(number, stream):
                rank = ranks.setdefault(number, Rank(number=number))
                rank.stream, rank.host = stream, rank.host or host_of(job, stream, "")
                rank.local = number - first if rank.local is None and (per_stream > 1 or stream.pids) else rank.local
        return first + size

    ends = {stream: place(stream, first) for stream, first in firsts.items()}
    unheard, after = [stream for stream in streams if stream not in held], 0
    for stream in streams:
        if stream in ends:
            after = ends[stream]
        elif by_index and (ranks or not job.under_torchrun):
            place(stream, (stream.index or 0) * per_stream)
        elif ranks and len(unheard) == 1:
            place(stream, next(number for number in range(MOST_RANKS + 1) if free(number, stream)))
        elif ranks and in_order and free(after, stream):
            after = place(stream, after)


def _first_number(numbers: set[int], ranks: dict[int, Rank], per_stream: int) -> int:
    lowest = min(numbers)
    # A file of one rank starts with that rank, whatever its local number.
    known = (number - (ranks[number].local or 0) for number in numbers if ranks[number].local is not None)
    return next(known, lowest - lowest % per_stream)


def _fill_from_slurms_order(job: Job, ranks: dict[int, Rank], per_stream: int) -> None:
    """Slurm fills its nodes one after the other. That is taken only where no known host says otherwise."""
    if job.scheduler != "slurm" or not ranks or not job.nodes:
        return
    size = max(job.size, max(ranks) + 1)
    per_node = max(per_stream, math.ceil(size / len(job.nodes)))
    if all(_may_be_one_host(rank.host, job.nodes[number // per_node]) for number, rank in ranks.items()):
        for number in range(size if job.size else per_node * len(job.nodes)):
            rank = ranks.setdefault(number, Rank(number=number))
            rank.host = rank.host or job.nodes[number // per_node]


def _still_unnumbered(unnumbered: list[Rank], ranks: dict[int, Rank]) -> list[Rank]:
    """What has no rank's name belongs to the stream's only rank, or to its only one that fits."""
    by_stream = {same[0].stream: same for same in grouped(ranks.values(), lambda rank: rank.stream)}
    rest = []
    for part in unnumbered:
        owners = by_stream.get(part.stream, []) if part.stream and part.stream.single else []
        if len(owners) > 1 and part.pid is not None and part.pid in (part.stream.pids if part.stream else ()):
            owners = [rank for rank in owners if rank.pid in (None, part.pid) and part.local in (None, rank.local)]
        if len(owners) == 1:
            owners[0].absorb(part)
        else:
            rest.append(part)
    return rest
