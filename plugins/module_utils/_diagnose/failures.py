"""The ranks that failed by themselves."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from datetime import datetime

from .._base.cause import HARDWARE, UNKNOWN
from .._base.data import grouped
from .job import Event, Job, Kind, Rank
from .verdict import Verdict

# These say how a rank ended, and not why.
_BARE = ("exited", "crashed", "killed", "unexplained-error")
# One host's clock orders its ranks, but torchrun writes whole seconds. Other hosts' clocks may be minutes or zones off.
_CLEARLY_LATER_SECONDS = 2


class Failures:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._by_stream = {same[0].stream: same for same in grouped(job.ranks, lambda rank: rank.stream)}
        self._by_host = {same[0].host: same for same in grouped(job.ranks, lambda rank: rank.host)}
        # Without torch's prefix, a victim's lines cannot be told from its neighbour's.
        self._streams_of_victims = {
            stream
            for stream, ranks in self._by_stream.items()
            if any(rank.victim and rank.number is None for rank in ranks)
            and not any(rank.error and rank.number is not None for rank in ranks)
        }
        self._accounted_for = {
            place
            for rank in job.ranks
            if rank.number is not None and (rank.error or rank.exit)
            for place in (rank.stream, rank.host)
            if place
        }

    def own(self) -> Verdict | None:
        failed = {rank: event for rank in self._job.ranks if (event := self._failure(rank))}
        if not failed:
            return None
        failed = {rank: event for rank, event in failed.items() if event.cause != "exited"} or failed
        numbered = {place for rank in failed if rank.number is not None for place in (rank.stream, rank.host) if place}
        suspects = [rank for rank in failed if rank.number is not None or numbered.isdisjoint((rank.stream, rank.host))]
        # A broken GPU gives its neighbours errors of no clear origin.
        broken = {rank.host for rank in suspects if failed[rank].origin is HARDWARE}
        suspects = [rank for rank in suspects if failed[rank].origin is not UNKNOWN or rank.host not in broken]
        suspects = _first_on_one_host(suspects, failed)
        if len(suspects) > 20:
            return Verdict(failed[suspects[0]], suspects, len({failed[rank].cause for rank in suspects}) == 1)
        events = [self.explained(rank, failed[rank]) for rank in suspects]
        return Verdict(
            events[0],
            suspects,
            len({event.cause for event in events}) == 1 or len({rank.host for rank in suspects}) == 1,
        )

    def _failure(self, rank: Rank) -> Event | None:
        error, ended = rank.error, rank.exit
        if error and error.kind is not Kind.VAGUE:
            return error if error.kind is Kind.OWN else None
        if error and (rank.warning or not ended or ended.code > 0 or -ended.code == signal.SIGABRT):
            return rank.warning
        if not ended or not ended.code or (rank.stopped and -ended.code == signal.SIGTERM):
            return None
        if ended.code > 0 or -ended.code == signal.SIGABRT:
            if rank.victim or rank.stream in self._streams_of_victims:
                return None
            # A launcher ends because its workers did.
            if rank.number is None and not self._accounted_for.isdisjoint((rank.stream, rank.host)):
                return None
        if ended.code > 0:
            return Event(("exited",), ended.text, ended.where, ended.time)
        causes = {
            -signal.SIGKILL: ("killed", "host-out-of-memory"),
            -signal.SIGTERM: ("killed",),
            -signal.SIGBUS: ("crashed", "shm-too-small"),
        }
        return Event(causes.get(ended.code, ("crashed",)), ended.text, ended.where, ended.time)

    def explained(self, rank: Rank, event: Event) -> Event:
        """A better reason from the lines of the rank's own host, where its own says little."""
        if event.origin is not UNKNOWN and event.cause not in _BARE:
            return event
        near = [rank, *(self._by_host[rank.host] if rank.host else ())]
        if rank.stream:
            near += [other for other in self._by_stream[rank.stream] if not other.host or not rank.host]
        lines = [
            line
            for other in near
            if other is rank or other.number is None
            for line in (other.error, other.warning)
            if line
        ]
        lines = [
            line for line in (*lines, *self._job.endings.values()) if line.kind is Kind.OWN and line.cause not in _BARE
        ]
        # Only the rank's own host can be blamed for its hardware.
        hardware = [line for line in lines if line.origin is HARDWARE and (rank.host or line.cause == "node-failure")]
        if event.cause == "killed":
            lines = [line for line in lines if line.cause in ("host-out-of-memory", "evicted", "preempted")]
        else:
            lines = [
                line
                for line in lines
                if event.cause in _BARE and line.cause not in self._job.endings and line.origin is not HARDWARE
            ]
        better = next(iter(hardware or lines), None)
        return better._replace(text=f"{better.text} Then: {event.text}") if better else event

    def warned(self) -> Verdict | None:
        """Faults that no rank is known to have died of. They explain a job in which every rank looks like a victim."""
        # A system log may hold other machines' faults.
        hosts = {rank.host for rank in self._job.ranks if rank.number is not None}
        ours = (rank for rank in self._job.ranks if not hosts or "" in hosts or not rank.host or rank.host in hosts)
        events = {rank: rank.warning for rank in ours if rank.warning}
        events = {rank: event for rank, event in events.items() if event.origin is HARDWARE} or events
        if not events:
            return None
        first = next(iter(events.values()))
        alike = len({event.cause for event in events.values()}) == 1 or len({rank.host for rank in events}) == 1
        return Verdict(first, list(events), alike)


def _first_on_one_host(suspects: Sequence[Rank], events: dict[Rank, Event]) -> list[Rank]:
    times = {rank: seconds(events[rank].time or (rank.exit.time if rank.exit else "")) for rank in suspects}
    kept = []
    for same in grouped(suspects, lambda rank: rank.host or rank):
        first = min((time for rank in same if (time := times[rank]) is not None), default=0)
        kept += [rank for rank in same if (times[rank] or first) < first + _CLEARLY_LATER_SECONDS]
    return kept


def seconds(time: str) -> float | None:
    """Since the start of the year."""
    try:
        return (datetime.fromisoformat(f"2000-{time}") - datetime(2000, 1, 1)).total_seconds()
    except ValueError:
        return None
