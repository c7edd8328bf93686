"""Where this process stands in its job, from what srun, torchrun or a pod's variables say."""

from __future__ import annotations

import glob
import re
import socket
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Place(NamedTuple):
    rank: int
    size: int
    # Processes with the same key are on one node.
    key: str
    node: str
    # The first process of each node runs its agent.
    first: bool
    has_gpus: bool
    # It keeps another job that has the same port out.
    job: str


def _first_of(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)


def own_place(env: Mapping[str, str]) -> Place:
    rank, size = _first_of(env, "RANK", "PET_NODE_RANK", "JOB_COMPLETION_INDEX"), _first_of(env, "WORLD_SIZE")
    if "LOCAL_RANK" not in env:
        # In a Kubeflow pod, WORLD_SIZE counts the GPUs, and only this counts the pods.
        rank, size = _first_of(env, "PET_NODE_RANK") or rank, _first_of(env, "PET_NNODES") or size
    if not (rank and size and rank.isdigit() and size.isdigit()):
        sys.exit("ddp_probe: start this with srun or torchrun, or set RANK, WORLD_SIZE and MASTER_ADDR.")
    node = _first_of(env, "SLURMD_NODENAME", "NODE_NAME") or socket.gethostname()
    return Place(
        rank=int(rank),
        size=int(size),
        key=_first_of(env, "GROUP_RANK") or (node if "LOCAL_RANK" in env else rank),
        node=re.sub(r"[^\w.:-]", "_", node),
        first=env.get("LOCAL_RANK", "0") == "0",
        has_gpus=any(map(glob.glob, ("/dev/nvidia[0-9]*", "/dev/kfd"))),
        job=_first_of(env, "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID") or "",
    )


def meeting_point(env: Mapping[str, str], port: int | None) -> tuple[str, int]:
    """torchrun's own store is on MASTER_PORT."""
    usual = _first_of(env, "MASTER_PORT", "PET_MASTER_PORT") or "29500"
    return _first_of(env, "MASTER_ADDR", "PET_MASTER_ADDR") or "127.0.0.1", port or int(usual) + 1


def slurm_nodes(env: Mapping[str, str]) -> list[str]:
    """A container has no scontrol to expand gpu-[3-4,7],login."""
    patterns = re.findall(r"(?:[^,\[]|\[[^\]]*\])+", env.get("SLURM_STEP_NODELIST", ""))
    return [name for pattern in patterns for name in _expanded(pattern)]


def _expanded(pattern: str) -> Iterator[str]:
    found = re.fullmatch(r"([^\[]*)\[([\d,-]+)\](.*)", pattern)
    if not found:
        yield pattern
        return
    for part in found[2].split(","):
        first, __, last = part.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield from _expanded(f"{found[1]}{number:0{len(first)}}{found[3]}")
