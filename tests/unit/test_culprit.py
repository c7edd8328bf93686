"""From a job's logs and dumps to the rank, node and cause."""

import bz2
import csv
import gzip
import json
import lzma
import os
import pickle
from functools import partial
from pathlib import Path

import pytest
from unit.failed_jobs import FailedJob, ended, entry, frozen, idle, lost_peer, raised, timed_out, write_dump

from plugins.module_utils._base.task import Error, Task
from plugins.module_utils._diagnose.diagnosis import diagnose_text
from plugins.module_utils._diagnose.request import answer
from plugins.plugin_utils import _diagnosis_report

JOBS = Path(__file__).parent / "recordings/jobs"


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def diagnosis(*paths, warn=pytest.fail):
    unset = dict.fromkeys(("job", "selector", "namespace", "slurm_job"))
    return answer({"files": list(map(str, paths)), **unset}, Task(warn=warn))


def blamed(result):
    return result["culprit"] and tuple(result["culprit"][key] for key in ("rank", "node", "cause"))


def candidates(result):
    return [item["rank"] for item in result["candidates"]]


@pytest.mark.parametrize("pattern", ["*.log", "*"])
@pytest.mark.parametrize("row", table(JOBS / "index.tsv"), ids=lambda row: row["job"])
def test_each_recorded_job_gives_its_culprit(row, pattern):
    result = diagnosis(JOBS / row["job"] / pattern)
    assert result["job"]["size"] == int(row["ranks"])
    if row["culprit_rank"]:
        assert blamed(result)[:2] == (int(row["culprit_rank"]), row["culprit_host"])
        assert [finding["nodes"] for finding in result["findings"]] == [[row["culprit_host"]]]
        assert result["culprit"]["origin"] in ("job", "unknown")
    else:
        assert (result["culprit"], result["findings"], result["hints"]) == (None, [], [])


def test_each_shared_case_has_its_cause(shared):
    ours = {
        "slurm-time-limit": "time-limit",
        "efa-libfabric-too-old": "libfabric-too-old",
        "tcpxo-daemon-failed": "tcpx-daemon-failed",
    }
    for row in table(shared / "cases/logs/index.tsv"):
        findings = diagnosis(shared / "cases/logs" / row["file"])["findings"]
        if row["cause"].startswith("healthy"):
            assert findings == [], row["file"]
        else:
            assert ours.get(row["cause"], row["cause"]) in findings[0]["candidates"], row["file"]
    files = shared / "cases/files"
    for name in ("utf16.log", "compressed.log.xz", "nbsp.log"):
        assert blamed(diagnosis(files / f"log-{name}")) == (None, "node-a", "rdma-port-down")
    assert diagnosis(files / "log-docker-json.log")["findings"][0]["cause"] == "wrong-interface"
    assert blamed(diagnosis(files / "log-kubectl-prefix.log")) == (9, "train-worker-1", "ecc-errors")
    assert blamed(diagnosis(files / "log-torchrun-root-cause.log")) == (2, "node-a", "killed")


FAULTS = {
    "exception": (raised("data.ShardMissing: 417"), lost_peer),
    "ecc-errors": (raised("RuntimeError: CUDA error: uncorrectable ECC error encountered"), timed_out),
    "crashed": (ended(-11), lost_peer),
    "killed": (ended(-9), lost_peer),
    "exited": (ended(3), lost_peer),
    "rank-stalled": (idle, timed_out),
    "rank-silent": (frozen, timed_out),
    "collective-mismatch": (partial(timed_out, call=("ALLREDUCE", 1)), timed_out),
}


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize(("hosts", "per_host"), [(3, 1), (2, 2), (3, 4)])
def test_any_rank_is_named_in_any_layout(tmp_path, cause, hosts, per_host):
    fault, others = FAULTS[cause]
    for rank in range(hosts * per_host):
        job = FailedJob(hosts, per_host, others, {rank: fault})
        expected = rank, f"gpu-{rank // per_host + 1}", cause
        assert blamed(diagnosis(job.write(tmp_path))) == expected
        prefixed = [f"[pod/gpu-{host + 1}/main] {line}" for host in range(hosts) for line in job.log(host)]
        assert blamed(diagnose_text("\n".join(prefixed))) == expected
        job.names_hosts = True
        mixed = blamed(diagnose_text("\n".join(line for host in range(hosts) for line in job.log(host))))
        # In one file with no prefixes, a host on which no worker failed is never named.
        assert mixed == expected or (per_host == 1 and fault in (idle, frozen) and mixed in (None, (rank, None, cause)))


