"""A rollout's result as a table, a message and facts."""

from __future__ import annotations

import json

from ..module_utils._base.task import Result
from ..module_utils._base.text import listing
from ..module_utils._rollout.result import NodeEntry, Rollout
from . import _files
from ._probe_report.text import speed

_MOST_ROWS = 20
_WORST_FIRST = ("failed", "rolled-back", "skipped", "done", "waiting")


def _worst_first(rollout: Rollout) -> list[tuple[str, NodeEntry]]:
    return sorted(rollout["nodes"].items(), key=lambda item: _WORST_FIRST.index(item[1]["state"]))


def _speeds(node: NodeEntry) -> list[str]:
    return [speed(figures.get("pair_busbw")) for figures in (node["before"], node["after"], node["restored"])]


def table(rollout: Rollout) -> str:
    rows = [("NODE", "STATE", "GB/s BEFORE", "AFTER", "RESTORED")]
    rows += [(name, node["state"], *_speeds(node)) for name, node in _worst_first(rollout)[:_MOST_ROWS]]  # type: ignore[misc]
    width = max(len(row[0]) for row in rows)
    lines = ["{:<{width}}  {:<11}  {:>11}  {:>8}  {:>8}".format(*row, width=width) for row in rows if rollout["nodes"]]
    return "\n".join(f"  {line}".rstrip() for line in ("", *lines, rollout["summary"]))


def verdict(rollout: Rollout) -> str:
    lines = [f"The rollout has stopped. {rollout['why']}"] if rollout["why"] else []
    for name, node in _worst_first(rollout)[:_MOST_ROWS]:
        if node["state"] in ("failed", "rolled-back"):
            figures = "GB/s in a pair: {} before, {} after, {} when put back.".format(*_speeds(node))
            lines.append(
                f"  {name}: {node['state']}. {figures} {node['why'] if node['state'] == 'failed' else ''}".rstrip()
            )
    if rollout["why"] and any(node["state"] == "done" and node["after"] for node in rollout["nodes"].values()):
        lines.append("The nodes that are done keep the change. A run with the old variables puts them back.")
    return "\n".join([*lines, rollout["summary"]])


def warning(rollout: Rollout) -> str | None:
    skipped = [f"{name} ({node['why']})" for name, node in rollout["nodes"].items() if node["state"] == "skipped"]
    return f"Skipped, and left as they were: {listing(skipped)}" if skipped else None


def facts(rollout: Rollout) -> Result:
    """Where the whole is too much for AWX, only the worst nodes stay."""
    if len(json.dumps(rollout)) <= _files.MOST_CHARACTERS:
        return {**rollout, "truncated": False}
    return {**rollout, "nodes": dict(_worst_first(rollout)[:300]), "truncated": True}
