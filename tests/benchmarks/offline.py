"""What needs no cluster: large logs, and judging and reporting on thousands of nodes."""

import json
import random
import string
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unit.builders import report_of
from unit.failed_jobs import FailedJob, entry, frozen, timed_out, write_dump
from unit.simulation import Cluster

from lab.driver import Ansible
from plugins.module_utils._base.task import Task
from plugins.module_utils._diagnose.diagnosis import diagnose_text
from plugins.plugin_utils._probe_report.files import ProbeFiles, facts_of

from .timing import alone, side_by_side, with_memory


def _log(dice, lines, ranks=range(4096)):
    """NCCL's channel lines, a trainer's progress, and one line in ten that is like no other."""
    for __ in range(lines):
        rank, kind = dice.choice(ranks), dice.random()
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
    alone("explain_log on 10 kB", turns, lambda: diagnose_text(block[:10_000]))
    alone("explain_log on 10 MB", turns, lambda: diagnose_text(block[:10_000_000]))
    with tempfile.TemporaryDirectory() as folder:
        job, dice = FailedJob(512, 8, timed_out, {2345: frozen}), random.Random(1)
        for host in range(job.hosts):
            with Path(folder, f"gpu-{host}.log").open("w") as file:
                file.writelines(_log(dice, 26_000, range(8 * host, 8 * host + 8)))
                file.write("\n".join(job.log(host)))
        size, runner = sum(path.stat().st_size for path in Path(folder).glob("*.log")), Ansible(folder)
        seconds, megabytes = with_memory(runner, "playbooks/diagnose.yml", diagnose_files=f"{folder}/*.log")
        assert _culprit(runner) == 2345
        print(f"diagnose.yml on {size / 1e9:.2f} GB of 4,096 ranks: {seconds:.1f} s, {megabytes:.0f} MB")


def _culprit(runner):
    return json.loads((runner.reports / "diagnosis.json").read_text())["culprit"]["rank"]


def dumps(turns):
    # torch keeps 2,000 calls by default.
    for count in (200, 2000):
        _dumps(turns if count < 1000 else 1, count)


def _dumps(turns, count):
    """1,024 ranks, of which one has not made the last call."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        calls, runner = [entry("0", number, ended=number < count) for number in range(1, count + 1)], Ansible(other)
        for rank in range(1024):
            write_dump(Path(folder), rank, {"0": range(1024)}, calls[:-1] if rank == 345 else calls)

        def ours():
            runner.play("playbooks/diagnose.yml", diagnose_files=folder).passed()
            assert _culprit(runner) == 345

        def peer():
            argv = [Path(sys.executable).with_name("torchfrtrace"), folder, "--prefix", "nccl_trace_rank_"]
            assert "{345}" in subprocess.run(argv, capture_output=True, text=True, check=True).stderr

        side_by_side(f"Dumps of 1,024 ranks with {count} calls", turns, ours, peer)


@dataclass
class _TimedCluster(Cluster):
    simulating: float = 0

    def run(self, trial):
        start = time.perf_counter()
        ranks = super().run(trial)
        self.simulating += time.perf_counter() - start
        return ranks

    def probe(self, **policy):
        start = time.perf_counter()
        assessment = super().probe(**policy)
        self.judging = time.perf_counter() - start - self.simulating
        return assessment


def judging(turns):
    for size, gpus in ((64, 8), (4096, 1), (4096, 8)):
        faults = {
            "hung": {f"n{n}": "init" for n in range(5, size, 200)},
            "slow": {f"n{n}": 0.4 for n in range(9, size, 200)},
        }
        with tempfile.TemporaryDirectory() as folder:
            clusters = []

            def judge_and_report(params, task, clusters=clusters, size=size, gpus=gpus, faults=faults):
                clusters[:] = [_TimedCluster(size, gpus=gpus, **faults)]
                report = report_of(clusters[0])
                ProbeFiles(Path(folder)).write(report)
                return facts_of(report, Path(folder))

            # As a task, which sets up the collection of garbage.
            title = f"Simulating, judging and reporting {size} nodes x {gpus} GPUs"
            alone(title, turns, partial(Task().execute, judge_and_report, {}))
            print(f"  of which judging is {clusters[0].judging:.2f} s, and simulating {clusters[0].simulating:.2f} s")
            clusters.clear()
            stored = Path(folder, "ddp_probe.json")
            replay = partial(Ansible(folder).probe, ddp_probe_replay=str(stored))
            title = f"  probe.yml replays its {stored.stat().st_size / 1e6:.1f} MB"
            alone(title, 1, lambda replay=replay: replay().failed("This judges the run"))


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (logs, dumps, judging)}
