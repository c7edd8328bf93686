"""What needs no cluster: large logs, and judging and reporting on thousands of nodes."""

import random
import string
import tempfile
from functools import partial
from pathlib import Path

from unit.builders import report_of
from unit.simulation import Cluster

from lab.driver import Ansible
from plugins.module_utils._logs.explain import explain_text
from plugins.plugin_utils._probe_report.files import ProbeFiles, facts_of

from .timing import alone, with_memory


def _log(dice, lines):
    """NCCL's channel lines, a trainer's progress, and one line in ten that is like no other."""
    for __ in range(lines):
        rank, kind = dice.randrange(4096), dice.random()
        if kind < 0.3:
            yield (
                f"gpu-{rank // 8}:71:90 [3] NCCL INFO Channel 0{rank % 8}/0 : "
                f"{rank}[3] -> 9[3] [send] via NET/IB/3/GDRDMA\n"
            )
        elif kind < 0.9:
            yield f"[rank{rank}] step {dice.randrange(10**6)} | loss {kind:.5f} | lr 3e-4 | tokens/s {kind * 1e5:.0f}\n"
        else:
            yield f"sample: {''.join(dice.choices(string.ascii_letters + ' ' * 9, k=100))}\n"


def logs(turns):
    # Kept small: a child's peak memory starts at its parent's.
    block = "".join(_log(random.Random(0), 150_000))
    alone("explain_log on 10 kB", turns, lambda: explain_text(block[:10_000]))
    alone("explain_log on 10 MB", turns, lambda: explain_text(block[:10_000_000]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.log")
        with path.open("w") as file:
            file.writelines(_log(random.Random(1), 13_000_000))
        seconds, megabytes = with_memory(Ansible(folder), "playbooks/diagnose.yml", diagnose_files=str(path))
        print(f"diagnose.yml on {path.stat().st_size / 1e9:.2f} GB: {seconds:.1f} s, {megabytes:.0f} MB")


def judging(turns):
    for size, gpus in ((64, 8), (4096, 1), (4096, 8)):
        faults = {
            "hung": {f"n{n}": "init" for n in range(5, size, 200)},
            "slow": {f"n{n}": 0.4 for n in range(9, size, 200)},
        }

        def judge_and_report(size, gpus, faults):
            report = report_of(Cluster(size, gpus=gpus, **faults))
            with tempfile.TemporaryDirectory() as folder:
                ProbeFiles(Path(folder)).write(report)
                facts_of(report, Path(folder))

        alone(
            f"Simulating, judging and reporting {size} nodes x {gpus} GPUs",
            turns,
            partial(judge_and_report, size, gpus, faults),
        )


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (logs, judging)}
