"""Which nodes Slurm lets one job have together."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from .._base.task import Error
from . import commands


class Part(NamedTuple):
    # A job's nodes must share a top switch. Nodes that share none have no fabric between them.
    fabric: str = ""
    # A small job must also fit into one block, though the blocks reach each other.
    block: str = ""


def parts() -> dict[str, Part]:
    text = ""
    with contextlib.suppress(Error):
        text = commands.run("scontrol", "show", "topology")
    found = {
        node: Part(block=name)
        for name, nodes in re.findall(r"^BlockName=(\S+).* Nodes=(\S+)", text, re.MULTILINE)
        for node in commands.expand(nodes)
    }
    switches = re.findall(r"^SwitchName=(\S+) Level=(\d+).* Nodes=(\S+)", text, re.MULTILINE)
    below = {name for names in re.findall(r" Switches=(\S+)", text) for name in commands.expand(names)}
    tops = {nodes: name for name, __, nodes in sorted(switches, key=lambda row: int(row[1])) if name not in below}
    if len(tops) > 1:
        found.update({node: Part(fabric=name) for nodes, name in tops.items() for node in commands.expand(nodes)})
    return found
