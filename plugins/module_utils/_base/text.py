"""Words for messages, and values as people type them."""

from __future__ import annotations

import difflib
import platform
import re
import sys
from collections.abc import Iterable

from .task import Error

_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = nearest(word, known)
    return f" Did you mean {close}?" if close else ""


def listing(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def natural(name: str) -> list[str]:
    """A sort key that puts gpu-2 before gpu-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def words(values: Iterable[object] | None) -> list[str]:
    """Names from a list or a survey's text, split at commas and white space, each once."""
    return list(dict.fromkeys(word for value in values or () for word in re.split(r"[\s,]+", str(value)) if word))


def printable(text: str) -> str:
    """A node's output, without the characters that would steer a terminal or break XML."""
    return text if text.isprintable() else _UNPRINTABLE.sub("", text)


def release_number(text: str) -> tuple[int, ...]:
    found = re.fullmatch(r"[vV]?(\d+)\.(\d+)\.(\d+)([-+][\w.+-]+)?", text.strip())
    if not found:
        raise Error(f"{text!r} is not an exact version. Write all three numbers, as in 1.5.1.")
    return tuple(int(part) for part in found.groups()[:3])


def require_variable_names(what: str, names: Iterable[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise Error(f"{what} has {name!r}, which is not the name of an environment variable.")


def require_name(what: str, name: str, longest: int = 63) -> None:
    if len(name) > longest or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        raise Error(f"{what} is {name!r}, but it must be at most {longest} lower-case letters, digits and dashes.")


def names_in_release(history: dict[str, str], version: str) -> list[str]:
    """`history` lists for each release the names that it added, and with a minus those that it removed."""
    reached = (names for release, names in history.items() if release_number(release) <= release_number(version))
    present = {entry.lstrip("-"): not entry.startswith("-") for entry in " ".join(reached).split()}
    return [name for name in present if present[name]]


def missing_library(name: str) -> str:
    return (
        f"{sys.executable} on {platform.node()} lacks a library ({name}). Run `pip install -r requirements.txt` there."
    )
