"""Explaining a log of any size in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TypedDict

from .._base.causes import fix_for
from .._base.findings import FindingEntry
from .._base.text import printable
from . import transports
from .signatures import ADVICE, DOUBT, ECHO, FAULT, SIGNATURES, SLOWDOWN, TRACE, Signature

CHUNK = 4 << 20
_LONGEST_LINE = 4000
_MOST_SHAPES = 50_000
_MOST_HOSTS = 50
_DIGITS = b"0123456789"
_HOST = re.compile(r"([A-Za-z0-9][\w.-]{0,252}):(?:\d+:\d+ \[\d+\]|pid=)")
_JOINED = ("Init COMPLETE", "Connected all", "Using network")
_RECOGNISED = ("nccl", "rccl", "gloo", "torch", "c10d")


@cache
def _anchors() -> tuple[list[tuple[bytes, int]], re.Pattern[bytes]]:
    """Each anchor in the form of a shape, with its signature's number; -1 marks a line about the transport."""
    rows = [(anchor, number) for number, row in enumerate(SIGNATURES) for anchor in row.anchors.split("|")]
    rows += [(anchor, -1) for anchor in (*transports.ANCHORS, *_JOINED)]
    shapes = [(_shape(anchor.encode()), number) for anchor, number in rows]
    return shapes, re.compile(_as_tree(sorted({shape for shape, __ in shapes})))


def _as_tree(words: list[bytes]) -> bytes:
    """An alternation grouped by first letter, which `re` searches several times faster than a flat one."""
    groups: dict[bytes, list[bytes]] = {}
    for word in words:
        groups.setdefault(word[:1], []).append(re.escape(word[1:]))
    return b"|".join(re.escape(first) + b"(?:" + b"|".join(rest) + b")" for first, rest in groups.items())


def _shape(text: bytes) -> bytes:
    """Logs repeat a few lines with other numbers, so each shape is searched once."""
    return text.translate(None, _DIGITS)


class LogFinding(FindingEntry):
    candidates: list[str]
    where: str
    count: int


class Explanation(TypedDict):
    transports: list[str]
    findings: list[LogFinding]
    hints: list[LogFinding]


@dataclass
class _Hit:
    line: str
    where: str
    count: int = 0
    hosts: dict[str, None] = field(default_factory=dict)


class Explainer:
    """Several logs of one job go into one explainer, since one rank's line can explain another's."""

    def __init__(self) -> None:
        self.recognised = False
        self._transports = transports.Transports()
        self._hits: dict[Signature, _Hit] = {}
        self._joined = False
        self._candidates: dict[bytes, tuple[int, ...]] = {}

    def read(self, chunks: Iterable[bytes], source: str = "") -> None:
        rest, number = b"", 0
        for chunk in chunks:
            text, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                self._scan(text, source, number)
                number += text.count(b"\n") + 1
            if len(rest) > CHUNK:
                self._scan(rest, source, number)
                rest = rest[-_LONGEST_LINE:]
        self._scan(rest, source, number)

    def _scan(self, text: bytes, source: str, before: int) -> None:
        if not self.recognised:
            self.recognised = any(word.encode() in text.lower() for word in _RECOGNISED)
        if len(self._candidates) > _MOST_SHAPES:
            self._candidates.clear()
        shapes = _shape(text).split(b"\n")
        telling = {shape: rows for shape in set(shapes) if (rows := self._rows(shape))}
        if telling:
            for index, (shape, line) in enumerate(zip(shapes, text.split(b"\n"))):
                if shape in telling:
                    # A progress bar ends its lines with a carriage return alone.
                    for piece in line.split(b"\r"):
                        self._match(piece, telling[shape], source, before + index + 1)

    def _rows(self, shape: bytes) -> tuple[int, ...]:
        rows = self._candidates.get(shape)
        if rows is None:
            anchors, anywhere = _anchors()
            found = (number for anchor, number in anchors if anchor in shape) if anywhere.search(shape) else ()
            rows = tuple(dict.fromkeys(found))
            if len(shape) < 500:
                self._candidates[shape] = rows
        return rows

    def _match(self, raw: bytes, rows: tuple[int, ...], source: str, number: int) -> None:
        if len(raw) > _LONGEST_LINE:
            found = _anchors()[1].search(raw)
            raw = raw[max(0, found.start() - 200) :][:_LONGEST_LINE] if found else b""
        line = raw.decode(errors="replace").strip("\ufeff \t")
        if rows[-1] == -1:
            self._transports.read(line)
            self._joined = self._joined or any(mark in line for mark in _JOINED)
        for signature in (SIGNATURES[row] for row in rows if row >= 0):
            if any(anchor in line for anchor in signature.anchors.split("|")) and re.search(signature.pattern, line):
                hit = self._hits.get(signature) or _Hit(printable(line)[:600], f"{source}:{number}".lstrip(":"))
                self._hits[signature] = hit
                hit.count += 1
                if len(hit.hosts) < _MOST_HOSTS and (host := _HOST.search(line, 0, 400)):
                    hit.hosts[host[1]] = None
                return

    def _shown(self) -> set[str]:
        names = self._transports.names()
        facts = {
            "rdma": names & transports.NETWORKS - {"sockets"},
            "gpudirect": self._transports.gpudirect,
            "local": names and not names & transports.NETWORKS,
            "no-sockets": "sockets" not in names,
            "joined": self._joined or names,
        }
        return {name for name, holds in facts.items() if holds}

    def result(self, job_failed: bool = False) -> Explanation:
        """`job_failed` says that the job is known to have failed, whether or not its log shows that."""
        shown = self._shown()
        found: dict[str, list[LogFinding]] = {weight: [] for weight in (FAULT, DOUBT, ECHO, TRACE, SLOWDOWN, ADVICE)}
        causes = set()
        for signature, hit in self._hits.items():
            if shown.isdisjoint(signature.unless.split()) and (signature.weight, signature.causes) not in causes:
                causes.add((signature.weight, signature.causes))
                found[signature.weight].append(_finding(signature, hit))
        findings, doubts = found[FAULT], found[DOUBT]
        if not findings and (found[ECHO] or found[TRACE]):
            vague = [item for item in found[ECHO] if item["cause"] == "unexplained-error"]
            findings = [item for item in found[ECHO] if item not in vague] + doubts or vague
            doubts = []
        hints = doubts + found[ADVICE]
        if findings or job_failed:
            hints += found[SLOWDOWN]
        else:
            findings = found[SLOWDOWN]
        return {"transports": self._transports.as_json(), "findings": findings, "hints": hints}


def _finding(signature: Signature, hit: _Hit) -> LogFinding:
    causes = signature.causes.split()
    steps = [f"({number}) {cause}: {fix_for(cause)}" for number, cause in enumerate(causes, 1)]
    return {
        "scope": "node" if hit.hosts else "cluster",
        "nodes": list(hit.hosts),
        "cause": causes[0],
        "candidates": causes,
        "evidence": hit.line,
        "fix": fix_for(causes[0]) if len(causes) == 1 else " ".join(["The line has several causes.", *steps]),
        "where": hit.where,
        "count": hit.count,
    }


def explain_text(text: str, job_failed: bool = False) -> Explanation:
    explainer = Explainer()
    explainer.read(text[start : start + CHUNK].encode(errors="replace") for start in range(0, len(text), CHUNK))
    return explainer.result(job_failed)
