"""Which versions a cluster gets. A first install takes our pins; after that only a variable moves one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from .._base.task import Json
from .._base.text import release_number
from .._inventory.cards import AMD_BY_ID
from .._kube.converge import annotations_of
from .addons import AMD_OPERATOR

PINS = "gpuready.cluster/pins"
# The chart's own default for the plugin and the labeller is `latest`.
_DEVICE_PLUGIN = {"v1.3.0": "1.31.0.6", "v1.4.0": "1.31.0.10"}


# OpenShift's catalog has no 1.3.0.
_FIRST_CERTIFIED = "v1.3.1"


class Pins(NamedTuple):
    operator: str
    exporter: str
    device_plugin: str


def _last_releases(cards: Iterable[str]) -> list[str | None]:
    return [AMD_BY_ID[card].last_release if card in AMD_BY_ID else None for card in set(cards)]


def first_operator(cards: Iterable[str], openshift: bool = False) -> str:
    """The current chart, unless every card needs an older one."""
    limits = _last_releases(cards)
    package = AMD_OPERATOR.package
    if limits and all(limits):
        oldest = min(filter(None, limits), key=release_number)
        return max(oldest, _FIRST_CERTIFIED, key=release_number) if openshift else oldest
    if openshift and package and package.pin:
        return package.pin
    return AMD_OPERATOR.pin


def pins(operator: str, cards: Iterable[str], live: Json | None, exporter: str | None, plugin: str | None) -> Pins:
    """The operands' versions for one pool. They follow the operator's when that moves."""
    recorded = json.loads(annotations_of(live).get(PINS, "{}")) if live else {}
    if recorded.get("operator") == operator:
        chosen = Pins(*(recorded[name] for name in Pins._fields))
    else:
        suits = [tag for since, tag in _DEVICE_PLUGIN.items() if release_number(since) <= release_number(operator)]
        newest_exporter = min([operator, *filter(None, _last_releases(cards))], key=release_number)
        chosen = Pins(operator, newest_exporter, suits[-1] if suits else _DEVICE_PLUGIN["v1.3.0"])
    return Pins(operator, AMD_OPERATOR.spell(exporter or chosen.exporter), plugin or chosen.device_plugin)
