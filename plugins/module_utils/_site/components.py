"""Every component, in the order that they are brought up. They are removed in the opposite order."""

from __future__ import annotations

from typing import Any

from .._amd import component as amd
from .._install.component import Component
from .._metrics import autoscaling
from .._metrics import stack as metrics
from .._nfd import component as nfd
from .._nvidia import component as nvidia
from .._rdma import component as rdma

COMPONENTS: tuple[Component[Any], ...] = (
    nfd.COMPONENT,
    amd.COMPONENT,
    nvidia.COMPONENT,
    rdma.COMPONENT,
    metrics.COMPONENT,
    autoscaling.COMPONENT,
)
ADDONS = {addon.name: addon for component in COMPONENTS for addon in component.addons}
