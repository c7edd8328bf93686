"""Where each node stands, whose turn it is, and who partners it. Nothing here reads or writes the cluster."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._base.data import grouped
from .._install.rollouts import Record
from .._inventory.nodes import Node
from .._probe.health.labels import is_marked
from .._probe.topology import switches_of
from .entries import Entry, Values
from .jobs import Pod, in_the_way
from .levers.base import Lever

_PARTNERS = 2


@dataclass
class Member:
    node: Node
    # From the present rollout, or from the last if none is unfinished.
    entry: Entry | None
    levers: list[Lever]
    goal: Values
    previous: Values
    # Whether it runs its goal, and whether any lever has a word on it at all.
    arrived: bool
    concerned: bool
    # Whether the variables are those from before an unfinished rollout.
    goes_back: bool
    pods: list[Pod]

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def step(self) -> str | None:
        return self.entry.step if self.entry else None

    @property
    def in_flight(self) -> bool:
        return bool(self.entry and self.entry.in_flight)

    @property
    def is_proven(self) -> bool:
        return bool(self.entry and self.step == "done" and self.arrived and self.goal == self.entry.goal)

    @property
    def needs_a_turn(self) -> bool:
        return bool(self.goal) and not self.is_proven and not self.in_flight

    @property
    def jobs(self) -> list[Pod]:
        return self.jobs_among(self.pods)

    def jobs_among(self, pods: Sequence[Pod]) -> list[Pod]:
        return in_the_way(pods, [lever.taint for lever in self.levers if lever.taint])

    @property
    def hardware(self) -> object:
        cards = frozenset((vendor.name, *sorted(set(self.node.cards(vendor)))) for vendor in self.node.vendors)
        return self.node.labels.get("node.kubernetes.io/instance-type"), cards

    @property
    def kind(self) -> object:
        """A driver is built for each system and kernel."""
        return self.hardware, self.node.os_image, self.node.kernel, frozenset(self.goal.items())


def member(node: Node, entry: Entry | None, levers: Sequence[Lever], record: Record, pods: list[Pod]) -> Member:
    chosen, goal, previous, arrived, concerned, goes_back = [], {}, {}, True, False, True
    for lever in levers:
        title, running, resting = lever.title, lever.running(node), lever.resting(node)
        earlier = _to_undo(entry, title, running, record)
        wanted = lever.wanted(node) or earlier
        if not (wanted and (running or earlier)):
            continue
        concerned = True
        # A node that joined while a wave was changing has the new value, but has not been proven with it.
        if running != wanted or earlier or lever.is_pinned(node) or (record.open and resting not in (None, wanted)):
            chosen.append(lever)
            goal[title] = wanted
            previous[title] = earlier or (resting if resting != wanted else None) or running or wanted
            arrived, goes_back = arrived and running == wanted, goes_back and earlier == wanted
    return Member(node, entry, chosen, goal, previous, arrived, concerned, bool(goal) and goes_back, pods)


def _to_undo(entry: Entry | None, title: str, running: str | None, record: Record) -> str | None:
    """What the node ran before a rollout that is not finished changed it."""
    if not entry or title not in entry.previous:
        return None
    moved = entry.step == "done" and not record.finished and running in (None, entry.goal.get(title))
    return entry.previous[title] if moved or entry.in_flight or entry.broken else None


def _turn(item: Member) -> tuple[bool, ...]:
    """Idle nodes go first. One in doubt, or without GPUs, makes a poor canary."""
    return bool(item.jobs), not item.node.vendors, is_marked(item.node), item.node.cordoned


def next_nodes(members: Sequence[Member], waiting: Sequence[Member], wave: int) -> list[Member]:
    """Those to cordon now. Until each kind has passed on one node, they are only those canaries."""
    out = [item for item in members if item.in_flight]
    proven = {item.kind for item in members if item.is_proven}
    queue = sorted(waiting, key=_turn)
    unproven = {item.kind for item in (*queue, *out) if not item.goes_back} - proven
    if unproven:
        open_kinds = unproven - {item.kind for item in out}
        queue = [same[0] for same in grouped(queue, lambda item: item.kind) if same[0].kind in open_kinds]
    return queue[: max(wave - len(out), 0)]


def to_probe(members: Sequence[Member]) -> list[Member]:
    """The idle nodes that are out.

    Of a kind that is not proven yet one is the canary, and any other only its partner.
    """
    proven, out = {item.kind for item in members if item.is_proven}, [item for item in members if item.in_flight]
    out.sort(key=lambda item: (item.step == "draining", bool(item.jobs), bool(item.entry and item.entry.cordoned_by)))
    canaries = {same[0].name for same in grouped(out, lambda item: item.kind)}
    return [
        item
        for item in out
        if not item.jobs and (item.step != "draining" or item.kind in proven or item.name in canaries)
    ]


def waves(members: Sequence[Member], waiting: Sequence[Member], wave: int) -> Iterator[tuple[str, list[Member]]]:
    """The order in which the nodes would go, if no job began or ended."""
    if out := [item for item in members if item.in_flight]:
        yield "Under way", out
    started = {item.kind for item in members if item.is_proven or item.in_flight}
    queue = sorted(waiting, key=_turn)
    kinds = grouped(queue, lambda item: item.kind)
    canaries = [same[0] for same in kinds if same[0].kind not in started and not same[0].goes_back]
    first = {item.name for item in canaries}
    rest = [item for item in queue if item.name not in first]
    for start in range(0, len(canaries), wave):
        yield "Canary", canaries[start : start + wave]
    for number, start in enumerate(range(0, len(rest), wave), 1):
        yield f"Wave {number}", rest[start : start + wave]


def _is_sound(item: Member, distrusted: Collection[str]) -> bool:
    node = item.node
    usable = node.ready and any(map(node.gpus, node.vendors))
    repels = any(taint["effect"] == "NoExecute" for taint in node.taints)
    return usable and not (repels or is_marked(node) or item.step == "skipped" or node.name in distrusted)


def could_partner(item: Member, distrusted: Collection[str]) -> bool:
    """Once it is idle."""
    return (item.in_flight or not item.node.cordoned) and _is_sound(item, distrusted)


def spare_partner(members: Sequence[Member], waiting: Sequence[Member], distrusted: Collection[str]) -> list[Member]:
    """On a full cluster no node stays idle by itself, so a canary's partner has to be cordoned too."""
    for item in (item for item in members if item.in_flight and item.node.vendors and not item.jobs):
        alike = [other for other in members if other is not item and other.hardware == item.hardware]
        if not any(could_partner(other, distrusted) and (other.in_flight or not other.jobs) for other in alike):
            spare = (other for other in waiting if other.hardware == item.hardware and _is_sound(other, distrusted))
            return sorted(spare, key=_turn)[:1]
    return []


