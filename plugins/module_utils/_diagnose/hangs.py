"""Whom the others were waiting for, where no rank failed by itself."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from .._base.data import grouped
from .job import WORLD, Call, Event, Job, Kind, Rank, describe
from .verdict import Verdict, named

# How much longer than its peers a rank must have taken to reach a call, to have been late for it.
_LATE_SECONDS = 10


def _place(group: str, number: int) -> str:
    return f"collective {number}" + ("" if group == WORLD else f" of group {group}")


class Hangs:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._ranks = [rank for rank in job.ranks if rank.number is not None]
        self.victims = [rank for rank in job.ranks if rank.victim]
        # A dump does not say why its rank gave up, so the logs' word comes first.
        kinds = {rank.error.kind for rank in job.ranks if rank.error}
        self.timed_out = Kind.WAITED in kinds or (Kind.LOST_PEER not in kinds and bool(self.victims))
        # For each group, the ranks that wait in it.
        self._waiters: dict[str, list[Rank]] = {}
        for rank in self._ranks:
            for group in rank.waits:
                self._waiters.setdefault(group, []).append(rank)

    def _members(self, group: str) -> list[Rank]:
        if group == WORLD:
            return self._ranks
        if group in self._job.groups:
            return [self._ranks[number] for number in self._job.groups[group]]
        return self._waiters[group]

    def _stuck_at(self, group: str) -> int:
        return min(rank.waits[group] for rank in self._waiters[group])

    def mismatch(self) -> Verdict | None:
        """The first collective in which the members of a group called different things."""
        calls: dict[tuple[str, int], dict[Rank, Call]] = {}
        for rank in self._ranks:
            for group, own in rank.calls.items():
                for number, made in own.items():
                    calls.setdefault((group, number), {})[rank] = made
        reported = [rank.error for rank in self._job.ranks if rank.error and rank.error.kind is Kind.DISAGREED]
        for (group, number), made_by in sorted(calls.items(), key=lambda item: item[0][1]):
            sized = all(made.elements is not None for made in made_by.values())
            sides = sorted(grouped(made_by, lambda rank: made_by[rank][: 2 if sized else 1]), key=len, reverse=True)  # noqa: B023
            if len(sides) > 1 and (reported or self.victims):
                text = "; ".join(f"{named(side)} called {made_by[side[0]]}" for side in reversed(sides[:3]))
                majority = len(sides[0]) > len(sides[1])
                suspects = [rank for side in sides[majority:] for rank in side]
                return Verdict(Event(("collective-mismatch",), f"In {_place(group, number)}, {text}."), suspects)
        return Verdict(reported[0]) if reported else None

    def behind(self) -> Verdict | None:
        """Ranks that are alive and wait for nobody, and have not called what others wait in."""
        late: dict[Rank, str] = {}
        for group in self._waiters:
            number = self._stuck_at(group)
            for rank in self._members(group):
                known = rank.dumped or group in rank.progress
                if known and not rank.waits and not rank.waiting and rank.progress.get(group, 0) < number:
                    late.setdefault(rank, group)
        if not late or not self.timed_out:
            return None
        first, group = next(iter(late.items()))
        text = (
            f"{named(list(late)).capitalize()} never called {_place(group, self._stuck_at(group))}, in which "
            f"{named(self._waiters[group])} waited."
        )
        # A log counts only the world's calls, so such a rank may have been waiting in a smaller group.
        others = [] if first.dumped else [rank for rank in self._silent() if rank.host]
        return Verdict(Event(("rank-stalled",), text), [*late, *others])

    def _silent(self) -> list[Rank]:
        # Where a peer's death ends a job, the launchers stop the rest before those have noticed anything.
        return [rank for rank in self._ranks if rank.silent and (self.timed_out or not rank.stopped)]

    def silent(self) -> Verdict | None:
        suspects = self._silent()
        if not self.victims or not suspects:
            return None
        # A rank with no log at all may only be one whose log we were not given.
        heard = sum(rank.number is not None for rank in self.victims)
        proven = all(rank.host for rank in suspects) or heard > len(suspects)
        stopped = next((rank.stopped for rank in suspects if rank.stopped), None)
        text = (
            f"{named(suspects).capitalize()} left no error and no dump, while {named(self.victims)} "
            f"{'waited' if self.timed_out else 'lost a peer'}."
        )
        text += f" The launcher said: {stopped.text}" if stopped else ""
        return Verdict(Event(("rank-silent", "rank-stalled"), text, stopped.where if stopped else ""), suspects, proven)

    def accused(self) -> Verdict | None:
        """The host that the victims' errors name. One that has lost a peer itself was only the next to go."""
        complaints = [(rank, rank.error) for rank in self.victims if rank.error and rank.error.peer]
        known = {rank.host for rank in self._job.ranks} | set(self._job.nodes)
        ends = [(rank.host, self._job.node(error.peer)) for rank, error in complaints]
        hosts = {peer for __, peer in ends} - {rank.host for rank in self.victims}
        about_links = not self.timed_out and all(error.cause != "peer-failed" for __, error in complaints)
        if not hosts and about_links and len(set(map(frozenset, ends))) > 1:
            # A dead link makes both of its ends complain, but only its own host is in every complaint.
            hosts = set.intersection(*map(set, ends))
        if len(hosts) != 1 or (host := hosts.pop()) not in known - {""}:
            return None
        error = next(error for (__, error), pair in zip(complaints, ends) if host in pair)
        suspects = [rank for rank in self._ranks if rank.host == host] or [Rank(host=host)]
        causes = ("rank-silent",) if error.cause == "peer-failed" else error.causes
        return Verdict(
            error._replace(causes=causes, text=f"The other ranks' errors name {host}: {error.text}"), suspects
        )

    def late(self) -> Verdict | None:
        """A rank that came after the others had given up. Each pause is by that rank's own clock."""
        for group, waiters in self._waiters.items():
            number = self._stuck_at(group)
            pauses = {rank: made.pause for rank in waiters if (made := rank.calls.get(group, {}).get(number))}
            usual = statistics.median_low(pauses.values() or [0])
            suspects = [rank for rank, pause in pauses.items() if pause > 2 * usual + _LATE_SECONDS]
            if suspects and all(rank.dumped for rank in pauses):
                text = (
                    f"{describe(suspects[0]).capitalize()} took {pauses[suspects[0]]:.0f} s to reach "
                    f"{_place(group, number)}, and the others {usual:.0f} s."
                )
                return Verdict(Event(("rank-stalled",), text), suspects)
        return None

    def _whole_groups(self) -> Iterator[str]:
        """The groups in which every member waits for the same collective."""
        for group, waiters in self._waiters.items():
            if len(waiters) == len(self._members(group)) > 1 and len({rank.waits[group] for rank in waiters}) == 1:
                yield group

    def stalled(self) -> Verdict | None:
        """Nobody stands out."""
        if not self.victims:
            return None
        first = next((rank.error for rank in self.victims if rank.error), None)
        if group := min(self._whole_groups(), key=lambda name: len(self._waiters[name]), default=None):
            text = f"Every member of the group had called {_place(group, self._stuck_at(group))}, and it did not end."
            return Verdict(Event(("network-stalled",), text), self._waiters[group], proven=False)
        # The last to join finds the others gone, and so does not time out.
        odd = [rank for rank in self._ranks if not rank.waiting] if self.timed_out else []
        elsewhere = [
            rank
            for group, waiters in self._waiters.items()
            for rank in self._members(group)
            if group not in rank.waits and 2 * len(waiters) > len(self._members(group))
        ]
        if self.timed_out and not (first and "rank-missing" in first.causes and first.kind is Kind.WAITED):
            causes = ("collective-mismatch", "network-stalled") if elsewhere else ("network-stalled", "rank-stalled")
            first = (first or Event(causes, "The ranks wait in different collectives."))._replace(causes=causes)
        return first and Verdict(first, list(dict.fromkeys(elsewhere)) or odd or self._ranks, proven=False)
