"""A job on Slurm: where its output is, and what Slurm says of its end."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from collections.abc import Iterator

from .._base.task import Error
from .._base.text import natural
from .._slurm import commands
from .._slurm.history import JobRecord, record_of
from .files import MOST_LOGS
from .job import Event, Job, Rank

_ENDINGS = {
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), "time-limit"),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), "node-failure"),
    "PREEMPTED": "preempted",
    "OUT_OF_MEMORY": "host-out-of-memory",
    "CANCELLED": "cancelled",
}
# Other machines' clocks wrote the files.
_CLOCK_SECONDS = 300


def gather(number: str, has_files: bool, job: Job) -> list[str]:
    """Return the paths of its output."""
    commands.program("scontrol")
    known = record_of(number)
    record = known or JobRecord("", [], "", [], "", "")
    job.scheduler, job.state, job.nodes, job.partition = "slurm", record.state, record.nodes, record.partition
    # A batch script that ignores srun's failure ends as COMPLETED, so that state does not show success.
    job.running = record.state in ("RUNNING", "SUSPENDED")
    for host in commands.hosts():
        job.aliases.update({host.address: host.name, host.name: host.name})
    if record.state in _ENDINGS:
        event = Event((_ENDINGS[record.state],), f"Slurm gives job {number} the state {record.state}.")
        job.endings[event.cause] = event
        if record.failed_node in record.nodes:
            job.add(Rank(host=record.failed_node, error=event))
    paths = sorted({*_named_outputs(number, record), *_outputs_beside(number, record)}, key=natural)[:MOST_LOGS]
    if not paths and not has_files and not job.endings:
        state = f"Job {number} is {record.state}" if known else f"Slurm knows no job {number}"
        raise Error(f"{state}, and no output of it was found. Name its files in diagnose_files.")
    return paths


def _named_outputs(number: str, record: JobRecord) -> Iterator[str]:
    master, __, element = number.partition("_")
    values = {"j": record.number or master, "A": master, "a": element or "*", "%": "%"}
    for output in record.outputs:
        pattern = re.sub(
            r"%\d*([A-Za-z%])", lambda code: values.get(code[1], "*"), glob.escape(os.path.join(record.folder, output))
        )
        yield from (path for path in glob.iglob(pattern) if _is_current(path, record))


def _outputs_beside(number: str, record: JobRecord) -> Iterator[str]:
    """What `srun --output` wrote, or all that is left of a job that Slurm has forgotten."""
    folders = {record.folder, *map(os.path.dirname, record.outputs)} - {""} or {os.getcwd(), os.path.expanduser("~")}
    # The job's number is the first that stands by itself. In gpu-7.log it is more likely a host's.
    name = re.compile(
        rf"((?!.*[-_.]\d+[-_.].*[-_.]{number}\b).*[-_.])?{number}([-_.].*)?\.(out|err|log)(\.(gz|xz|bz2))?"
    )
    for folder in folders:
        with contextlib.suppress(OSError):
            for entry in os.listdir(folder):
                if name.fullmatch(entry) and (len(number) > 3 or re.match(rf"(slurm-)?{number}\b", entry)):
                    path = os.path.join(folder, entry)
                    if _is_current(path, record):
                        yield path


def _is_current(path: str, record: JobRecord) -> bool:
    """Slurm's numbers come round again."""
    if not os.path.isfile(path):
        return False
    try:
        return os.path.getmtime(path) > time.mktime(time.strptime(record.start, "%Y-%m-%dT%H:%M:%S")) - _CLOCK_SECONDS
    except ValueError:
        return True
