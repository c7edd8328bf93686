"""The batch job of a sweep. It runs each case that has no record, and records it. It needs no controller."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from files import write_atomically
from records import DECODER, JobPlan, PlannedCase, Record, drop_deep_result, is_done

_HERE = Path(__file__).parent
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|MemoryError|RESOURCE_EXHAUSTED|bad_alloc|can't allocate memory|oom[-_]kill",
    re.IGNORECASE,
)
# What Slurm says when it ends the other ranks.
_AFTERMATH = re.compile(r"CANCELLED AT|Terminating StepId|task \d+: (Terminated|Killed)")
_SRUN_OUT_OF_MEMORY = 253
_TAIL = 1 << 16
_LARGEST_RESULT = 1 << 16


class Interrupted(Exception):
    """The job is ending. That is no result, so the case stays pending."""


def tail(path: Path, size: int = _TAIL) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - size))
            return file.read().decode("utf-8-sig", errors="replace")
    except OSError:
        return ""


def last_json(text: str) -> Any:
    """The whole text, or else the last object in it that starts a line."""
    starts = [found.start() for found in re.finditer(r"^[{\[]", text, re.MULTILINE)]
    for start in reversed(starts[-50:]):
        try:
            value, end = DECODER.raw_decode(text, start)
        except ValueError:
            continue
        if not text[end:].partition("\n")[0].strip():
            return value
    return None


def read_result(path: Path, whole_file: bool) -> Record:
    """A program's JSON, from a file of its own or from the end of its output."""
    cut = path.is_file() and path.stat().st_size > _LARGEST_RESULT
    text = tail(path, _LARGEST_RESULT)
    if cut:
        # The end of a longer line or file could pass for a result by itself.
        text = "" if whole_file else text.partition("\n")[2]
    try:
        record: Record = {"result": last_json(text)}
    except RecursionError:
        return {"result": None, "result_error": "The result is nested too deep to read."}
    if cut and record["result"] is None:
        record["result_error"] = f"The last 64 KiB of {path.name}, which is the limit for a result, hold no whole JSON."
    drop_deep_result(record)
    return record


