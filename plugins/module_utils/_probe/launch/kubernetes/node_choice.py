"""Which Kubernetes nodes to probe, and which of them must be left alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from ...._amd.objects import config_for
from ...._base.task import Error, Json
from ...._base.text import did_you_mean, listing, plural
from ...._inventory.cards import AMD
from ...._inventory.nodes import Node, parse_node
from ...._inventory.occupancy import gpus_in
from ...._kube.obstacles import Obstacle
from ...._kube.selectors import selects
from ...._ready.gpus import missing_gpus, opted_out, paused
from ...health.labels import is_marked
from ...plan.record import Target
from ...topology import domain_of, switches_of
from ..base import NodeSelection
from ..settings import Settings
from .gpu_requests import sharers

_DRIVER_LABELS = ("nvidia.com/cuda.driver-version.full", "amd.com/gpu.driver-version")


def choose(nodes: Sequence[Node], settings: Settings) -> list[Node]:
    if settings.nodes:
        known = {node.name: node for node in nodes}
        wanted = list(dict.fromkeys(name.lower() for name in settings.nodes))
        if unknown := [name for name in wanted if name not in known]:
            raise Error(
                f"ddp_probe_nodes has {listing(unknown)}, which the cluster lacks.{did_you_mean(unknown[0], known)}"
            )
        spare = choose(nodes, replace(settings, nodes=[])) if settings.partners else []
        return list({node.name: node for node in (*map(known.__getitem__, wanted), *spare)}.values())
    if settings.selector:
        nodes = [node for node in nodes if selects(settings.selector, node.labels)]
    chosen = [node for node in nodes if any(vendor.name in settings.vendors for vendor in node.vendors)]
    if not chosen and settings.policy.backend == "gloo":
        chosen = [node for node in nodes if _schedulable(node) or is_marked(node)]
    if settings.selector and not chosen:
        raise Error(f"ddp_probe_selector selects {plural(len(nodes), 'node')}, and none that can be probed.")
    return chosen


def unknown_nodes(settings: Settings, limits: Mapping[str, object]) -> list[Node]:
    """For an account that may not read nodes: the named ones, taken to be ready and to offer the GPUs that are asked
    for.
    """
    gpus = gpus_in(limits)
    if settings.policy.backend == "nccl" and not gpus:
        raise Error(
            "This account may not read nodes, so their GPUs are unknown. Set ddp_probe_like to one of your jobs, or "
            "ddp_probe_container to {resources: {limits: {nvidia.com/gpu: 8}}} with the right name and number."
        )
    offered = {name: str(count) for name, count in gpus.items()}
    status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
    return [
        replace(parse_node({"metadata": {"name": name.lower()}, "status": status}), known=False)
        for name in settings.nodes
    ]


def _schedulable(node: Node) -> bool:
    return not (node.cordoned or _repels(node, "NoSchedule") or _repels(node, "NoExecute"))


def _repels(node: Node, effect: str) -> str | None:
    return next((taint["key"] for taint in node.taints if taint["effect"] == effect), None)


def _reason_to_skip(node: Node, named: bool, held: bool, users: Sequence[str]) -> str | None:
    if not node.ready:
        return "NotReady"
    if users:
        return f"busy: {listing(users, 3)}"
    # A node that we quarantined must be probed to be released.
    if not named and node.cordoned and not held:
        return "cordoned"
    taint = None if named else _repels(node, "NoExecute")
    return taint and f"tainted {taint}:NoExecute"


def _withheld(node: Node, device_configs: Callable[[], Sequence[Json]]) -> str | None:
    """Why the node offers no GPU, where that is the site's choice and no fault."""
    if label := opted_out(node) or paused(node):
        return f"GPUs not offered: {label}"
    if node.has(AMD) and not node.gpus(AMD) and device_configs() and not config_for(node, device_configs()):
        return "GPUs not offered: no DeviceConfig selects it"
    return None


def enrol(
    selection: NodeSelection,
    nodes: Sequence[Node],
    users: Mapping[str, Sequence[str]],
    held: Collection[str],
    device_configs: Callable[[], Sequence[Json]],
    settings: Settings,
) -> None:
    on_gpus = settings.policy.backend == "nccl"
    named = {name.lower() for name in settings.nodes}
    known_broken = {name for finding in selection.findings for name in finding.nodes}
    for node in nodes:
        cards = sorted({card for vendor in node.vendors for card in node.cards(vendor)})
        hardware = " ".join([node.labels.get("node.kubernetes.io/instance-type", ""), *cards]).strip()
        selection.targets[node.name] = Target(
            node.name,
            hardware=hardware,
            marked=is_marked(node),
            sharers=sharers(node),
            switches=switches_of(node.labels, settings.topology_labels),
            domain=domain_of(node.labels),
            build=" ".join([node.kernel, node.boot, *(node.labels.get(label, "") for label in _DRIVER_LABELS)]),
        )
        if node.name in known_broken:
            continue
        reason = _reason_to_skip(node, node.name in named, node.name in held, users.get(node.name, ()))
        if reason := reason or (_withheld(node, device_configs) if on_gpus else None):
            selection.skipped[node.name] = reason
        elif on_gpus and not node.vendors:
            selection.problem([node.name], "no-gpus", "No GPU is known there.", "Leave it out, or run site.yml first.")


def short_of_gpus(selection: NodeSelection, nodes: Sequence[Node]) -> dict[str, Obstacle]:
    """The nodes that would be probed, but offer fewer GPUs than they have."""
    candidates = {target.name for target in selection.available()}
    return {node.name: obstacle for node in nodes if node.name in candidates and (obstacle := missing_gpus(node))}


def blame_missing_gpus(
    selection: NodeSelection, nodes: Sequence[Node], restarting: Callable[[str], str | None]
) -> None:
    """`restarting` names the device plugin's pod, where that explains a node's lack."""
    short = short_of_gpus(selection, nodes)
    if short and not any(node.gpus(vendor) for node in nodes for vendor in node.vendors):
        selection.problem(list(short), "no-gpus", "No node has an allocatable GPU.")
        return
    for name, obstacle in short.items():
        if obstacle.patience and (pod := restarting(name)):
            selection.problem([name], "plugin-restarting", f"{obstacle.evidence} Pod {pod} is starting or ending.")
        else:
            selection.findings.append(obstacle.finding())
