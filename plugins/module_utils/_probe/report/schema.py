"""The report, as ddp_probe.json holds it. docs/report.md describes each key. Keys may be added, and never changed."""

from __future__ import annotations

from typing import Literal, TypedDict

from ..._base.findings import FindingEntry
from ..._base.task import Json
from ..contracts import Backend
from ..method import Bandwidths
from ..plan.assessment import State
from ..plan.timeline import Point

SCHEMA_VERSION = 1
WORST_FIRST: tuple[State, ...] = ("faulty", "suspect", "untested", "healthy")
Verdict = Literal["pass", "partial", "fail", "inconclusive"]


class _Stated(TypedDict):
    state: State


class NodeEntry(_Stated, total=False):
    reason: str
    pair_busbw: float | None
    network_tested: bool
    speed_judged: bool
    # Nodes with the same number should be equally fast.
    speed_class: int
    switches: list[str]
    domain: str
    some_gpus_only: bool


class Group(TypedDict):
    name: str
    nodes: list[str]
    ranks: int
    peak_busbw: float | None
    bisection_busbw: float | None
    oversubscription: float | None
    transports: list[str]
    collectives: dict[str, list[Bandwidths]]


class Round(TypedDict):
    purpose: str
    nodes: int
    trials: int
    failed: int
    seconds: float


class Pair(TypedDict):
    nodes: list[str]
    busbw: float | None
    purpose: str


class Failure(TypedDict):
    purpose: str
    nodes: list[str]
    symptom: str
    logs: dict[str, list[str]]


Action = Literal["cordoned", "drained", "released", "still held", "taken over", "over the limit"]


class QuarantineEntry(TypedDict):
    node: str
    action: Action
    cause: str
    why: str


class GpuEntry(TypedDict):
    node: str
    index: int
    model: str
    bus: str
    serial: str
    uuid: str
    # `untested` where nothing was found, but no work ran on it.
    verdict: State
    causes: list[str]
    figures: dict[str, float]
    floors: dict[str, float]
    unread: list[str]


class BurnInEntry(TypedDict):
    seconds: float
    cycles: int
    interrupted: bool
    curves: list[Point]


class Replayed(TypedDict):
    file: str
    # What that report said.
    verdict: Verdict


class _Always(TypedDict):
    schema_version: int
    verdict: Verdict
    summary: str
    cluster: str
    started: str
    seconds: float
    launcher: str
    backend: Backend
    findings: list[FindingEntry]
    problems: list[FindingEntry]
    hints: list[FindingEntry]
    notes: list[str]
    nodes: dict[str, NodeEntry]
    all_busy: bool
    quarantine: list[QuarantineEntry]
    allreduce: list[Bandwidths]
    groups: list[Group]
    rounds: list[Round]
    pairs: list[Pair]
    failures: list[Failure]
    gpus: list[GpuEntry]
    # Each node's facts, with each check's figures under the check's name.
    node_facts: dict[str, dict[str, object]]


class Report(_Always, total=False):
    quarantined: list[str]
    released: list[str]
    burn_in: BurnInEntry
    replayed: Replayed
    # See `stored_record`.
    record: Json
