"""Everything that must hold before GPUs can be used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._amd import readiness as amd
from .._kube.obstacles import Check, Obstacle
from .._kube.watch import Watcher
from .._nvidia import readiness as nvidia
from .._rdma import readiness as rdma
from .._ready import nfd

_VENDORS = {"amd": amd.obstacles, "nvidia": nvidia.obstacles}


def check_for(vendors: Iterable[str]) -> Check:
    checks = [nfd.obstacles, *(_VENDORS[name] for name in vendors), rdma.obstacles]

    def check(watcher: Watcher) -> Iterator[Obstacle]:
        for part in checks:
            yield from part(watcher)

    return check
