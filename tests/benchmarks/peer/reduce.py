"""The peer's all-reduce. It leaves its time in the pod's status, which spares the playbook reading logs."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

elements, repeats = map(int, sys.argv[1:])
dist.init_process_group("gloo")
values = torch.ones(elements)
start = time.perf_counter()
for _ in range(repeats):
    dist.all_reduce(values)
Path("/dev/termination-log").write_text(str((time.perf_counter() - start) / repeats))
assert values.eq(dist.get_world_size() ** repeats).all()
dist.destroy_process_group()
