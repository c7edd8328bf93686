"""The peer's all-reduce. It leaves its time in the pod's status, which spares the playbook reading logs."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

elements, repeats, ddp = map(int, sys.argv[1:])
dist.init_process_group("gloo")
values = torch.ones(elements)
start = time.perf_counter()
for _ in range(repeats):
    dist.all_reduce(values)
Path("/dev/termination-log").write_text(str((time.perf_counter() - start) / repeats))
assert values.eq(dist.get_world_size() ** repeats).all()
if ddp:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256, bias=False))
    model(torch.ones(1, 256)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.125).step()
    dist.barrier()
dist.destroy_process_group()
# A thread of torch can abort a rank in Python's shutdown.
os._exit(0)
