"""What a cause is. The tables of causes are in `cause_tables`."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Origin(Enum):
    """Whose fault it is."""

    HARDWARE = "hardware"
    SITE = "site"
    JOB = "job"
    UNKNOWN = "unknown"


HARDWARE, SITE, JOB, UNKNOWN = Origin.HARDWARE, Origin.SITE, Origin.JOB, Origin.UNKNOWN

# What a probe can prove of a node, beside the checks of `_probe/plan/checks.py`.
NETWORK = "network"
NETWORK_SPEED = "network-speed"
FLOOR = "floor"
TRANSPORT = "transport"
BURN_IN = "burn-in"
PORT_COUNTERS = "port-counters"
NVLINK_DOMAIN = "nvlink-domain"
RAILS = "rail_busbw"


class Cause(NamedTuple):
    slug: str
    origin: Origin
    meaning: str
    fix: str
    # Whether a site may have chosen it on purpose.
    waivable: bool = False
    # The check that a node must pass before a label or quarantine for this cause is lifted.
    cleared_by: str = NETWORK
    # Where `fix` names what only NVIDIA has.
    fix_on_amd: str = ""