def test_a_rank_that_timed_out_one_collective_behind_is_a_victim(tmp_path):
    job = FailedJob(2, 2, timed_out, {0: partial(timed_out, number=9), 3: frozen})
    result = diagnosis(job.write(tmp_path))
    assert blamed(result) == (3, "gpu-2", "rank-silent")
    assert result["victims"].startswith("Ranks 0-2 only waited")


def test_a_rank_that_left_early_is_named_though_torchrun_stopped_others_unheard(tmp_path):
    job = FailedJob(3, 2, lost_peer, {2: ended(0), 5: frozen})
    assert blamed(diagnosis(job.write(tmp_path))) == (2, "gpu-2", "rank-silent")


@pytest.mark.parametrize(
    ("others", "special", "culprit", "listed"),
    [
        (timed_out, {}, None, [0, 1, 2, 3]),
        (timed_out, {1: frozen, 2: frozen}, (None, None, "rank-silent"), [1, 2]),
        (timed_out, {2: frozen, 3: frozen}, (None, "gpu-2", "rank-silent"), [2, 3]),
        (raised("KeyError: 'x'"), {}, (None, None, "exception"), [0, 1, 2, 3]),
        (lost_peer, {0: ended(-11), 3: raised("KeyError: 'x'")}, None, [0, 3]),
        (
            timed_out,
            dict.fromkeys((0, 2), partial(timed_out, call=("BROADCAST", 4))),
            (None, None, "collective-mismatch"),
            [0, 1, 2, 3],
        ),
    ],
)
def test_where_nothing_singles_a_rank_out_the_candidates_are_listed(tmp_path, others, special, culprit, listed):
    result = diagnosis(FailedJob(2, 2, others, special).write(tmp_path))
    assert (blamed(result), sorted(candidates(result)), bool(result["findings"])) == (culprit, listed, True)


def test_a_rank_whose_log_was_not_given_is_not_blamed(tmp_path):
    FailedJob(2, 1, timed_out).write(tmp_path)
    assert blamed(diagnosis(tmp_path / "gpu-2.log")) is None


def test_a_wrong_clock_blames_nobody(tmp_path):
    FailedJob(2, 1, raised("KeyError: 'x'")).write(tmp_path)
    log = tmp_path / "gpu-2.log"
    log.write_text(log.read_text().replace("09:28", "08:21"))
    assert blamed(diagnosis(tmp_path)) == (None, None, "exception")


def test_a_traceback_that_the_job_survived_is_no_fault():
    caught = ["Traceback (most recent call last):", '  File "hub.py", line 1', "TimeoutError: retrying"]
    steps = [f"[rank0]: step {step}" for step in range(5)]
    assert diagnose_text("\n".join([*caught, *steps]))["findings"] == []
    assert blamed(diagnose_text("\n".join([*steps, *caught]))) == (None, None, "exception")


def test_the_kernels_log_explains_a_silent_rank_on_its_host_only(tmp_path):
    FailedJob(3, 1, timed_out, {1: frozen}).write(tmp_path)
    line = "Jan  2 09:27:01 {} kernel: NVRM: Xid (PCI:0000:02:00): 79, pid=1, GPU has fallen off the bus.\n"
    for host, cause, origin in (("gpu-2", "gpu-lost", "hardware"), ("gpu-9", "rank-silent", "unknown")):
        (tmp_path / "syslog").write_text(line.format(host))
        result = diagnosis(tmp_path)
        assert (blamed(result), result["culprit"]["origin"]) == ((1, "gpu-2", cause), origin)


