"""Which nodes to take out of service, and which to give back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._base.task import Json, Task
from .._base.text import listing


class Sentence(NamedTuple):
    """Why a node is held. It is stored on the node, so keys may be added but not changed."""

    cause: str
    scope: str
    backend: str

    def served(self, backend: str, node: Json) -> bool:
        """Only a probe that could have seen the fault again may release the node."""
        if node["state"] != "healthy" or backend not in (self.backend, "nccl"):
            return False
        if self.cause.startswith("slow-"):
            return node["speed_judged"]
        return self.scope == "gpu" or node["network_tested"]


class Decision(NamedTuple):
    hold: dict[str, Sentence]
    release: list[str]
    over_limit: list[str]

    def announce(self, report: Json, task: Task) -> None:
        report.update(quarantined=list(self.hold), released=self.release)
        if self.over_limit:
            task.warn(f"Not quarantining {listing(self.over_limit)}: that would pass ddp_probe_quarantine_limit.")


def decide(report: Json, held: Mapping[str, Sentence], out_of_service: Collection[str], limit: int) -> Decision:
    """`limit` counts every node that we hold, so that runs on a sick fabric cannot empty a cluster one by one."""
    nodes, backend = report["nodes"], report["backend"]
    release = [name for name, sentence in held.items() if name in nodes and sentence.served(backend, nodes[name])]
    faulty: dict[str, Sentence] = {}
    for finding in report["findings"]:
        for name in finding["nodes"]:
            if nodes[name]["state"] == "faulty" and name not in held and name not in out_of_service:
                faulty.setdefault(name, Sentence(finding["cause"], finding["scope"], backend))
    room = max(0, limit - len(held) + len(release))
    return Decision(dict(list(faulty.items())[:room]), release, list(faulty)[room:])