class Runner:
    def __init__(self, plan: JobPlan) -> None:
        self._plan, self._job = plan, os.environ["SLURM_JOB_ID"]
        self._cases = Path(plan["folder"], "cases")
        self._steps = 0
        hosts = subprocess.check_output(["scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]], text=True)
        self._nodes = hosts.split()

    def _ask(self, field: str) -> str:
        argv = ["squeue", "--noheader", f"--jobs={self._job}", f"--format={field}"]
        return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False).stdout.strip()

    def run(self) -> None:
        left = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", self._ask("%L"))
        seconds = (
            sum(int(part or 0) * unit for part, unit in zip(left.groups(), (86400, 3600, 60, 1)))
            if left
            else float("inf")
        )
        end, finished, found = time.monotonic() + seconds, 0, None
        try:
            for case in self._plan["cases"]:
                if is_done(case, self._record_of(case["id"])):
                    continue
                # A case that might not fit is left for the next job, unless none would ever run.
                if finished and time.monotonic() + self._plan["case_timeout"] + 10 > end:
                    break
                found = found or self._prepare()
                self._settle(case, found)
                finished += 1
            go_on = True
        except Interrupted:
            go_on = finished > 0 and time.monotonic() > end - 60
        write_atomically(Path(self._plan["outcome"]), json.dumps({"job": self._job, "go_on": go_on}))

    def _record_of(self, name: str | None) -> Record:
        path = self._cases / str(name) / "record.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _prepare(self) -> Record:
        """Probe the allocation if asked to, and find out what it really has."""
        folder = Path(self._plan["folder"], "jobs", f"{self._job}-{int(time.time())}")
        if self._plan["probe"]:
            flags = ["--backend", self._plan["probe_backend"], "--report-dir", str(folder / "probe")]
            if self._step(folder / "probe", {"argv": ["python3", str(_HERE / "ddp_probe.pyz"), *flags]}, 3600)[0] != 0:
                sys.exit(f"The probe failed, so no case ran. {self._culprits(folder / 'probe')} See {folder}/probe.")
        self._step(folder / "facts", {"argv": ["python3", str(_HERE / "describe.py")]}, 900)
        facts = [last_json(tail(path)) or {} for path in sorted((folder / "facts").glob("rank-*.out"))]
        versions = {key: value for item in reversed(facts) for key, value in item.get("versions", {}).items()}
        versions["slurm"] = subprocess.check_output(["srun", "--version"], text=True).split()[-1]
        return {"gpu_models": sorted({model for item in facts for model in item.get("gpus", [])}), "versions": versions}

    def _culprits(self, folder: Path) -> str:
        path = folder / "ddp_probe.json"
        report = json.loads(path.read_bytes()) if path.exists() else {"findings": [], "problems": []}
        found = [*report["findings"], *report["problems"]][:3]
        words = "; ".join(f"{','.join(item['nodes'][:4]) or 'all nodes'}: {item['cause']}" for item in found)
        return f"{words or 'It ran on ' + ','.join(self._nodes[:8])}."

    def _settle(self, case: PlannedCase, found: Record) -> None:
        home = self._cases / case["id"]
        record: Record = {
            "params": case["params"],
            "argv": case["argv"],
            "job_id": self._job,
            "nodes": self._nodes,
            **found,
        }
        home.mkdir(exist_ok=True)
        if self._record_of(case["smaller"]).get("state") == "oom":
            record.update({"state": "oom", "skipped": True})
        else:
            attempt = home / f"attempt-{len(list(home.glob('attempt-*'))) + 1}"
            record.update(self._attempt(case, attempt))
            write_atomically(attempt / "record.json", json.dumps(record))
        write_atomically(home / "record.json", json.dumps(record))

    def _attempt(self, case: PlannedCase, folder: Path) -> Record:
        plan, started = self._plan, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        profiling = {"profiler": plan["profiler"], "profiler_args": plan["profiler_args"]}
        code, seconds = self._step(
            folder, {"argv": case["argv"], "env": case["env"], **profiling}, plan["case_timeout"]
        )
        record: Record = {
            "state": "ok",
            "exit_code": code,
            "started": started,
            "seconds": round(seconds, 3),
            "logs": str(folder),
        }
        if code != 0:
            # A cancelled job's steps are killed before we hear of it.
            if self._ask("%T") not in ("RUNNING", ""):
                raise Interrupted
            errors = [tail(path) for path in (*sorted(folder.glob("rank-*.err")), folder / "srun.log")]
            memory = code == _SRUN_OUT_OF_MEMORY or any(_OUT_OF_MEMORY.search(text[-4000:]) for text in errors)
            record["state"] = "oom" if memory else "failed"
            if code is None:
                record["state"] = "timeout"
            own = (
                line for text in errors for line in reversed(text.splitlines()) if line and not _AFTERMATH.search(line)
            )
            record["error"] = next(own, "")[:300]
        record.update(read_result(folder / (plan["result_file"] or "rank-0.out"), whole_file=bool(plan["result_file"])))
        return record

    def _step(self, folder: Path, task: dict[str, object], timeout: float) -> tuple[int | None, float]:
        """Run one task on every rank. Return the exit code, or None if it had to be ended, and the seconds."""
        plan = self._plan
        self._steps += 1
        folder.mkdir(parents=True)
        meeting = {
            "MASTER_ADDR": self._nodes[0],
            "MASTER_PORT": str(20000 + (int(self._job) * 64 + self._steps) % 10000),
        }
        # It holds the user's variables.
        write_atomically(
            folder / "task.json", json.dumps({**task, "meeting": meeting, "workdir": plan["workdir"]}), private=True
        )
        # The command goes by file: srun would read a lone colon in it as the start of another job.
        argv = [
            *("srun", *plan["srun"], "--kill-on-bad-exit=1", "--input=none"),
            *(f"--output={folder}/rank-%t.out", f"--error={folder}/rank-%t.err"),
            *(*plan["container"], plan["python"], "-I", "-S", str(_HERE / "task.py"), str(folder)),
        ]
        start = time.monotonic()
        with (folder / "srun.log").open("w") as log:
            process = subprocess.Popen(argv, stdout=log, stderr=log)
        # On the first signal srun kills every rank. Timers spare `wait` the polling that would blur a short time.
        timers = [threading.Timer(timeout, process.terminate), threading.Timer(timeout + 120, process.kill)]
        try:
            for timer in timers:
                timer.start()
            code, seconds = process.wait(), time.monotonic() - start
        finally:
            for timer in timers:
                timer.cancel()
        return None if seconds >= timeout else code, seconds


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Interrupted


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _interrupt)
    Runner(json.loads(Path(sys.argv[1]).read_bytes())).run()
