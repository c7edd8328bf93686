"""Everything that must hold before GPUs can be used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._amd import readiness as amd
from .._kube.watch import Watcher
from .._ready import nfd
from .._ready.obstacles import Check, Obstacle

_VENDORS = {"amd": amd.obstacles}


def check_for(vendors: Iterable[str]) -> Check:
    checks = [nfd.obstacles, *(_VENDORS[name] for name in vendors if name in _VENDORS)]

    def check(watcher: Watcher) -> Iterator[Obstacle]:
        for part in checks:
            yield from part(watcher)

    return check