def test_a_time_limit_blames_no_node_unless_the_job_hung_before(tmp_path):
    limit = "slurmstepd: error: *** JOB 4 ON gpu-1 CANCELLED AT 2024-04-20T09:09:37 DUE TO TIME LIMIT ***"
    killed = "srun: error: gpu-2: task 1: Killed"
    result = diagnose_text("\n".join([limit, *lost_peer(0)[0], killed]))
    assert (blamed(result), result["findings"][0]["nodes"]) == ((None, None, "time-limit"), [])
    assert blamed(diagnose_text("\n".join([*timed_out(0)[0], *timed_out(2)[0], limit, killed]))) == (
        1,
        "gpu-2",
        "rank-silent",
    )


def test_the_host_in_every_complaint_is_named():
    line = "{}:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer {}<37948> with error 12, opcode 2"
    complaints = [line.format(*ends) for ends in (("a", "b"), ("c", "b"), ("b", "c"))]
    assert blamed(diagnose_text("\n".join(complaints))) == (None, "b", "rdma-unreachable")
    assert blamed(diagnose_text("\n".join(complaints[1:]))) is None


def each_line(change):
    return lambda text, host: "".join(change(line, host) + "\n" for line in text.splitlines()).encode()


FORMS = {
    ".log colours": each_line(lambda line, host: f"\x1b[1;31m{line}\x1b[0m"),
    ".log docker": each_line(lambda line, host: json.dumps({"log": line + "\n", "stream": "stderr"})),
    ".log runtime": each_line(lambda line, host: f"2027-01-02T09:27:47.1Z stderr F {line}"),
    ".log kubectl": each_line(lambda line, host: f"[pod/{host}/pytorch] {line}"),
    ".log syslog": each_line(lambda line, host: f"Jan  2 09:27:47 {host} torchrun[7]: {line}"),
    ".log srun": each_line(lambda line, host: f" {int(host[-1]) - 1}: {line}"),
    ".log no-break spaces": each_line(lambda line, host: line.replace(" ", "\xa0")),
    ".log CRLF": each_line(lambda line, host: line + "\r"),
    ".log CR": lambda text, host: text.replace("\n", "\r").encode(),
    ".log UTF-16": lambda text, host: text.encode("utf-16"),
    ".log rotated": lambda text, host: bytes(64) + text.encode(),
    ".log.gz": lambda text, host: gzip.compress(text.encode()),
    ".log.xz": lambda text, host: lzma.compress(text.encode()),
    ".LOG.BZ2": lambda text, host: bz2.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_in_any_form_gives_the_clean_logs_result(tmp_path, form):
    for job in ("python-exception", "frozen-process", "collective-mismatch", "sigkill"):
        (tmp_path / job).mkdir()
        for log in (JOBS / job).glob("*.log"):
            (tmp_path / job / (log.stem + form.split()[0])).write_bytes(FORMS[form](log.read_text(), log.stem))
        changed, clean = diagnosis(tmp_path / job), diagnosis(JOBS / job / "*.log")
        assert {**changed["culprit"], "where": ""} == {**clean["culprit"], "where": ""}
        assert (changed["victims"], changed["transports"]) == (clean["victims"], clean["transports"])


# Four groups of two, and two groups across them.
GROUPS = {
    "0": range(8),
    **{str(1 + pair): (2 * pair, 2 * pair + 1) for pair in range(4)},
    "5": (0, 2, 4, 6),
    "6": (1, 3, 5, 7),
}


def write_dumps(folder, last_calls, missing=(), as_json=False):
    """Each rank waits in its group across, unless `last_calls` gives its calls after the first ones."""
    for rank in set(range(8)) - set(missing):
        pair, across = str(1 + rank // 2), str(5 + rank % 2)
        usual = [entry(pair, 2), entry(across, 2, ended=False)]
        entries = [entry("0", 1), entry(pair, 1), entry(across, 1), *last_calls.get(rank, usual)]
        write_dump(folder, rank, GROUPS, entries, as_json)
    return folder


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("last_calls", "missing", "expected"),
    [
        ({4: [entry("3", 2, ended=False)], 5: []}, (), (5, None, "rank-stalled")),
        ({4: [entry("3", 2, ended=False)], 5: []}, (0, 1), (5, None, "rank-stalled")),
        ({4: [entry("3", 2, ended=False)]}, (5,), (5, None, "rank-silent")),
        (
            {3: [entry("2", 2), entry("6", 2, ended=False, operation="all_gather")]},
            (),
            (3, None, "collective-mismatch"),
        ),
        ({3: [entry("2", 2), entry("6", 2, ended=False, created=700)]}, (), (3, None, "rank-stalled")),
    ],
)
def test_dumps_are_followed_through_several_groups(tmp_path, as_json, last_calls, missing, expected):
    assert blamed(diagnosis(write_dumps(tmp_path, last_calls, missing, as_json))) == expected


def test_a_group_that_is_stuck_with_all_its_members_gives_the_candidates(tmp_path):
    result = diagnosis(write_dumps(tmp_path, {rank: [entry("3", 2, ended=False)] for rank in (4, 5)}))
    assert (blamed(result), candidates(result), result["findings"][0]["cause"]) == (None, [4, 5], "network-stalled")


def test_dumps_in_which_every_call_ended_show_nothing(tmp_path):
    assert diagnosis(write_dumps(tmp_path, {rank: [] for rank in range(8)}, missing=[7]))["findings"] == []


def test_many_dumps_are_loaded_side_by_side_with_the_same_results(tmp_path):
    calls, warnings = [entry("0", 1), entry("0", 2, ended=False)], []
    for rank in range(40):
        write_dump(tmp_path, rank, {"0": range(40)}, calls[:1] if rank == 33 else calls)
    (tmp_path / "nccl_trace_rank_40").write_bytes(pickle.dumps({"entries": []})[:9])
    assert blamed(diagnosis(tmp_path, warn=warnings.append)) == (33, None, "rank-stalled")
    assert "nccl_trace_rank_40. It is no whole" in warnings[0]
    (tmp_path / "nccl_trace_rank_40").write_bytes(pickle.dumps({"entries": [ValueError()]}))
    with pytest.raises(Error, match=r"names the class builtins\.ValueError"):
        diagnosis(tmp_path)


def test_a_pickle_that_names_a_class_is_refused_and_half_a_dump_is_passed_over(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    dump = write_dumps(tmp_path, {4: [entry("3", 2, ended=False)]}) / "nccl_trace_rank_5"
    dump.write_bytes(dump.read_bytes()[:300])
    warnings = []
    assert blamed(diagnosis(tmp_path, warn=warnings.append)) == (5, None, "rank-silent")
    assert "no whole flight recorder dump" in warnings[0]
    dump.write_bytes(pickle.dumps({"entries": [Trap()]}))
    with pytest.raises(Error, match=r"names the class posix\.mkdir"):
        diagnosis(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_files_keep_the_stored_format_and_a_logs_text_stays_text(tmp_path):
    result = diagnosis(FailedJob(2, 2, lost_peer, {1: raised("KeyError: <script>")}).write(tmp_path))
    del result["logs"], result["summary"]
    _diagnosis_report.write(tmp_path, result)
    page, written = (tmp_path / "diagnosis.html").read_text(), json.loads((tmp_path / "diagnosis.json").read_text())
    assert ("<script>" in page, "&lt;script&gt;" in page, "<circle" in page) == (False, True, True)
    stored = json.loads((JOBS.parents[1] / "stored/diagnosis.v1.json").read_text())
    for part in (
        lambda whole: whole,
        lambda whole: whole["culprit"],
        lambda whole: whole["job"],
        lambda whole: whole["ranks"][0],
    ):
        assert part(stored).keys() <= part(written).keys()
