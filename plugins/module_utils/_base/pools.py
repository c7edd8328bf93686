"""Node pools: named label selectors that must not share a node."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

from .data import contains
from .options import typed
from .task import Error, Json, Params
from .text import listing, require_name

POOL_SPEC = {"name": {"type": "str", "required": True}, "selector": {"type": "dict", "default": {}}}
_LABEL_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9.-]{{1,253}}/)?{_LABEL_NAME}", re.ASCII)
_LABEL_VALUE = re.compile(f"({_LABEL_NAME})?", re.ASCII)
_LONGEST_NAME = 40  # Operators append to it, and the result must be a label value.


@dataclass(frozen=True)
class Pool:
    name: str
    selector: dict[str, str]

    def selects(self, labels: Mapping[str, str]) -> bool:
        return contains(labels, self.selector)


P = TypeVar("P", bound=Pool)


def label_value(value: object) -> str:
    """YAML reads `true` and `8` as other types, but a label's value is text."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def label_selector(what: str, given: Json | None) -> dict[str, str]:
    selector = {str(key): label_value(value) for key, value in (given or {}).items()}
    for key, value in selector.items():
        if not _LABEL_KEY.fullmatch(key) or not _LABEL_VALUE.fullmatch(value):
            raise Error(f"{what} has {key}: {value}, which is not a valid label.")
    return selector


def parse_pools(kind: type[P], variable: str, given: Sequence[Params] | None) -> list[P]:
    pools = [
        typed(kind, item, selector=label_selector(f"Pool {item['name']}", item["selector"])) for item in given or ()
    ]
    for pool in pools:
        require_name(f"The name of a pool in {variable}", pool.name, _LONGEST_NAME)
    for one, other in combinations(pools, 2):
        if one.name == other.name:
            raise Error(f"{variable} has two pools named {one.name}.")
        if one.selects(other.selector) or other.selects(one.selector):
            raise Error(
                f"Pools {one.name} and {other.name} in {variable} overlap: one's selector includes the other's nodes. "
                "Give each a label that the other's nodes lack."
            )
    return pools


def refuse_shared_nodes(pools: Sequence[Pool], others: Sequence[Pool], nodes: Mapping[str, Mapping[str, str]]) -> None:
    """Refuse a node that is in two of `pools`, or in one of them and one of `others`."""
    members = {
        pool.name: {name for name, labels in nodes.items() if pool.selects(labels)} for pool in (*pools, *others)
    }
    for one, other in [*combinations(pools, 2), *((one, other) for one in pools for other in others)]:
        if shared := members[one.name] & members[other.name]:
            raise Error(
                f"Pools {one.name} and {other.name} overlap on {listing(sorted(shared))}, "
                f"and a node can be in only one. "
                "Narrow a selector."
            )
