"""torch's flight recorder dumps, as pickle or JSON. They are loaded as data, with no torch."""

from __future__ import annotations

import contextlib
import gc
import io
import json
import math
import multiprocessing
import os
import pickle
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from .._base.decoding import as_text
from .._base.task import Error
from .files import Unreadable, opened, without_suffixes
from .job import MOST_RANKS, WORLD, Job, Rank, call

_MOST_MEBIBYTES = 256
_MANY, _MOST_PROCESSES = 32, 4
# How many of a group's last calls are compared between the ranks, beside those that had not ended.
_COMPARED = 16
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_JSON = re.compile(
    r'\s*\{\s*"(entries|pg_config|pg_status|comm_lib_version|nccl_version|nccl_comm_state'
    r'|version": *"\d[.\d]*",\s*"(entr|pg_|comm_|nccl_))'
)


class _Loaded(NamedTuple):
    rank: Rank
    groups: dict[str, array[int]]


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise Error(f"names the class {module[:100]}.{name[:100]}")


def is_dump(path: str) -> bool:
    with opened(path) as file:
        start = file.read(256)
    return bool(_PICKLE.match(start) or _JSON.match(as_text(io.BytesIO(start), errors="replace").read()))


def read(paths: Sequence[str], job: Job) -> list[str]:
    """Return what is wrong with those that cannot be read.

    Nearly all the time goes on loading, so several cores do it.
    """
    if len(paths) < _MANY:
        return _add(paths, map(_load, paths), job)
    # Forked, since a new process could not import the collection.
    pool = ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES), multiprocessing.get_context("fork"))
    try:
        return _add(paths, pool.map(_load, paths, chunksize=8), job)
    except BrokenExecutor:
        raise Error("A process that was loading the dumps was killed, most likely for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _add(paths: Sequence[str], loaded: Iterable[_Loaded | Unreadable], job: Job) -> list[str]:
    unread = []
    for path, item in zip(paths, loaded):
        if isinstance(item, Unreadable):
            unread.append(f"Cannot read {path}. {item}")
            continue
        for name in [name for name in item.groups if name not in job.groups]:
            job.groups[name] = list(item.groups[name])
            job.size = max(job.size, max(job.groups[name], default=-1) + 1)
        job.add(item.rank)
    return unread


def _load(path: str) -> _Loaded | Unreadable:
    with opened(path) as file:
        data = b"".join(_pieces(file, path))
    try:
        with _no_collecting():
            dump = _DataOnly(io.BytesIO(data)).load() if _PICKLE.match(data) else json.load(as_text(io.BytesIO(data)))
            groups = {name: _members(str(group["ranks"])) for name, group in dump.get("pg_config", {}).items()}
            loaded = _Loaded(_rank(dump, _number(path)), groups)
            del dump
    except Unreadable as error:
        return error
    except Error as error:
        raise Error(f"{path} is a pickle that {error}. A flight recorder dump names none, so it is refused.") from None
    except (
        pickle.UnpicklingError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        MemoryError,
    ) as error:
        # A rank that was killed while it dumped leaves half a file.
        return Unreadable(f"It is no whole flight recorder dump ({type(error).__name__}: {error}).")
    return loaded


@lru_cache(maxsize=64)
def _members(ranks: str) -> array[int]:
    """Every member's dump lists the whole group."""
    return array("l", (member for member in map(int, json.loads(ranks)) if 0 <= member < MOST_RANKS))


def _pieces(file: io.BufferedIOBase, path: str) -> Iterator[bytes]:
    for __ in range(_MOST_MEBIBYTES + 1):
        if not (piece := file.read(1 << 20)):
            return
        yield piece
    raise Error(f"{path} is larger than the limit of {_MOST_MEBIBYTES} MiB for a dump.")


@contextlib.contextmanager
def _no_collecting() -> Iterator[None]:
    """A dump is many small objects without cycles. Looking for cycles in them takes longer than loading them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _number(path: str) -> int:
    found = re.search(r"(\d+)(\.pkl|\.pickle)?$", without_suffixes(path))
    if not found or int(found[1]) >= MOST_RANKS:
        raise Unreadable("A dump's name must end in its rank, as in nccl_trace_rank_7.")
    return int(found[1])


def _rank(dump: dict[str, Any], number: int) -> Rank:
    rank = Rank(number=number, dumped=True)
    by_group: dict[str, list[dict[str, Any]]] = {}
    # A dump of a rank that has called nothing has no entries.
    for entry in dump["entries"] if "version" not in dump else dump.get("entries", ()):
        by_group.setdefault(entry.get("process_group", (WORLD,))[0], []).append(entry)
    for name, entries in by_group.items():
        _note_calls(rank, name, entries)
    return rank


def _ended(entry: dict[str, Any]) -> bool:
    return bool(entry.get("retired")) or entry["state"] == "completed"


def _note_calls(rank: Rank, group: str, entries: list[dict[str, Any]]) -> None:
    first_open = len(entries)
    while first_open and not _ended(entries[first_open - 1]):
        first_open -= 1
    created = None
    for entry in entries[max(0, first_open - _COMPARED) : first_open + _COMPARED]:
        operation = entry["profiling_name"].partition(" ")[0]
        # Only two ranks take part in these, so their numbers differ between the members of a group.
        if entry.get("is_p2p") or operation.endswith(("send", "recv", "coalesced")):
            if not _ended(entry):
                rank.waits.setdefault(f"{group} (send or receive)", 0)
            continue
        number = int(entry["collective_seq_id"] if "collective_seq_id" in entry else entry["seq_id"])
        sizes = entry.get("input_sizes") or [None]
        elements = math.prod(map(int, sizes[0][:16])) if len(sizes) == 1 and sizes[0] is not None else None
        previous, created = created, int(entry.get("time_created_ns", 0)) / 1e9
        rank.calls.setdefault(group, {})[number] = call(operation, elements, created - previous if previous else 0)
        rank.progress[group] = number
        if not _ended(entry):
            rank.waits.setdefault(group, number)
