"""Logs and flight recorder dumps in files."""

from __future__ import annotations

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any, NamedTuple

from .._base.decoding import as_text
from .._base.task import Error
from .._base.text import natural
from .._logs.line_filter import CHUNK

MOST_LOGS = 20_000
_OPENERS: dict[str, Callable[[str, str], Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_SUFFIXES = re.compile(r"(\.(log|out|err|txt|stdout|stderr|jsonl?|gz|xz|bz2))+$", re.IGNORECASE)


class Log(NamedTuple):
    # For people, and the name of the stream that it belongs to.
    source: str
    stream: str
    chunks: Iterator[str]
    last_written: str = ""


class Unreadable(Exception):
    """One log or dump cannot be read, which is no reason to give up on the others."""


def find(patterns: Sequence[str]) -> list[str]:
    paths: dict[str, None] = {}
    for pattern in filter(None, (os.path.expanduser(text.strip()) for text in patterns)):
        if os.path.isdir(pattern):
            matches = (os.path.join(folder, name) for folder, __, names in os.walk(pattern) for name in names)
        else:
            matches = (path for path in ([pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True)))
        found = []
        for path in filter(os.path.isfile, matches):
            found.append(path)
            if len(paths) + len(found) > MOST_LOGS:
                raise Error(f"{pattern} brings the number of logs past the limit of {MOST_LOGS}.")
        if not found:
            raise Error(f"There is no file at {pattern}.")
        paths.update(dict.fromkeys(sorted(found, key=natural)))
    return list(paths)


def without_repeats(paths: Sequence[str]) -> list[str]:
    return list({os.path.realpath(path): path for path in paths}.values())


@contextmanager
def opened(path: str) -> Iterator[io.BufferedIOBase]:
    try:
        with _OPENERS.get(os.path.splitext(path)[1].lower(), open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise Error(f"Cannot read {path}: {error}.") from None


def without_suffixes(path: str) -> str:
    return _SUFFIXES.sub("", path)


def logs(paths: Sequence[str]) -> list[Log]:
    return [Log(path, name, _chunks(path), _modified(path)) for path, name in zip(paths, _names(paths))]


def _names(paths: Sequence[str]) -> list[str]:
    """The part of each path that tells it from the others: gpu-1, of both gpu-1.log and gpu-1/train.log."""
    bare = [without_suffixes(os.path.abspath(path)) for path in paths]
    stems = list(map(os.path.basename, bare))
    if len(set(stems)) == len(set(bare)):
        return stems
    common = os.path.commonpath(bare)
    return [os.path.relpath(path, common).split(os.sep)[0] for path in bare]


def _modified(path: str) -> str:
    return datetime.fromtimestamp(os.path.getmtime(path), timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _chunks(path: str) -> Iterator[str]:
    with opened(path) as file, as_text(file, errors="replace", newline="") as text:
        while chunk := text.read(CHUNK):
            # Among line feeds, a carriage return is a progress bar's, and must not shift the lines' numbers.
            yield chunk if "\n" in chunk else chunk.replace("\r", "\n")
