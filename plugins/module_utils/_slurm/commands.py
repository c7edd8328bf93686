"""Slurm's programs. Their JSON changes with every release, so this asks for delimited text in an explicit format."""

from __future__ import annotations

import math
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from .._base.task import Error

# Users' own defaults must not change what we read, and an allocation that we happen to be in must not become ours.
_INTERFERING = re.compile(r"SQUEUE_|SINFO_|SACCT_|SCANCEL_|SBATCH_(WAIT|ARRAY)|SLURM_(?!CONF|JWT|CLUSTERS)")


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not _INTERFERING.match(key)}


def program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Error(f"{name} is not on PATH. Run this on a login node: name one of the inventory's in gpuready_hosts.")
    return path


def require_programs() -> None:
    for name in ("sinfo", "squeue", "scontrol", "srun", "sbatch", "scancel"):
        program(name)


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
    script: str


def jobs(names: Sequence[str] = ()) -> list[Job]:
    """Our queued and running jobs, or those with these names. This needs no accounting database."""
    only = [f"--name={','.join(names)}"] if names else []
    return [Job(*row) for row in _rows("squeue", "%i %T %r %N %j %o", "--all", f"--user={os.getuid()}", *only)]


def _records(*what: str) -> list[dict[str, str]]:
    """What `scontrol show` says of each thing, without the values that hold spaces."""
    lines = run("scontrol", "--all", "--oneliner", "show", *what).splitlines()
    return [dict(reversed(re.findall(r"(?:^| )([A-Za-z]+)=(\S*)", line))) for line in lines if "=" in line]


def cluster_name() -> str:
    found = re.search(r"^ClusterName\s*= (.*)", run("scontrol", "show", "config"), re.MULTILINE)
    return f"Slurm cluster {found[1]}" if found else "a Slurm cluster"


def usable_cpus(partition: str | None) -> dict[str, int]:
    """The most CPUs that a job may have on each node."""
    limit = _of_partition(partition, "%B") or ""
    cpus = {}
    for node in _records("nodes"):
        specialised = int(node.get("CoreSpecCount", 0)) * int(node["ThreadsPerCore"])
        count = int(node.get("CPUEfctv") or int(node["CPUTot"]) - specialised)
        cpus[node["NodeName"]] = min(count, int(limit)) if limit.isdigit() else count
    return cpus


def builds() -> dict[str, str]:
    """For each node, words that change with its kernel. Slurm knows no driver, but a new one comes with a reboot."""
    lines = run("scontrol", "--all", "--oneliner", "show", "nodes").splitlines()
    found = (re.search(r"NodeName=(\S+)(?:.* OS=(\S+ \S+))?.* BootTime=(\S+)", line) for line in lines)
    # The time of a boot is worked out from the uptime, so its seconds wander.
    return {node[1]: f"{node[2]} {node[3][:13]}" for node in found if node}


class Allocation(NamedTuple):
    job: str
    partition: str
    # Each node, with the number of GPUs that the job has there.
    gpus: dict[str, int]


def own_allocation() -> Allocation | None:
    """The job inside which this runs."""
    job = os.environ.get("SLURM_JOB_ID")
    if not job:
        return None
    text = run("scontrol", "--details", "show", "job", job)
    partition = re.search(r"\bPartition=(\S+)", text)
    if "JobState=RUNNING" not in text or not partition:
        raise Error(f"SLURM_JOB_ID is {job}, but that job is not running. Unset it, or start a new allocation.")
    shares = re.findall(r"^\s+Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(.*)", text, re.MULTILINE)
    return Allocation(job, partition[1], {node: gpu_count(gres) for nodes, gres in shares for node in expand(nodes)})


def gpu_count(gres: str) -> int:
    """How many a probe can use. CUDA shows a process one MIG device, however many it is given."""
    count = sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", gres)))
    return min(count, 1) if is_mig(gres) else count


def is_mig(gres: str) -> bool:
    return bool(re.search(r"gpu:[^:,(]*\dg\.\d+gb", gres))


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
        return gpu_count(self.gres)

    @property
    def idle(self) -> bool:
        # The backfill scheduler marks an idle node `planned` when a job is to start on it later.
        return self.state in ("idle", "planned")

    @property
    def asleep(self) -> bool:
        """It is powered down or on its way there or back, and a job would boot it."""
        return self.state.endswith(("~", "%", "!", "#"))


def hosts() -> list[Host]:
    """One row for each node and partition. The default partition's name ends in a star."""
    return [Host(*row) for row in _rows("sinfo", "%N %P %T %G %f %o %E", "--all", "--Node")]


def expand(nodelist: str) -> list[str]:
    return run("scontrol", "show", "hostnames", nodelist).split() if nodelist else []


def reserved_nodes(reservation: str) -> list[str]:
    return [node for record in _records("reservation", reservation) for node in expand(record["Nodes"])]


def reservation_names() -> list[str]:
    return [record["ReservationName"] for record in _records("reservation")]


def _of_partition(partition: str | None, code: str) -> str | None:
    for name, value in _rows("sinfo", f"%P {code}", "--all"):
        if name.rstrip("*") == partition or (not partition and name.endswith("*")):
            return value
    return None


def longest_job(partition: str | None) -> int | None:
    """The partition's time limit in minutes, if it has one."""
    return minutes(_of_partition(partition, "%l") or "")


def minutes(text: str) -> int | None:
    """A time in one of Slurm's forms, from `minutes` to `days-hours:minutes:seconds`."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())
    if not found:
        return None
    parts = list(map(int, found[2].split(":")))
    starts_with_hours = bool(found[1]) or len(parts) == 3
    hours, whole, seconds, *__ = [*parts, 0, 0] if starts_with_hours else [0, *parts, 0]
    return (int(found[1] or 0) * 24 + hours) * 60 + whole + math.ceil(seconds / 60)
