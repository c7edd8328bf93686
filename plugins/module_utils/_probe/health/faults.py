"""What a label or a quarantine records about a fault, and whether a later probe has cleared it."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..._base.cause import BURN_IN, FLOOR, NETWORK, NETWORK_SPEED, NVLINK_DOMAIN
from ..._base.causes import CAUSES
from ..._base.findings import Scope
from ..contracts import Backend
from ..launch.base import Conclusion
from ..report.schema import Report

FORMAT_VERSION = 2
_LONGEST_EVIDENCE = 1000
_WHAT_IT_TAKES = {
    NETWORK: "a second node to test its network with",
    NETWORK_SPEED: "two healthy nodes, a floor or a baseline to hold its speed to",
    FLOOR: "the floor or the baseline",
    BURN_IN: "a burn-in",
    NVLINK_DOMAIN: "two more nodes of its NVLink domain",
}


class StoredFault(NamedTuple):
    """It is stored on the node, so keys may be added but not changed. Version 1 has only the first three."""

    cause: str
    scope: Scope
    backend: Backend
    time: str = ""
    evidence: str = ""
    # A finished pod on a quarantined node, as namespace/name. A drain removes it, and leaves no other trace.
    witness: str = ""

    @classmethod
    def from_text(cls, text: str) -> StoredFault | None:
        """None for what someone has edited past reading."""
        try:
            stored = json.loads(text)
            return cls(**{key: str(stored[key]) for key in cls._fields if key in stored})  # type: ignore[arg-type]
        except (ValueError, TypeError):
            return None

    def as_text(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **{key: value for key, value in self._asdict().items() if value}})

    def describe(self) -> str:
        return f"{self.cause} since {self.time}" if self.time else self.cause

    def release_blocker(self, node: str, conclusion: Conclusion) -> str | None:
        """None once the node has passed a probe that could have seen this fault again."""
        report = conclusion.report
        if node not in report["nodes"]:
            return "it was not among the probed nodes"
        entry = report["nodes"][node]
        if entry["state"] != "healthy":
            return f"it is {entry['state']} ({entry.get('reason', 'no reason known')})"
        if report["backend"] not in (self.backend, "nccl"):
            return f"it passed with {report['backend']}, which cannot show a fault that {self.backend} found"
        check = CAUSES[self.cause].cleared_by if self.cause in CAUSES else NETWORK
        # The work on each GPU runs in every probe, and needs no second node.
        if check in conclusion.proven.get(node, ()) or (check == NETWORK and self.scope == "gpu"):
            return None
        needed = _WHAT_IT_TAKES.get(check, f"a result of the check {check}, beside healthy peers where it compares")
        return f"it passed, but seeing this fault again takes {needed}"


def faults_in(report: Report) -> dict[str, StoredFault]:
    """For each node that a finding names, the first one about it alone, or else the first."""
    faults: dict[str, StoredFault] = {}
    for finding in sorted(report["findings"], key=lambda finding: len(finding["nodes"]) > 1):
        fault = StoredFault(
            finding["cause"],
            finding["scope"],
            report["backend"],
            report["started"],
            finding["evidence"][:_LONGEST_EVIDENCE],
        )
        for node in finding["nodes"]:
            faults.setdefault(node, fault)
    return faults
