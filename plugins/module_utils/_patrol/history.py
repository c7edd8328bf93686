"""What the patrol remembers of each node, and the text in which that is stored. docs/patrol.md has the format."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields

from .._base.task import Error
from .._probe.health.faults import StoredFault
from .._probe.plan.assessment import State

FORMAT_VERSION = 1
# With 8,192 nodes, each is about half of the 1 MiB that a ConfigMap holds.
SHARDS = 64
DAY = 86400
KEPT_DAYS = 90
# The best figures that make a norm, and the latest that make a trend.
KEPT_FIGURES = 5
Figures = dict[str, list[float]]


@dataclass
class Record:
    """Times are seconds since 1970, and 0 is never."""

    # When the patrol first met the node.
    since: int
    proven: int = 0
    # When it last had its turn, and how many turns in a row ended with no result.
    tried: int = 0
    misses: int = 0
    state: State = "untested"
    # The fault, in the format of the quarantine annotation.
    mark: str = ""
    # As they were at its last turn.
    build: str = ""
    hardware: str = ""
    # The rest is of this hardware and this backend.
    cpu: str = ""
    models: dict[str, int] = field(default_factory=dict)
    backend: str = ""
    # Its best speeds on nights that it passed.
    best: list[float] = field(default_factory=list)
    # For each day, the number of the day, the first letter of the state, and the speed.
    nights: list[tuple[int, str, float | None]] = field(default_factory=list)
    # For each card, the best and the latest of each figure.
    cards_best: dict[str, Figures] = field(default_factory=dict)
    cards_latest: dict[str, Figures] = field(default_factory=dict)
    # The status that its condition was last given.
    signal: str = ""

    @property
    def failed(self) -> bool:
        return self.state in ("faulty", "suspect")

    @property
    def fault(self) -> StoredFault | None:
        return StoredFault.from_text(self.mark)

    def overdue(self, now: int, max_age: int) -> bool:
        return now - (self.proven or self.since) > max_age


History = dict[str, Record]
_KEYS = frozenset(item.name for item in fields(Record))


def norm(best: list[float]) -> float:
    """The middle one, so that one lucky night does not set it."""
    return sorted(best)[(len(best) - 1) // 2] if best else 0


def shard_of(node: str) -> int:
    return zlib.crc32(node.encode()) % SHARDS


def parse(shards: Iterable[tuple[str, str]]) -> History:
    """Each shard is given as where it is, and its text."""
    history = {}
    for where, text in shards:
        try:
            stored = json.loads(text)
            if stored["version"] > FORMAT_VERSION:
                raise Error(f"{where} has format version {stored['version']}. Upgrade the collection to read it.")
            for node, values in stored["nodes"].items():
                history[node] = Record(**{key: value for key, value in values.items() if key in _KEYS})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Error(f"{where} is damaged ({error!r}). Remove it, and its nodes start a new history.") from None
    return history


def shard_texts(history: Mapping[str, Record]) -> dict[int, str]:
    shards: dict[int, dict[str, object]] = {}
    for node in sorted(history):
        shards.setdefault(shard_of(node), {})[node] = {
            key: value for key, value in vars(history[node]).items() if value or key == "since"
        }
    return {
        number: json.dumps({"version": FORMAT_VERSION, "nodes": nodes}, separators=(",", ":"))
        for number, nodes in shards.items()
    }
