"""Slurm's programs. Their JSON changes with every release, so this asks for delimited text in an explicit format."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from .._base.task import Error

# Users' own defaults must not change what we read, and an allocation that we happen to be in must not become ours.
_INTERFERING = re.compile(r"SQUEUE_|SINFO_|SCANCEL_|SBATCH_(WAIT|ARRAY)|SLURM_(?!CONF|JWT|CLUSTERS)")


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not _INTERFERING.match(key)}


def program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Error(f"{name} is not on PATH. Run this on a login node: name one of the inventory's in gpuready_hosts.")
    return path


def run(name: str, *arguments: str, stdin: str = "") -> str:
    argv = [program(name), *arguments]
    done = subprocess.run(
        argv, input=stdin, env=environment(), capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if done.returncode:
        raise Error(f"{name} failed: {' '.join((done.stderr or done.stdout).split())}")
    # `sbatch --test-only` answers on its error stream.
    return done.stdout or (done.stderr if "--test-only" in arguments else "")


def _rows(name: str, fields: str, *arguments: str) -> list[list[str]]:
    codes = fields.split()
    text = run(name, "--noheader", "--format=" + "|".join(codes), *arguments)
    return [line.split("|", len(codes) - 1) for line in text.splitlines() if line.count("|") >= len(codes) - 1]


class Job(NamedTuple):
    id: str
    state: str
    reason: str
    nodes: str
    name: str


def jobs(names: Sequence[str]) -> list[Job]:
    """Our queued and running jobs with these names. This needs no accounting database."""
    return [
        Job(*row)
        for row in _rows("squeue", "%i %T %r %N %j", "--all", f"--user={os.getuid()}", f"--name={','.join(names)}")
    ]


class Host(NamedTuple):
    name: str
    partition: str
    state: str
    gres: str
    features: str
    address: str
    reason: str

    @property
    def gpus(self) -> int:
        return sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", self.gres)))

    @property
    def idle(self) -> bool:
        # A tilde marks a node that is powered down and starts on demand.
        return self.state in ("idle", "idle~")


def hosts() -> list[Host]:
    """One row for each node and partition. The default partition's name ends in a star."""
    return [Host(*row) for row in _rows("sinfo", "%N %P %T %G %f %o %E", "--all", "--Node")]


def expand(nodelist: str) -> list[str]:
    return run("scontrol", "show", "hostnames", nodelist).split() if nodelist else []


def reserved_nodes(reservation: str) -> list[str]:
    found = re.search(r"\bNodes=(\S+)", run("scontrol", "--oneliner", "show", "reservation", reservation))
    return expand(found[1] if found else "")


def longest_job(partition: str | None) -> int | None:
    """The partition's time limit in minutes, if it has one."""
    for name, limit in _rows("sinfo", "%P %l", "--all"):
        if name.rstrip("*") == partition or (not partition and name.endswith("*")):
            return minutes(limit)
    return None


def minutes(text: str) -> int | None:
    """A time in one of Slurm's forms, from `minutes` to `days-hours:minutes:seconds`."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())
    if not found:
        return None
    parts = list(map(int, found[2].split(":")))
    hours, whole, seconds = ([*parts, 0, 0] if found[1] or len(parts) == 3 else [0, *parts, 0])[:3]
    return (int(found[1] or 0) * 24 + hours) * 60 + whole + (seconds > 0)
