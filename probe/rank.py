"""One rank's work. It runs in a freshly forked child, the only place where torch may touch a GPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import machine
import torch
import torch.distributed as dist
import training
from collectives import Collective, Stage, Timing, sweep

Json = dict[str, Any]


def work(job: Json, gpu: int, rank: int, listener: int | None, report: Callable[[Json], None]) -> Json:
    def stage(name: str) -> None:
        report({"stage": name})

    if job["work"] == "inspect":
        return {"facts": inspect(job["backend"])}
    device = open_device(job["backend"], gpu)
    if job["work"] == "compute":
        stage("compute")
        return training.matmul(device)
    _join(job, rank, listener, stage)
    return exercise(job, device, stage, report)


def inspect(backend: str) -> Json:
    facts = machine.describe()
    toolkit = f"ROCm {torch.version.hip}" if torch.version.hip else torch.version.cuda and f"CUDA {torch.version.cuda}"
    facts.update(torch=str(torch.__version__), toolkit=toolkit, nccl=None, gpus=[])
    if backend == "nccl" and toolkit and dist.is_nccl_available():
        facts["nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
        if torch.cuda.is_available():
            facts["gpus"] = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return facts


def open_device(backend: str, gpu: int) -> torch.device:
    if backend != "nccl":
        return torch.device("cpu")
    torch.cuda.set_device(gpu)
    torch.zeros(1, device="cuda")  # Makes the context now, so that its time is not taken for the network's.
    return torch.device("cuda", gpu)


def _join(job: Json, rank: int, listener: int | None, stage: Stage) -> None:
    if job["backend"] == "nccl":
        # The log is the only proof of the transport. Setting a subsystem replaces NCCL's defaults.
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET,ENV,BOOTSTRAP")
        os.environ.pop("NCCL_DEBUG_FILE", None)
    elif interface := machine.interface_towards(job["peer"]):
        # Left alone, gloo binds to what the host's name resolves to, which is often loopback.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    # The agent ends a hung step. Torch's own limit would only hide where it hung.
    patience = timedelta(days=1)
    stage("store")
    address, port = job["store"]
    store = dist.TCPStore(  # type: ignore[attr-defined]
        address, port, job["world"], rank == 0, patience, wait_for_workers=False, master_listen_fd=listener
    )
    stage("init")
    dist.init_process_group(job["backend"], store=store, rank=rank, world_size=job["world"], timeout=patience)


def exercise(job: Json, device: torch.device, stage: Stage, report: Callable[[Json], None]) -> Json:
    """A sum that fits one packet, then the sweeps, then a training step. A wrong result is reported at once."""
    stage("small")
    wrong = Collective("all_reduce", 32, device).count_wrong()
    rows = []
    for name in job["collectives"]:
        for row in sweep(name, job["sizes"], Timing(*job["timing"]), device, stage, job["largest_only"]):
            wrong += row["wrong"]
            report({"wrong": wrong})
            rows += [row] if row["seconds"] else []
    if job["ddp"]:
        wrong += training.ddp_step(device, stage)
    return {"wrong": wrong, "rows": rows}
