"""Which Kubernetes nodes to probe, and which of them must be left alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._amd.objects import config_for
from ..._base.findings import Finding
from ..._base.task import Error, Json
from ..._base.text import did_you_mean, listing
from ..._inventory.cards import AMD
from ..._inventory.nodes import Node
from ..._inventory.rdma import rdma_resources
from ..._ready.gpus import opted_out, paused, standing_fault
from ..plan.ledger import Target
from ..settings import Settings
from .base import Roster
from .images import group_of
from .marks import QUARANTINE
from .pod import gpu_request


def choose(nodes: Sequence[Node], settings: Settings, vendors: Sequence[str]) -> list[Node]:
    if settings.nodes:
        known = {node.name: node for node in nodes}
        wanted = list(dict.fromkeys(name.lower() for name in settings.nodes))
        if unknown := [name for name in wanted if name not in known]:
            raise Error(
                f"ddp_probe_nodes has {listing(unknown)}, which the cluster lacks.{did_you_mean(unknown[0], known)}"
            )
        return [known[name] for name in wanted]
    with_gpus = [node for node in nodes if any(vendor.name in vendors for vendor in node.vendors)]
    if with_gpus or settings.policy.backend == "nccl":
        return with_gpus
    return [
        node
        for node in nodes
        if not node.cordoned and not _repels(node, "NoSchedule") and not _repels(node, "NoExecute")
    ]


def _repels(node: Node, effect: str) -> str | None:
    return next((taint["key"] for taint in node.taints if taint["effect"] == effect), None)


def _reason_to_skip(node: Node, named: bool, users: Sequence[str]) -> str | None:
    if not node.ready:
        return "NotReady"
    if users:
        return f"busy: {listing(users, 3)}"
    # A node that we quarantined must be probed to be released.
    if not named and node.cordoned and QUARANTINE not in node.annotations:
        return "cordoned"
    taint = None if named else _repels(node, "NoExecute")
    return taint and f"tainted {taint}:NoExecute"


def _withheld(node: Node, device_configs: Sequence[Json]) -> str | None:
    """Why the node offers no GPU, where that is the site's choice and no fault."""
    if label := opted_out(node) or paused(node):
        return f"GPUs not offered: {label}"
    if device_configs and node.has(AMD) and not node.gpus(AMD) and not config_for(node, device_configs):
        return "GPUs not offered: no DeviceConfig selects it"
    return None


def enrol(
    roster: Roster,
    nodes: Sequence[Node],
    users: Mapping[str, Sequence[str]],
    device_configs: Sequence[Json],
    settings: Settings,
) -> None:
    on_gpus = settings.policy.backend == "nccl"
    known_broken = {name for finding in roster.findings for name in finding.nodes}
    for node in nodes:
        cards = sorted({card for vendor in node.vendors for card in node.cards(vendor)})
        hardware = " ".join([node.labels.get("node.kubernetes.io/instance-type", ""), *cards]).strip()
        roster.targets[node.name] = Target(
            node.name, group_of(node), hardware, gpu_request(node)[1], bool(rdma_resources(node))
        )
        if node.name in known_broken:
            continue
        reason = _reason_to_skip(node, bool(settings.nodes), users.get(node.name, ()))
        if reason := reason or (_withheld(node, device_configs) if on_gpus else None):
            roster.skipped[node.name] = reason
        elif on_gpus and not node.vendors:
            roster.problem([node.name], "no-gpus", "No GPU is known there.", "Leave it out, or run site.yml first.")
    candidates = {target.name for target in roster.available()}
    faults: list[Finding] = list(
        filter(None, (standing_fault(node) for node in nodes if on_gpus and node.name in candidates))
    )
    if faults and not any(node.gpus(vendor) for node in nodes for vendor in node.vendors):
        names = [name for fault in faults for name in fault.nodes]
        roster.problem(
            names, "no-gpus", "No node has an allocatable GPU.", "Run site.yml, which installs the device plugin."
        )
    else:
        roster.findings += faults
