"""Where a first install cannot take our pins."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._base.text import release_number
from .._inventory.cards import NVIDIA, Generation, nvidia_generation
from .._inventory.nodes import Node

LAST_DRIVER_BEFORE_TURING = "580.173.02"
# From this release on, the operator's own choice is a later driver.
_DROPS_OLD_CARDS = (26, 7, 0)
# The catalogs of OpenShift 4.17 and older, which have Kubernetes 1.30 and older, end here.
_LAST_FOR_OPENSHIFT_4_17 = "v26.3.2"


def first_operator(nodes: Sequence[Node], openshift: bool) -> str | None:
    """None is the pin."""
    minors = [int(found[1]) for node in nodes if (found := re.match(r"v1\.(\d+)", node.kubelet))]
    return _LAST_FOR_OPENSHIFT_4_17 if openshift and minors and max(minors) < 31 else None


def ignored_by_driver(nodes: Sequence[Node], driver: str | None, operator: str) -> list[str]:
    """The nodes with cards that this driver does not drive. With no version of its own it is the operator's."""
    branch = re.match(r"\d+", str(driver or ""))
    too_new = int(branch[0]) > 580 if branch else not driver and release_number(operator) >= _DROPS_OLD_CARDS
    return [
        node.name
        for node in nodes
        if too_new and Generation.BEFORE_TURING in map(nvidia_generation, node.cards(NVIDIA))
    ]
