"""What torch's watchdog and NCCL's start say about a rank."""

from __future__ import annotations

import re

from .._logs.lines import Line
from .job import MOST_RANKS, WORLD, Job, Rank, call

ANCHORS = ("WorkNCCL(", "last completed", "CollectiveFingerPrint", " nranks ", "Bootstrap")
_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d{1,18}), OpType=(\w+)(?:, NumelIn=(\d{1,18}))?")
# Before torch 2.5 a group has only a number of the rank's own, which means the same on all ranks for the first alone.
_GROUP = re.compile(r"\[PG (?:ID )?(\d+)(?: PG GUID (\w+))?")
_ENQUEUED = re.compile(r"[Ll]ast enqueued (?:NCCL )?work: (-?\d{1,18}), last completed (?:NCCL )?work: (-?\d{1,18})")
_IN_GROUP = re.compile(r"[\[ ]Rank (\d{1,7})\]")
_FINGERPRINT = re.compile(
    r"Rank (\d{1,5}) is running collective: CollectiveFingerPrint\(SequenceNumber=(\d{1,18}),? ?OpType=(\w+)"
    r"(?:, TensorShape=\[(\d{1,18})\])?"
)
_INIT = re.compile(r"comm \S+ rank (\d{1,7}) nranks (\d{1,7}) cudaDev ")
_ADDRESS = re.compile(r"Bootstrap ?: Using (?:\[0\])?[\w.-]+:([\d.]+)<")
# Where a watchdog's call is kept until its next line names the group.
_UNNAMED = "?"


def rank_in_text(line: Line) -> int | None:
    """For lines without torch's prefix. It counts within the group, which is usually the world."""
    found = "ProcessGroupNCCL" in line.body and _IN_GROUP.search(line.body)
    return int(found[1]) if found else None


class Collectives:
    def __init__(self, job: Job) -> None:
        self._job = job
        # For each process, the size of its largest communicator and its rank in that.
        self._claims: dict[Rank, tuple[int, int]] = {}

    def read(self, line: Line, rank: Rank) -> None:
        body = line.body
        if init := _INIT.search(body):
            if self._claims.get(rank, (0, 0))[0] < int(init[2]) <= MOST_RANKS:
                self._claims[rank] = int(init[2]), int(init[1])
        elif address := _ADDRESS.search(body):
            self._job.aliases.setdefault(address[1], self._job.node(line.host))
        elif "FingerPrint" in body:
            self._fingerprints(body, rank)
        elif rank.number is not None:
            self._watchdog(line, rank)

    def _watchdog(self, line: Line, rank: Rank) -> None:
        if (work := _WORK.search(line.body)) and not rank.calls:
            group = WORLD if rank_in_text(line) == rank.number else _UNNAMED
            if not work[2].endswith(("SEND", "RECV", "COALESCED")):
                rank.calls[group] = {int(work[1]): call(work[2], int(work[3]) if work[3] else None)}
                rank.waits[group] = int(work[1])
        elif (counts := _ENQUEUED.search(line.body)) and (named := _GROUP.search(line.body)):
            group = named[2] or (WORLD if named[1] == WORLD else f"{named[1]} of rank {rank.number}")
            if "dump" not in line.body[:200].partition("ast enqueued")[0] and not rank.progress and rank.calls:
                rank.calls, rank.waits = {group: rank.calls.popitem()[1]}, {group: rank.waits.popitem()[1]}
            enqueued, completed = int(counts[1]), int(counts[2])
            rank.progress.setdefault(group, enqueued)
            if enqueued > max(completed, 0):
                rank.waits.setdefault(group, max(completed, 0) + 1)

    def _fingerprints(self, body: str, speaker: Rank) -> None:
        calls = _FINGERPRINT.findall(body)
        # In a smaller group, these numbers are not the job's.
        if calls and speaker.number in (None, int(calls[0][0])):
            for number, sequence, operation, elements in calls:
                made = call(operation, int(elements) if elements else None)
                self._job.add(Rank(number=int(number), calls={WORLD: {int(sequence): made}}))

    def finish(self) -> None:
        """Number the processes, if the largest communicator is the world. Smaller ones repeat their numbers."""
        for rank in self._job.ranks:
            rank.calls.pop(_UNNAMED, None)
        size = max((size for size, __ in self._claims.values()), default=0)
        claims = {rank: number for rank, (own, number) in self._claims.items() if own == size}
        places = {(number, rank.host, rank.gpu) for rank, number in claims.items()}
        highest = max((rank.number or 0 for rank in self._job.ranks), default=0)
        if len(places) == len(set(claims.values())) and highest < size:
            self._job.size = max(self._job.size, size)
            for rank, number in claims.items():
                rank.number = number if rank.number is None else rank.number