def with_partners(
    batch: Sequence[Member],
    members: Sequence[Member],
    distrusted: Collection[str],
    tried: Mapping[str, Collection[str]],
) -> tuple[list[Member], dict[str, list[str]]]:
    """Those of the batch that can be probed now, and each one's partners. It has none if none can ever be had."""
    ready, partners = [], {}
    for alike in grouped(batch, lambda item: item.hardware):
        first, own = alike[0], {item.name for item in alike}
        possible = [
            item
            for item in members
            if item.name not in own and could_partner(item, distrusted) and item.hardware == first.hardware
        ]
        idle = [
            item
            for item in possible
            if not any(pod.is_job for pod in item.pods) and (item.step == "draining" or not item.in_flight)
        ]
        # On a full cluster the only idle nodes are those that we hold, so one of them waits and partners the others.
        if not idle and len(alike) > 1 and first.step == "draining":
            idle = [alike.pop()]
        if idle or not possible or len(alike) > 1:
            ready += alike
            chosen = [item.name for item in sorted(idle, key=lambda item: _fit(item, first, tried))[:_PARTNERS]]
            partners.update({item.name: chosen for item in alike})
    return ready, partners


def _fit(partner: Member, item: Member, tried: Mapping[str, Collection[str]]) -> tuple[bool, ...]:
    """The same partners as before the change make the fairest comparison, and other ones the best second opinion."""
    return (
        partner.name in tried.get(item.name, ()),
        not (item.entry and partner.name in item.entry.partners),
        switches_of(partner.node.labels, []) != switches_of(item.node.labels, []),
        not (partner.is_proven or (partner.node.proven or ("",))[0] == "True"),
    )
