"""Which Slurm nodes to probe."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...._base.task import Error
from ...._base.text import did_you_mean, listing
from ...._slurm import commands
from ...._slurm.commands import Allocation, Host
from ...plan.record import Target
from ..settings import Settings, count_conflict

_IN_USE = ("allocated", "mixed", "completing", "reserved", "planned")
# The states of an idle node in a reservation.
_RESERVED = ("reserved", "maint")


def named(settings: Settings, hosts: Sequence[Host]) -> list[str]:
    names = list(dict.fromkeys([*settings.nodes, *commands.expand(settings.placement.nodelist or "")]))
    known = {host.name for host in hosts}
    if unknown := [name for name in names if name not in known]:
        raise Error(f"Slurm has no node {listing(unknown)}.{did_you_mean(unknown[0], known)}")
    if names and settings.node_count not in (None, len(names)):
        raise Error(count_conflict(settings.node_count or 0, names))
    return names


def within(allocation: Allocation, names: Sequence[str], settings: Settings) -> list[str]:
    """The allocation's nodes to probe. There are none where the variables ask for others, as a scheduled job's do."""
    inside = [name for name in names if name in allocation.gpus]
    if inside and len(inside) < len(names):
        outside = [name for name in names if name not in allocation.gpus]
        raise Error(
            f"This runs inside job {allocation.job}, which has {listing(inside)} but not {listing(outside)}. Probe "
            "those apart."
        )
    if names:
        return inside
    if settings.placement.partition and allocation.partition not in settings.placement.partition.split(","):
        return []
    if (settings.node_count or 0) > len(allocation.gpus):
        raise Error(
            f"ddp_probe_node_count is {settings.node_count}, but this runs inside job {allocation.job}, which has "
            f"{len(allocation.gpus)}. To probe other nodes from there, name them or their partition."
        )
    return list(allocation.gpus)[: settings.node_count]


def candidates(settings: Settings, rows: Sequence[Host]) -> list[Host]:
    placement = settings.placement
    if placement.partition:
        hosts = [host for host in rows if host.partition.rstrip("*") in placement.partition.split(",")]
    else:
        hosts = [host for host in rows if host.partition.endswith("*")]
    if placement.reservation:
        reserved = set(commands.reserved_nodes(placement.reservation))
        hosts = [host for host in hosts if host.name in reserved]
    if placement.constraint and re.fullmatch(r"[\w.,&|-]+", placement.constraint):
        options = [set(re.split("[,&]", option)) for option in placement.constraint.split("|")]
        hosts = [host for host in hosts if any(option <= set(host.features.split(",")) for option in options)]
    elif placement.constraint and not settings.node_count:
        raise Error("With a constraint that has brackets or counts, set ddp_probe_node_count or ddp_probe_nodes.")
    with_gpus = [host for host in hosts if host.gpus]
    return with_gpus if with_gpus or settings.policy.backend == "nccl" else hosts


def reason_to_skip(host: Host, is_named: bool, settings: Settings) -> str | None:
    """A node that was named is queued for. The others are taken only where they are idle."""
    busy = host.state.startswith(_IN_USE)
    # Idle partners would be kept waiting, so with them only a job's last moments are waited for.
    queued = is_named and (host.state == "completing" if settings.partners else busy)
    if host.asleep and not is_named:
        return "powered down"
    if (
        host.idle
        or queued
        or (host.state.startswith("idle") and host.asleep)
        or (settings.placement.reservation and host.state in _RESERVED)
    ):
        return None
    return f"busy: {host.state}" if busy else f"{host.state} ({host.reason})"


def target(host: Host, marked: bool, fabric: str, build: str) -> Target:
    # Nodes whose GPUs Slurm gives another type may be another vendor's.
    model = re.search(r"gpu:([^:,(]+):", host.gres)
    group = "amd" if model and re.match(r"mi\d|amd", model[1], re.IGNORECASE) else "all"
    # Features also name racks and single nodes, so they cannot say which nodes are alike.
    return Target(
        host.name,
        f"{group} {fabric}".strip(),
        host.gres,
        host.gpus or None,
        marked=marked,
        build=build,
        some_gpus_only=commands.is_mig(host.gres),
    )
