"""What Slurm still knows about one job: from its controller, or else from accounting."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from .._base.task import Error
from . import commands


class JobRecord(NamedTuple):
    state: str
    nodes: list[str]
    folder: str
    # They may still hold patterns such as %j.
    outputs: list[str]
    start: str
    partition: str
    failed_node: str = ""
    # The plain number of an array's element.
    number: str = ""


def record_of(job: str) -> JobRecord | None:
    """The controller forgets a job five minutes after its end, and many sites have no accounting."""
    try:
        text = commands.run("scontrol", "show", "job", job)
    except Error as error:
        if "Invalid job id" not in str(error):
            raise
        return _from_accounting(job)
    if len(re.findall(r"^JobId=.* ArrayTaskId=", text, re.MULTILINE)) > 1:
        raise Error(f"Job {job} is an array. Name one of its elements, as in {job}_0.")
    return _from_controller(text)


def _from_accounting(job: str) -> JobRecord | None:
    # Slurm 24.05 added the last two fields.
    for fields in ("State,NodeList,Start,Partition,WorkDir,StdOut,StdErr", "State,NodeList,Start,Partition,WorkDir"):
        with contextlib.suppress(Error):
            rows = commands.run(
                "sacct", "--allocations", "--noheader", "--parsable2", f"--jobs={job}", f"--format={fields}"
            )
            for row in rows.splitlines()[-1:]:
                state, nodes, start, partition, folder, *outputs = row.split("|")
                return JobRecord(
                    state.partition(" ")[0], _nodes(nodes), folder, list(filter(None, outputs)), start, partition
                )
    return None


def _nodes(nodelist: str) -> list[str]:
    return commands.expand("" if nodelist in ("(null)", "None assigned") else nodelist)


def _from_controller(text: str) -> JobRecord:
    def word(key: str) -> str:
        found = re.search(rf"(?<!\S){key}=(\S*)", text)
        return found[1] if found else ""

    def paths(key: str) -> list[str]:
        return re.findall(rf"^ +{key}=(.+)", text, re.MULTILINE)

    nodelists = re.findall(r"^ +NodeList=(\S*)", text, re.MULTILINE)
    nodes = [node for nodelist in nodelists for node in _nodes(nodelist)]
    folder = next(iter(paths("WorkDir")), "")
    return JobRecord(
        word("JobState"),
        nodes,
        folder,
        paths("Std(?:Out|Err)"),
        word("StartTime"),
        word("Partition"),
        word("FailedNode"),
        word("JobId"),
    )
