"""One rank's work. It runs in a freshly forked child, the only place where torch may touch a GPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import devices
import figures
import machine
import torch
import torch.distributed as dist
import training
from collectives import Collective, Enter, Timing, sweep
from contracts import Backend, Exercise, Facts, Job, Meeting, Progress, Stage


def work(job: Job, gpu: int, rank: int, listener: int | None, report: Callable[[Progress], None]) -> Progress:
    def enter(stage: Stage) -> None:
        report({"stage": stage})

    if job["work"] == "inspect":
        return {"facts": inspect(job["backend"])}
    if job["work"] == "cards":
        return {"cards": machine.cards(), "ports": machine.rdma_ports()}
    device = open_device(job["backend"], gpu)
    if not job["meeting"]:
        enter("compute")
        return figures.examine(device, job["load"])
    _join(job["backend"], job["meeting"], rank, listener, enter)
    return exercise(job["meeting"]["exercise"], device, enter, report)


def inspect(backend: Backend) -> Facts:
    toolkit = f"ROCm {torch.version.hip}" if torch.version.hip else torch.version.cuda and f"CUDA {torch.version.cuda}"
    facts: Facts = {
        **machine.describe(),
        "torch": str(torch.__version__),
        "toolkit": toolkit,
        "nccl": None,
        "gpus": [],
        "devices": [],
    }
    if backend == "nccl" and toolkit and dist.is_nccl_available():
        facts["nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
        if torch.cuda.is_available():
            properties = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
            facts["gpus"] = [own.name for own in properties]
            facts["devices"] = devices.describe(properties, facts["cards"])
    return facts


def open_device(backend: str, gpu: int) -> torch.device:
    if backend != "nccl":
        return torch.device("cpu")
    torch.cuda.set_device(gpu)
    torch.zeros(1, device="cuda")  # Makes the context now, so that its time is not taken for the network's.
    return torch.device("cuda", gpu)


def _join(backend: Backend, meeting: Meeting, rank: int, listener: int | None, enter: Enter) -> None:
    if backend == "nccl":
        # The log is the only proof of the transport. Setting a subsystem replaces NCCL's defaults.
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET,ENV,BOOTSTRAP")
        os.environ.pop("NCCL_DEBUG_FILE", None)
        if not meeting["nvlink"]:
            os.environ["NCCL_MNNVL_ENABLE"] = "0"
    elif interface := machine.interface_towards(meeting["peer"]):
        # Left alone, gloo binds to what the host's name resolves to, which is often loopback.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    # The agent ends a hung step. Torch's own limit would only hide where it hung.
    patience = timedelta(days=1)
    enter("store")
    # From 2.4 the store runs on libuv, which takes a listening socket only from 2.8 on. This compares versions.
    old_store: dict[str, Any] = {"use_libuv": False} if torch.__version__ < "2.8" else {}
    store = dist.TCPStore(  # type: ignore[attr-defined]
        meeting["address"],
        meeting["port"],
        meeting["world"],
        rank == 0,
        patience,
        wait_for_workers=False,
        master_listen_fd=listener,
        **old_store,
    )
    enter("init")
    dist.init_process_group(backend, store=store, rank=rank, world_size=meeting["world"], timeout=patience)


def exercise(plan: Exercise, device: torch.device, enter: Enter, report: Callable[[Progress], None]) -> Progress:
    """A sum that fits one packet, then the sweeps, then a training step. A wrong result is reported at once."""
    enter("small")
    wrong = Collective("all_reduce", 32, device).count_wrong()
    rows = []
    for name in plan["collectives"]:
        for row in sweep(name, plan["sizes"], Timing(*plan["timing"]), device, enter, plan["largest_only"]):
            wrong += row["wrong"]
            report({"wrong": wrong})
            if row["seconds"]:
                rows.append(row)
    if plan["ddp"]:
        wrong += training.ddp_step(device, enter)
    return {"wrong": wrong, "rows": rows}
