"""Logs and dumps of jobs of any size that failed in a chosen way, in the forms of recordings/jobs."""

import json
import pickle
from dataclasses import dataclass, field

CLOSED = "NCCL error: remote process exited or there was a network error, NCCL version 2.28.9"
USUAL = ("ALLREDUCE", 91392)


def glog(rank, text, time="09:27:47"):
    return f"[rank{rank}]:[E102 {time}.112510725 ProcessGroupNCCL.cpp:689] {text}"


def work(number, call):
    return f"WorkNCCL(SeqNum={number}, OpType={call[0]}, NumelIn={call[1]}, NumelOut={call[1]}, Timeout(ms)=30000)"


def status(rank, words, enqueued, completed):
    counts = f"last enqueued work: {enqueued}, last completed work: {completed}"
    return glog(rank, f"[PG ID 0 PG GUID 0(default_pg) Rank {rank}] {words} {counts}")


def timed_out(rank, number=10, call=USUAL):
    text = f"[Rank {rank}] Watchdog caught collective operation timeout: {work(number, call)} ran for 30010 ms"
    return [glog(rank, text), status(rank, "failure detected by watchdog. PG status:", number, number - 1)], -6


def lost_peer(rank):
    return [
        glog(rank, f"[Rank {rank}] Collective {work(10, USUAL)} raised the following async exception: {CLOSED}")
    ], -6


def raised(text):
    lines = ("Traceback (most recent call last):", '  File "train.py", line 24, in <module>', "    load()", text)
    return lambda rank: ([f"[rank{rank}]: {line}" for line in lines], 1)


def ended(code):
    return lambda rank: ([], code)


def idle(rank):
    return [status(rank, "Received a dump signal due to a collective timeout.", 9, 9)], None


def frozen(rank):
    return [], None


@dataclass
class FailedJob:
    """Each rank's behaviour gives its lines and its exit code. With no code, torchrun has to end it."""

    hosts: int
    per_host: int
    others: object
    special: dict = field(default_factory=dict)
    names_hosts: bool = False

    def log(self, host):
        lines, codes = ["step 3 loss 0.33"], {}
        for rank in range(host * self.per_host, (host + 1) * self.per_host):
            own, codes[rank] = self.special.get(rank, self.others)(rank)
            lines += own
        launcher = "0102 09:28:48.753000 696 torch/distributed/elastic/multiprocessing/api.py:1012]"
        lines += [
            f"W{launcher} Sending process {self.pid(rank)} closing signal SIGTERM"
            for rank, code in codes.items()
            if code is None
        ]
        failed = [rank for rank, code in codes.items() if code]
        if failed:
            root = min(failed, key=lambda rank: rank not in self.special)
            lines.append(
                f"E{launcher} failed (exitcode: {codes[root]}) local_rank: {root % self.per_host} (pid: "
                f"{self.pid(root)}) of binary: python3"
            )
            lines += ["torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "=" * 50, "Failures:"]
            lines += [
                line
                for rank, code in codes.items()
                if rank != root and code != 0
                for line in self._entry(rank, code or -15)
            ]
            lines += ["Root Cause (first observed failure):", *self._entry(root, codes[root]), "=" * 50]
        return lines

    def pid(self, rank):
        # Containers give every host the same ones.
        return 800 + rank % self.per_host

    def _entry(self, rank, code):
        host = f"gpu-{rank // self.per_host + 1}" if self.names_hosts else "localhost"
        return [
            "[0]:",
            "  time      : 2027-01-02_09:28:48",
            f"  host      : {host}",
            f"  rank      : {rank} (local_rank: {rank % self.per_host})",
            f"  exitcode  : {code} (pid: {self.pid(rank)})",
        ]

    def write(self, folder):
        for host in range(self.hosts):
            (folder / f"gpu-{host + 1}.log").write_text("\n".join(self.log(host)) + "\n")
        return folder


def entry(group, number, ended=True, operation="all_reduce", elements=91392, created=None):
    return {
        "frames": [{"name": "step", "filename": "/workspace/train.py", "line": 24}],
        "record_id": number - 1,
        "pg_id": int(group),
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "thread_name": "python3",
        "thread_id": "1",
        "collective_seq_id": number,
        "p2p_seq_id": 0,
        "op_id": number,
        "profiling_name": f"nccl:{operation}",
        "time_created_ns": int(1.8e18 + 1e9 * (number if created is None else created)),
        "input_sizes": [[elements]],
        "input_dtypes": ["Float"],
        "output_sizes": [[elements]],
        "output_dtypes": ["Float"],
        "state": "completed" if ended else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": None,
        "retired": ended,
        "timeout_ms": 30000,
        "is_p2p": False,
    }


def write_dump(folder, rank, groups, entries, as_json=False):
    config = {
        name: {"name": name, "desc": "default_pg" if name == "0" else "undefined", "ranks": str(list(members))}
        for name, members in groups.items()
        if rank in members
    }
    dump = {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": entries}
    data = json.dumps(dump, sort_keys=True).encode() if as_json else pickle.dumps(dump, 2)
    (folder / f"nccl_trace_rank_{rank}{'.json' if as_json else ''}").write_bytes(data)
