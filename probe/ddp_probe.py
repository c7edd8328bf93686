"""Prove by hand that ranks can train together. Start it with torchrun or srun; it exits non-zero if they cannot."""

from __future__ import annotations

import os
import socket
import statistics
import sys
import time
from datetime import timedelta

import figures
import rank as worker
import torch
import torch.distributed as dist
from by_hand import adopt_slurm, argument_parser
from children import unbuffer_c_output
from collectives import slowest
from contracts import Exercise
from method import METHODS, bandwidths, sweep_sizes


def say(text: str) -> None:
    sys.stdout.write(f"[ddp_probe rank {os.environ['RANK']}] {text}\n")
    sys.stdout.flush()


def choose_device(backend: str) -> torch.device:
    gpu, count = int(os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if backend == "nccl" and gpu >= count:
        sys.exit(f"ddp_probe: local rank {gpu} needs a GPU of its own, but torch {torch.__version__} sees {count}.")
    return worker.open_device(backend, gpu)


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    adopt_slurm()
    if "RANK" not in os.environ:
        sys.exit("ddp_probe: start this with torchrun or srun, as in `torchrun --nproc-per-node=gpu ddp_probe.py`.")
    backend = options.backend or ("nccl" if torch.cuda.is_available() else "gloo")
    meeting = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
    say(f"host {socket.gethostname()}, torch {torch.__version__}, backend {backend}, meeting at {meeting}")
    device = choose_device(backend)
    compute = figures.examine(device, None)
    dist.init_process_group(backend, timeout=timedelta(seconds=options.timeout_sec))
    first, world = dist.get_rank() == 0, dist.get_world_size()
    say(f"joined {world} ranks on {device}")

    free = -slowest(-compute["free_memory"], device) if "free_memory" in compute else None
    job: Exercise = {
        "collectives": list(dict.fromkeys(["all_reduce", *options.collective])) if world > 1 else [],
        "sizes": sweep_sizes(backend, options.max_bytes, free),
        "timing": METHODS[backend].timing(options.timeout_sec),
        "largest_only": False,
        "ddp": True,
    }
    result = worker.exercise(job, device, lambda stage: None, lambda update: None)
    for row in result["rows"]:
        seconds = torch.tensor([statistics.fmean(row["seconds"]) / world], device=device)
        dist.all_reduce(seconds)
        speed = bandwidths(row["collective"], row["bytes"], float(seconds), world)
        if first:
            say(
                "{:<14} {bytes:>12} B {time_us:>12.1f} us  algbw {algbw:8.3f}  busbw {busbw:8.3f} GB/s".format(
                    row["collective"], **speed
                )
            )
    wrong = compute["wrong"] + result["wrong"]
    failed = slowest(wrong, device) > 0
    time.sleep(options.sleep_sec)
    dist.destroy_process_group()
    tested = "" if backend == "nccl" else " (gloo tests the network alone; no GPU was tested)"
    say(f"FAILED: {wrong} wrong elements on this rank" if failed else f"OK{tested}")
    return int(failed)


if __name__ == "__main__":
    unbuffer_c_output()
    status = main()
    # Without Python's shutdown: a thread of torch that is still freeing the last tensor would abort a healthy rank.
    os._exit(status)
