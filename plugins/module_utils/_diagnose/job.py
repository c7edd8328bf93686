"""What is known of a job and its ranks. The readers fill this in, and the judges read it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from .._base.cause import Origin
from .._base.causes import CAUSES

# The name of the process group that holds every rank.
WORLD = "0"
MOST_RANKS = 200_000


class Kind(Enum):
    OWN = "own"
    # It timed out, or never met the others.
    WAITED = "waited"
    LOST_PEER = "lost a peer"
    # NCCL gives these errors to culprits and victims alike.
    VAGUE = "vague"
    # The rank that notices a difference need not be the one that differs.
    DISAGREED = "disagreed"


def kind_of(causes: tuple[str, ...]) -> Kind:
    if "rank-stalled" in causes or "rank-missing" in causes:
        return Kind.WAITED
    if "peer-failed" in causes or "firewall" in causes:
        return Kind.LOST_PEER
    if causes[0] in ("collective-mismatch", "version-mismatch", "settings-mismatch", "nic-count-mismatch"):
        return Kind.DISAGREED
    return Kind.VAGUE if causes == ("unexplained-error",) else Kind.OWN


class Event(NamedTuple):
    # The likeliest first.
    causes: tuple[str, ...]
    text: str
    where: str = ""
    # By the clock of its own host, as `01-02 09:27:47`.
    time: str = ""
    # The name or the address of the other end.
    peer: str = ""

    @property
    def cause(self) -> str:
        return self.causes[0]

    @property
    def kind(self) -> Kind:
        return kind_of(self.causes)

    @property
    def origin(self) -> Origin:
        return CAUSES[self.cause].origin


class Exit(NamedTuple):
    # Below zero for a signal.
    code: int
    text: str
    where: str = ""
    time: str = ""


class Call(NamedTuple):
    operation: str
    # None where the ranks need not agree on it.
    elements: int | None
    # Seconds since the rank's previous call in that group.
    pause: float = 0

    def __str__(self) -> str:
        return self.operation + ("" if self.elements is None else f" of {self.elements} elements")


def call(operation: str, elements: int | None, pause: float = 0) -> Call:
    """Logs and dumps spell an operation differently."""
    name = operation.lower().rpartition(":")[2].replace("_", "").removesuffix("base")
    if "barrier" in name:
        return Call("allreduce", 1, pause)
    return Call(name, elements if name in ("allreduce", "broadcast", "reduce") else None, pause)


@dataclass(eq=False)
class Stream:
    """The output of one pod, one Slurm task or one host, or else a file in which many may be mixed."""

    name: str
    # Whether a prefix or the scheduler says that a single host wrote it, and which.
    single: bool = False
    host: str = ""
    # Its place among the job's pods or tasks.
    index: int | None = None
    # Whether ranks ran there, even if none has written.
    has_workers: bool = False
    # A machine has a system log whether the job ran there or not.
    is_syslog: bool = False
    # For a task, the name of the file that holds its lines.
    file: str = ""
    # The hosts that its text names, and the workers that its torchrun names.
    hosts: set[str] = field(default_factory=set)
    pids: set[int] = field(default_factory=set)
    last_written: str = ""


@dataclass(eq=False)
class Rank:
    """Without a number, it stands for lines that no rank is known to have written."""

    stream: Stream | None = None
    number: int | None = None
    local: int | None = None
    host: str = ""
    pid: int | None = None
    gpu: int | None = None
    # The first error that ended its work, and the first fault that it may have survived.
    error: Event | None = None
    warning: Event | None = None
    # An exit that it was not made to take.
    exit: Exit | None = None
    # Its launcher ended it.
    stopped: Event | None = None
    # For each process group: the number of its last call, its last calls by number, and the one that it waits in.
    progress: dict[str, int] = field(default_factory=dict)
    calls: dict[str, dict[int, Call]] = field(default_factory=dict)
    waits: dict[str, int] = field(default_factory=dict)
    dumped: bool = False
    last_line: str = ""
    last_written: str = ""

    @property
    def waiting(self) -> bool:
        """Whether it gave up on the others, or was dumped in the middle of a call."""
        return self.error.kind is Kind.WAITED if self.error else self.dumped and bool(self.waits)

    @property
    def victim(self) -> bool:
        return bool(self.waits) or bool(self.error and self.error.kind in (Kind.WAITED, Kind.LOST_PEER))

    @property
    def silent(self) -> bool:
        return not (self.error or self.exit or self.progress or self.waits or self.dumped)

    def absorb(self, other: Rank) -> None:
        """Take over what was known of the same process under another name."""
        for name in ("stream", "local", "pid", "gpu", "warning", "exit", "stopped"):
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))
        if not self.error or (other.error and self.error.kind is Kind.VAGUE):
            self.error = other.error
        self.host, self.dumped = self.host or other.host, self.dumped or other.dumped
        if other.last_line and other.last_written >= self.last_written:
            self.last_line, self.last_written = other.last_line, other.last_written
        self.progress.update(other.progress)
        self.waits.update(other.waits)
        self.calls.update(other.calls)


@dataclass
class Job:
    streams: dict[str, Stream] = field(default_factory=dict)
    # First as the readers met them, and after `layout.assemble` each rank once.
    ranks: list[Rank] = field(default_factory=list)
    # The number of ranks, where NCCL or a dump says it, and each process group's members.
    size: int = 0
    groups: dict[str, list[int]] = field(default_factory=dict)
    # From pods' names, host names and addresses to nodes.
    aliases: dict[str, str] = field(default_factory=dict)
    # What befell the job as a whole.
    endings: dict[str, Event] = field(default_factory=dict)
    under_torchrun: bool = False
    used_nccl: bool = False
    # The rest is the scheduler's word. Slurm gives ranks to its nodes in their order.
    scheduler: str = ""
    state: str = ""
    partition: str = ""
    # One of its pods, as ddp_probe_like takes it.
    like: str = ""
    nodes: list[str] = field(default_factory=list)
    running: bool = False
    succeeded: bool = False

    def stream(self, name: str) -> Stream:
        if name not in self.streams:
            self.streams[name] = Stream(name)
        return self.streams[name]

    def add(self, rank: Rank) -> Rank:
        self.ranks.append(rank)
        return rank

    def node(self, name: str) -> str:
        return self.aliases.get(name) or self.aliases.get(name.partition(".")[0]) or name


def describe(rank: Rank) -> str:
    if rank.number is None:
        return rank.host or "a rank"
    return f"rank {rank.number} on {rank.host}" if rank.host else f"rank {rank.number}"
