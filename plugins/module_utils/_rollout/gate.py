"""Probing nodes beside their partners, and comparing a node with what it was."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, NamedTuple

from .._base.data import grouped
from .._base.task import Task
from .._inventory.scans import Scan
from .._probe.launch.by_name import run_probe
from .._probe.launch.settings import Settings
from .._probe.method import METHODS
from .._probe.plan.checks import CHECKS, Rule
from .._probe.report.schema import Report
from .entries import Figures

_SPEEDS = {check.name: check.allowance for check in CHECKS if check.rule is Rule.FAST_ENOUGH and check.allowance}


class Reading(NamedTuple):
    # `deferred` says nothing of the node: a job took it, or its partners.
    state: Literal["healthy", "faulty", "suspect", "untested", "deferred"]
    figures: Figures
    why: str


def probe(
    settings: Settings, task: Task, names: Collection[str], alone: Collection[str], scans: list[Scan], relaid: bool
) -> dict[str, Reading]:
    """`alone` can have no partner. `relaid` is whether a layout changes, so that nodes differ in their devices."""
    waived = settings.policy.waived | ({"gpu-count-differs"} if relaid else set())
    own = replace(
        settings,
        nodes=list(names),
        selector=None,
        duration=0,
        quarantine=False,
        label_nodes=False,
        known_scans=scans,
        policy=replace(settings.policy, waived=waived),
        # A queue admits nothing to a cordoned node.
        kubernetes=replace(settings.kubernetes, queue=None),
    )
    report = run_probe(own, Task(warn=task.warn))
    return {name: _reading(report, name, name in alone) for name in names}


def _reading(report: Report, name: str, alone: bool) -> Reading:
    node = report["nodes"].get(name, {"state": "untested"})
    told = [
        f"{item['cause']}: {item['evidence']}"
        for item in (*report["findings"], *report["problems"])
        if name in item["nodes"] or not item["nodes"]
    ]
    why = next(iter(told), node.get("reason", ""))
    if why.startswith("busy") or (node["state"] == "healthy" and not (alone or node.get("network_tested"))):
        return Reading("deferred", {}, why)
    # A floor or a rule of the user's fails the whole probe, and no node.
    if node["state"] == "healthy" and any(not item["nodes"] for item in report["findings"]):
        return Reading("suspect", _figures(report, name), why)
    return Reading(node["state"], _figures(report, name), why)


def _figures(report: Report, name: str) -> Figures:
    """Of a figure that each GPU has, the lowest."""
    found = [pair for gpu in report["gpus"] if gpu["node"] == name for pair in gpu["figures"].items()]
    found += [(key, value) for key, value in report["node_facts"].get(name, {}).items() if isinstance(value, float)]
    figures = {
        same[0][0]: min(value for __, value in same)
        for same in grouped(found, lambda pair: pair[0])
        if same[0][0] in _SPEEDS
    }
    speed = report["nodes"][name].get("pair_busbw") if name in report["nodes"] else None
    return {
        key: float(f"{value:.4g}") for key, value in {**({"pair_busbw": speed} if speed else {}), **figures}.items()
    }


def slower(before: Figures, after: Figures, backend: str) -> str:
    """What has fallen by more than the probe's margin, in words."""
    margins = {**_SPEEDS, "pair_busbw": METHODS[backend].margin}
    return ", ".join(
        f"{key} fell from {before[key]:g} to {after[key]:g}"
        for key in before
        if key in after and after[key] < before[key] * (1 - margins[key])
    )
