"""Which causes the lines of a log point to, each line taken by itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypedDict

from .._base.findings import FindingEntry
from .._base.masking import masked
from .._base.text import printable
from . import advice, transports
from .line_filter import CHUNK, Anchors, LineFilter
from .lines import Line
from .signatures import ADVICE, DOUBT, ECHO, FAULT, SIGNATURES, SLOWDOWN, TRACE, Signature

_MOST_HOSTS = 50
_JOINED = frozenset({"Init COMPLETE", "Connected all", "Using network"})
_RECOGNISED = frozenset({"NCCL", "RCCL", "nccl", "gloo", "Gloo", "torch", "ProcessGroupNCCL", "[rank", "[c10d]"})
ANCHORS = (*(anchor for row in SIGNATURES for anchor in row.anchors.split("|")), *advice.ANCHORS)
ONCE = (*transports.ANCHORS, *_JOINED, *_RECOGNISED, *advice.ONCE)


class Printer(NamedTuple):
    """Who printed a line: its log, and what the line says of that."""

    source: str
    writer: str
    task: int | None
    host: str
    rank: int | None


@lru_cache(maxsize=1000)
def _signatures_with(anchors: Anchors) -> list[tuple[Signature, list[str], re.Pattern[str]]]:
    rows = ((row, [anchor for anchor in row.anchors.split("|") if anchor in anchors]) for row in SIGNATURES)
    return [(row, present, re.compile(row.pattern)) for row, present in rows if present]


def quoted(line: Line) -> str:
    return masked(printable(line.text))[:600]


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
    printers: dict[Printer, None] = field(default_factory=dict)


def _named_host(printer: Printer) -> str:
    return printer.writer or printer.host


class Explainer:
    """Several logs of one job go into one explainer, since one rank's line can explain another's."""

    def __init__(self) -> None:
        # Whether any line is from torch or its libraries, and whether one shows that the job used NCCL.
        self.recognised = self.used_nccl = False
        self._transports = transports.Transports()
        self._hits: dict[Signature, _Hit] = {}
        self._joined = False
        self.advice = advice.Advice()

    def read(self, line: Line, anchors: Anchors, source: str, number: int) -> Signature | None:
        """Take a line that a line filter with `ANCHORS` and `ONCE` has picked."""
        self.recognised = self.recognised or not anchors.isdisjoint(_RECOGNISED)
        self.used_nccl = self.used_nccl or not anchors.isdisjoint(("ProcessGroupNCCL", "NCCL INFO"))
        self._joined = self._joined or not anchors.isdisjoint(_JOINED)
        self.advice.read(line.body, anchors)
        if not anchors.isdisjoint(transports.ANCHORS):
            self._transports.read(line.body)
        for signature, present, pattern in _signatures_with(anchors):
            if any(anchor in line.body for anchor in present) and pattern.search(line.body):
                if signature not in self._hits:
                    self._hits[signature] = _Hit(quoted(line), f"{source}:{number}".lstrip(":"))
                hit = self._hits[signature]
                hit.count += 1
                if not signature.whole_job and len(hit.printers) < 20 * _MOST_HOSTS:
                    hit.printers[Printer(source, line.writer, line.task, line.host, line.rank)] = None
                return signature
        return None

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

    def result(self, job_failed: bool = False, host_of: Callable[[Printer], str] = _named_host) -> Explanation:
        """`job_failed` says that the job is known to have failed, whether or not its log shows that."""
        shown = self._shown()
        found: dict[str, list[LogFinding]] = {weight: [] for weight in (FAULT, DOUBT, ECHO, TRACE, SLOWDOWN, ADVICE)}
        causes = set()
        for signature, hit in self._hits.items():
            if shown.isdisjoint(signature.unless.split()) and (signature.weight, signature.causes) not in causes:
                causes.add((signature.weight, signature.causes))
                found[signature.weight].append(self._finding(signature, hit, map(host_of, hit.printers)))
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

    def _finding(self, signature: Signature, hit: _Hit, hosts: Iterable[str]) -> LogFinding:
        causes, nodes = signature.causes.split(), list(dict.fromkeys(filter(None, hosts)))[:_MOST_HOSTS]
        return {
            "scope": "node" if nodes else "cluster",
            "nodes": nodes,
            "cause": causes[0],
            "candidates": causes,
            "evidence": hit.line,
            "fix": self.advice.fix(causes),
            "where": hit.where,
            "count": hit.count,
        }


def in_chunks(text: str) -> Iterable[str]:
    return (text[start : start + CHUNK] for start in range(0, len(text), CHUNK))


def explain_text(text: str, job_failed: bool = False) -> Explanation:
    explainer = Explainer()
    for number, line, anchors in LineFilter(ANCHORS, ONCE).pick(in_chunks(text)):
        explainer.read(line, anchors, "", number)
    return explainer.result(job_failed)
