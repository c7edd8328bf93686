"""What ddp_probe.py and ddp_probe.pyz share: their flags, and how a process learns its place."""

from __future__ import annotations

import argparse
import os
import re

from method import COLLECTIVES, METHODS


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", type=str.lower, choices=["", *METHODS], help="default: nccl with GPUs, else gloo")
    parser.add_argument("--timeout-sec", type=int, default=300, help="how long to wait for the other ranks")
    parser.add_argument("--sleep-sec", type=int, default=0, help="stay this long at the end, to look at the GPUs")
    parser.add_argument("--collective", action="append", default=[], choices=COLLECTIVES, help="sweep this one too")
    parser.add_argument("--max-bytes", type=int, help="the largest size to sweep")
    return parser


def adopt_slurm() -> None:
    """srun tells each task who it is, but not where to meet."""
    env = os.environ
    if "RANK" in env or "SLURM_STEP_NODELIST" not in env:
        return
    env.update(RANK=env["SLURM_PROCID"], LOCAL_RANK=env["SLURM_LOCALID"], WORLD_SIZE=env["SLURM_STEP_NUM_TASKS"])
    # The first name of a list such as gpu-[3-4,7],login. A container has no scontrol to ask.
    env.setdefault("MASTER_ADDR", re.sub(r"\[(\d+)[^\]]*\]", r"\1", env["SLURM_STEP_NODELIST"]).split(",")[0])
    env.setdefault("MASTER_PORT", str(20000 + (int(env["SLURM_JOB_ID"]) * 16 + int(env["SLURM_STEP_ID"])) % 10000))
