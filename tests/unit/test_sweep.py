import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from unit.builders import on_the_node, params

from plugins.module_utils._base.task import Error
from plugins.module_utils._slurm.commands import Host, minutes
from plugins.module_utils._slurm.placement import Placement
from plugins.module_utils._sweep.folder import Folder
from plugins.modules import slurm_sweep
from plugins.plugin_utils import _sweep_results

STORED = Path(__file__).parent / "stored"


def cases(**given):
    return slurm_sweep.parse(
        params(slurm_sweep, **{"command": ["run", "{size}"], "matrix": {"size": [1, 2]}, **given})
    ).cases


def ids(**given):
    return [case.id for case in cases(**given)]


def test_a_surveys_text_gives_the_same_cases():
    assert ids(matrix='{"size": "1, 2"}', nodes="1") == ids()


def test_only_what_a_result_depends_on_makes_new_cases():
    assert ids(case_timeout=5, metrics={"a": "b"}, account="x") == ids() == ids(matrix={"size": [1, 2, 3]})[:2]
    for change in (
        {"env": {"A": 1}},
        {"modules": "cuda/13"},
        {"nodes": 2},
        {"profiler": "nsys"},
        {"constraint": "h100"},
    ):
        assert not set(ids(**change)) & set(ids())


def test_other_braces_stay_and_a_value_is_filled_in_once():
    (case,) = cases(
        command=["run", '{"a": {x}}', "{size}", "{gpus}"], matrix={"size": ["{gpus}"]}, nodes=2, gpus_per_node=4
    )
    assert case.argv == ["run", '{"a": {x}}', "{gpus}", "8"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"matrix": {name: list(range(1000)) for name in "abcde"}}, "the limit is 10000"),
        ({"command": "python bench.py"}, "list of words"),
        ({"command": ["run", {"size": None}]}, "placeholders in quotes"),
        ({"command": ["run", "{sise}"]}, "Did you mean {size}?"),
        ({"exclude": [{"size": 3}]}, "which the matrix lacks"),
        ({"matrix": {"size": []}}, "needs a list"),
        ({"matrix": {"size": [1], "nodes": [0]}}, "nodes at least 1"),
        ({"name": "../up"}, "letters, digits"),
        ({"time_limit": "2 hours"}, "Write minutes"),
        (yaml.safe_load("time_limit: 1:30:00"), 'Put it in quotes: "1:30:00"'),
    ],
)
def test_a_bad_sweep_is_refused(given, message):
    with pytest.raises(Error) as error:
        cases(**given)
    assert message in str(error.value)


def test_a_stored_folder_of_format_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(STORED / "sweep.v1", tmp_path / "sweep")
    assert [Folder(str(tmp_path), "sweep").record(case.id)["state"] for case in cases()] == ["ok", "failed"]
    (tmp_path / "sweep/sweep.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(Error, match="format version 2"):
        Folder(str(tmp_path), "sweep")


@pytest.mark.parametrize(
    ("text", "expected"), [("90", 90), ("1:30", 2), ("04:00:00", 240), ("2-12", 3600), ("infinite", None)]
)
def test_slurms_times(text, expected):
    assert minutes(text) == expected


@pytest.mark.parametrize(("gres", "gpus"), [("gpu:8", 8), ("gpu:a100:4(S:0-1),gpu:v100:2,mps:400", 6), ("(null)", 0)])
def test_slurms_gpu_counts(gres, gpus):
    assert Host("n", "p", "idle", gres, "", "", "").gpus == gpus


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("pyxis", (["--container-image=i", "--container-mounts=/a:/b,/s:/s"], [])),
        ("apptainer-rocm", ([], ["apptainer", "exec", "--rocm", "--bind", "/a:/b,/s:/s", "i"])),
    ],
)
def test_containers_get_the_sweeps_folder(runtime, expected):
    given = params(slurm_sweep, command=["x"], container_image="i", container_runtime=runtime, container_mounts="/a:/b")
    assert Placement.from_params(given).in_container(["/s"]) == expected


@pytest.mark.parametrize(
    ("text", "result", "error"),
    [
        ('{"a": 1e999, "b": NaN, "c": 1.5}', {"a": None, "b": None, "c": 1.5}, ""),
        ("[" * 985 + "]" * 985, None, "nested"),
        ("[" * 40 + "]" * 40, None, "nested"),
        (json.dumps({"a": "x" * 70_000}), None, "64 KiB"),
        ("x" * 70_000 + '\n{"a": 1}', {"a": 1}, ""),
    ],
    ids=["infinite", "very deep", "deep", "long", "after a long log"],
)
def test_an_odd_result_is_kept_as_plain_json_or_left_out_with_the_reason(tmp_path, text, result, error):
    (tmp_path / "rank-0.out").write_text(f"warming up\n{text}\n")
    record = on_the_node("runner", "sweep").read_result(tmp_path / "rank-0.out", whole_file=False)
    assert (record["result"], bool(error)) == (result, "result_error" in record)
    assert error in record.get("result_error", "")


def test_odd_results_that_an_earlier_release_stored_still_open(tmp_path):
    shutil.copytree(STORED / "sweep.v1", tmp_path / "sweep")
    first, second = cases()
    for case, result in ((first, '{"a": Infinity}'), (second, "[" * 500 + "]" * 500)):
        (tmp_path / "sweep/cases" / case.id / "record.json").write_text(f'{{"state": "ok", "result": {result}}}')
    folder = Folder(str(tmp_path), "sweep")
    assert [folder.record(case.id)["result"] for case in (first, second)] == [{"a": None}, None]


def test_the_chart_breaks_at_a_failed_case_and_is_logarithmic_over_a_wide_range(tmp_path):
    seconds = {1: 0.1, 2: 1, 3: None, 4: 100}
    rows = [
        {"params": {"size": size}, "state": "ok" if time else "oom", "seconds": time, "metrics": {}}
        for size, time in seconds.items()
    ]
    sweep = {"name": "s", "cluster": "c", "folder": "f", "problems": [], "counts": {"ok": 3}, "cases": rows}
    _sweep_results.write(sweep, tmp_path, None)
    lines = re.findall(r'<polyline points="(.*?) "', (tmp_path / "slurm_sweep.html").read_text())
    assert [[point.split(",")[1] for point in line.split()] for line in lines] == [["245.0", "168.3"], ["15.0"]]
