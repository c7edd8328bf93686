"""Idle nodes to probe beside named ones, so that a fault can be told from its partner's."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.data import grouped
from .base import NodeSelection


def keep_named_and_partners(selection: NodeSelection, named: Collection[str], count: int) -> None:
    """The launcher has enrolled every node. Keep the named ones, and `count` others of each kind that is among them."""
    wanted = {name.lower() for name in named}
    kept = {name for name in selection.targets if name.lower() in wanted}
    for alike in grouped(selection.available(), lambda target: target.kind):
        own = [target for target in alike if target.name in kept]
        if own:
            spare = [target.name for target in alike if target.name not in kept and not target.marked]
            kept.update(spare[:count])
    selection.keep(kept)
