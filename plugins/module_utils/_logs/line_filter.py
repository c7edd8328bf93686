"""Picking the few telling lines out of a log of any size, in bounded memory.

Logs repeat a few lines with other numbers. So a line's shape is the line without its digits, and each shape is searched
once. Even that search is a set lookup: an anchor is looked for only where the line has the anchor's longest word.
"""

from __future__ import annotations

import itertools
import string
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

from .lines import Line, parse, unwrapped

CHUNK = 1 << 20
_LONGEST_LINE = 4000
_MOST_SHAPES = 50_000
_DIGITS = b"0123456789"
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_letters else ord(" ") for code in range(256))
Anchors = frozenset[str]
_NONE: Anchors = frozenset()


def _shape(text: bytes) -> bytes:
    return text.translate(None, _DIGITS)


def _whole_lines(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Pieces of text, each with whether a line ends there."""
    rest = ""
    for chunk in chunks:
        text, newline, rest = (rest + chunk).rpartition("\n")
        if newline:
            yield text, True
        if len(rest) > CHUNK:
            yield rest, False
            rest = rest[-_LONGEST_LINE:]
    if rest:
        yield rest, True


class LineFilter:
    """A line that holds only anchors of `once` is picked the first time that its shape is seen."""

    def __init__(self, anchors: Collection[str], once: Collection[str]) -> None:
        self._once = frozenset(once) - frozenset(anchors)
        self._by_word: dict[bytes, list[tuple[bytes, str]]] = {}
        for anchor in {*anchors, *once}:
            shape = _shape(anchor.encode())
            word = max(shape.translate(_ONLY_LETTERS).split(), key=len)
            self._by_word.setdefault(word, []).append((shape, anchor))
        self._words = frozenset(self._by_word)
        self._known: dict[bytes, Anchors] = {}

    def pick(
        self, chunks: Iterable[str], wants_next: Callable[[], bool] = lambda: False
    ) -> Iterator[tuple[int, Line, Anchors]]:
        """Each telling line, with its number and anchors. While `wants_next` says so, the lines after it follow."""
        before = 0
        for text, ends_line in _whole_lines(chunks):
            data = unwrapped(text).encode(errors="replace")
            shapes = _shape(data).split(b"\n")
            telling = self._telling(set(shapes))
            if telling or wants_next():
                yield from self._lines(data.split(b"\n"), shapes, telling, before, wants_next)
            before += len(shapes) - (not ends_line)

    def _telling(self, shapes: set[bytes]) -> dict[bytes, Anchors]:
        if len(self._known) > _MOST_SHAPES:
            self._known = {shape: self._known[shape] for shape in shapes if shape in self._known}
        known, telling = self._known, {}
        for shape in shapes:
            anchors = known.get(shape)
            if anchors is None:
                words = self._words.intersection(shape.translate(_ONLY_LETTERS).split())
                anchors = self._anchors(shape, words) if words else _NONE
                if len(shape) < 1000:
                    known[shape] = _NONE if anchors <= self._once else anchors
            if anchors:
                telling[shape] = anchors
        return telling

    def _anchors(self, shape: bytes, words: Iterable[bytes]) -> Anchors:
        return frozenset(anchor for word in words for part, anchor in self._by_word[word] if part in shape)

    def _lines(
        self,
        lines: list[bytes],
        shapes: list[bytes],
        telling: dict[bytes, Anchors],
        before: int,
        wants_next: Callable[[], bool],
    ) -> Iterator[tuple[int, Line, Anchors]]:
        # It reads `telling` as it goes, so it skips a shape that has been taken out.
        picks, index = itertools.compress(itertools.count(), map(telling.__contains__, shapes)), -1
        while True:
            index = index + 1 if wants_next() else next((pick for pick in picks if pick > index), len(lines))
            if index == len(lines):
                return
            anchors = telling.get(shapes[index], _NONE)
            if anchors and anchors <= self._once:
                del telling[shapes[index]]
            # A progress bar ends its lines with a carriage return alone.
            for piece in lines[index].decode().strip("\0\r").split("\r"):
                yield before + index + 1, parse(_shortened(piece, anchors)), anchors


def _shortened(line: str, anchors: Anchors) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    first = min((place for place in map(line.find, anchors) if place >= 0), default=0)
    return line[first - 200 if first > _LONGEST_LINE // 2 else 0 :][:_LONGEST_LINE]


class Tail:
    """Passes a log's chunks on, and keeps its end."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = chunks
        self._last: deque[str] = deque(maxlen=2)

    def __iter__(self) -> Iterator[str]:
        for chunk in self._chunks:
            self._last.append(chunk)
            yield chunk

    def lines(self, count: int) -> list[Line]:
        text = "".join(chunk[-count * 500 :] for chunk in self._last)[-count * 500 :]
        return [parse(line[:_LONGEST_LINE]) for line in unwrapped(text).rstrip().splitlines()[-count:]]
