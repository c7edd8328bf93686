"""Whose turn it is."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from .._base.data import grouped
from .._probe.plan.record import Target
from .history import Record

_NEW = Record(since=0)


def default_count(fleet: int) -> int:
    """Enough for a week's round, though some nights are missed."""
    return max(16, -(-fleet // 4))


def _urgency(target: Target, record: Record) -> tuple[bool, int]:
    """The lowest goes first. A node on which the probe keeps getting nowhere must not hold the others up."""
    stuck = record.misses > 1
    changed = bool(record.proven) and (record.build, record.hardware) != (target.build, target.hardware)
    return stuck or not changed, record.tried if stuck else record.proven


def choose(
    idle: Sequence[Target], fleet: Collection[Target], history: Mapping[str, Record], count: int
) -> tuple[list[str], list[str]]:
    """Return the nodes to probe, and those whose turn it is but that have no idle partner.

    Nodes that failed or are held come on top of `count`. Only healthy partners can tell which of them is at fault.
    """
    records = {target.name: history.get(target.name, _NEW) for target in idle}
    again = [target for target in idle if target.marked or records[target.name].failed]
    again = sorted(again, key=lambda target: records[target.name].tried)[:count]
    rest = [target for target in idle if not (target.marked or records[target.name].failed)]
    turn = _Turn(sorted(rest, key=lambda target: _urgency(target, records[target.name])), fleet, count)
    for same in grouped(again, lambda target: target.kind):
        turn.take_partners(same[0], 2)
    turn.fill(again)
    return [*(target.name for target in again), *turn.chosen], turn.alone


class _Turn:
    def __init__(self, queue: list[Target], fleet: Collection[Target], count: int) -> None:
        self._queue, self._count = queue, count
        self._by_kind = {same[0].kind: same for same in grouped(queue, lambda target: target.kind)}
        self._by_group = {same[0].group: same for same in grouped(queue, lambda target: target.group)}
        self._unique = {same[0].name for same in grouped(fleet, lambda target: target.group) if len(same) == 1}
        self.chosen: dict[str, Target] = {}
        self.alone: list[str] = []

    def _partners(self, target: Target, most: int) -> list[Target]:
        """Of its own kind, so that their speeds compare. Failing that, any node that it can reach."""
        for pool in (self._by_kind.get(target.kind, []), self._by_group.get(target.group, [])):
            if found := [other for other in pool[: most + 1] if other is not target][:most]:
                return found
        return []

    def take_partners(self, target: Target, most: int) -> None:
        for other in self._partners(target, most):
            if len(self.chosen) < self._count:
                self.chosen[other.name] = other

    def fill(self, again: Sequence[Target]) -> None:
        for target in self._queue:
            if len(self.chosen) >= self._count:
                return
            wanted = [item for item in (target, *self._partners(target, 1)) if item.name not in self.chosen]
            has_partner = len(self._by_group[target.group]) > 1 or any(other.group == target.group for other in again)
            if not has_partner and target.name not in self._unique:
                self.alone.append(target.name)
            elif len(self.chosen) + len(wanted) <= self._count:
                self.chosen.update({item.name: item for item in wanted})
