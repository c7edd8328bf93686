"""The diagnosis, as diagnosis.json holds it. docs/diagnose.md describes each key. Keys may be added, never changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

from .._base.text import natural
from .._logs.advice import Advice
from .._logs.explain import Explanation, LogFinding
from .job import WORLD, Event, Job, Kind, Rank, kind_of
from .verdict import Verdict, named

SCHEMA_VERSION = 1
_MOST_CANDIDATES = 100
Role = Literal["culprit", "candidate", "victim", "other"]


class Culprit(TypedDict):
    rank: int | None
    node: str | None
    gpu: int | None
    cause: str
    origin: str
    evidence: str
    where: str
    fix: str


class Candidate(TypedDict):
    rank: int | None
    node: str | None


class Moment(TypedDict):
    time: str
    text: str


class RankEntry(Candidate):
    gpu: int | None
    role: Role
    last_collective: int | None
    events: list[Moment]
    silent_since: str | None
    last_line: str


class JobEntry(TypedDict):
    scheduler: str | None
    state: str | None
    partition: str | None
    like: str | None
    running: bool
    used_nccl: bool
    nodes: list[str]
    # How many ranks it had, and for how many of them no node is known.
    size: int
    unplaced: int


class Diagnosis(Explanation):
    schema_version: int
    culprit: Culprit | None
    candidates: list[Candidate]
    victims: str
    job: JobEntry
    ranks: list[RankEntry]


def build(job: Job, verdict: Verdict | None, lines: Explanation, advice: Advice) -> Diagnosis:
    suspects = list(verdict.suspects) if verdict else []
    blamed = set(suspects) if verdict and verdict.proven else set()
    victims = [rank for rank in job.ranks if rank.victim and rank not in blamed and rank.number is not None]
    candidates = [] if verdict and verdict.rank else suspects
    roles: dict[Rank, Role] = {
        **dict.fromkeys(victims, "victim"),
        **dict.fromkeys(blamed, "candidate" if candidates else "culprit"),
    }
    hosts = {rank.host for rank in job.ranks if rank.host}
    # In a running job, output that no rank is known to have written has fallen silent too.
    numbered = {rank.stream for rank in job.ranks if rank.number is not None}
    nameless = {
        rank.stream: rank for rank in job.ranks if job.running and rank.last_line and rank.stream not in numbered
    }
    listed = [
        rank for rank in job.ranks if rank.number is not None or rank in blamed or nameless.get(rank.stream) is rank
    ]
    last_written = max((stream.last_written for stream in job.streams.values()), default="") if job.running else None
    return {
        "schema_version": SCHEMA_VERSION,
        "culprit": _culprit(verdict, advice) if verdict and verdict.proven else None,
        "candidates": [
            Candidate(rank=number, node=host or None)
            for number, host in dict.fromkeys((rank.number, rank.host) for rank in candidates)
            if number is not None or host
        ][:_MOST_CANDIDATES],
        "victims": _victims(victims),
        "findings": _findings(lines["findings"], verdict, advice),
        "hints": lines["hints"],
        "transports": lines["transports"],
        "job": {
            "scheduler": job.scheduler or None,
            "state": job.state or None,
            "partition": job.partition or None,
            "like": job.like or None,
            "running": job.running,
            "used_nccl": job.used_nccl,
            "nodes": job.nodes or sorted(hosts, key=natural),
            "size": sum(rank.number is not None for rank in job.ranks),
            "unplaced": sum(rank.number is not None and not rank.host for rank in job.ranks),
        },
        "ranks": [_entry(rank, roles.get(rank, "other"), last_written) for rank in listed],
    }


def _gpu(rank: Rank) -> int | None:
    return rank.local if rank.gpu is None else rank.gpu


def _fix(event: Event, advice: Advice) -> str:
    """A line may have several causes. For a verdict drawn from the whole job, the first is the one."""
    return advice.fix([event.cause] if event.cause in ("rank-silent", "killed", "crashed") else list(event.causes))


def _culprit(verdict: Verdict, advice: Advice) -> Culprit:
    rank, event = verdict.rank, verdict.event
    return {
        "rank": rank.number if rank else None,
        "node": verdict.node,
        "gpu": _gpu(rank) if rank else None,
        "cause": event.cause,
        "origin": event.origin.value,
        "evidence": event.text,
        "where": event.where,
        "fix": _fix(event, advice),
    }


def _victims(victims: Sequence[Rank]) -> str:
    if not victims:
        return ""
    first = next((rank.error.text[:200] for rank in victims if rank.error), "")
    return f"{named(victims).capitalize()} only waited, or lost a peer. {first}".strip()


def _findings(lines: list[LogFinding], verdict: Verdict | None, advice: Advice) -> list[LogFinding]:
    """The verdict's finding comes first. Where it is proven, the victims' lines are no findings."""
    if not verdict or (lines and not verdict.proven):
        return lines
    event, nodes = verdict.event, [verdict.node] if verdict.node else []
    faults = [item for item in lines if kind_of(tuple(item["candidates"])) is Kind.OWN]
    own = next((item for item in faults if item["cause"] == event.cause), None)
    # torchrun kills victims too.
    rest = [item for item in faults if item is not own and "killed" not in item["candidates"]]
    first: LogFinding = own or {
        "scope": "cluster",
        "nodes": [],
        "cause": event.cause,
        "candidates": list(event.causes),
        "evidence": event.text,
        "fix": _fix(event, advice),
        "where": event.where,
        "count": 1,
    }
    if nodes:
        first = {**first, "scope": "node", "nodes": nodes}
    return [first, *rest]


def _entry(rank: Rank, role: Role, last_written: str | None) -> RankEntry:
    """`last_written` is when anything of a running job last wrote."""
    running = last_written is not None
    events = {item.text: item.time for item in (rank.warning, rank.error, rank.exit or rank.stopped) if item}
    written = rank.last_written or (rank.stream.last_written if rank.stream else "") or last_written
    return {
        "rank": rank.number,
        "node": rank.host or None,
        "gpu": _gpu(rank),
        "role": role,
        "last_collective": rank.progress.get(WORLD, rank.waits.get(WORLD)),
        "events": [{"time": time, "text": text[:300]} for text, time in events.items()],
        "silent_since": (written or None) if running and not rank.exit else None,
        "last_line": rank.last_line[:300] if running else "",
    }
