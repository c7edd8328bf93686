import json
import shutil
from pathlib import Path

import pytest
from unit.builders import params

from plugins.module_utils._base.task import Error
from plugins.module_utils._slurm.commands import Host, minutes
from plugins.module_utils._slurm.placement import Placement
from plugins.module_utils._sweep.folder import Folder
from plugins.modules import slurm_sweep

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
    ],
)
def test_a_bad_sweep_is_refused(given, message):
    with pytest.raises(Error) as error:
        cases(**given)
    assert message in str(error.value)


def test_a_stored_folder_of_format_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(STORED / "sweep.v1", tmp_path / "sweep")
    assert [Folder(str(tmp_path), "sweep").record(case)["state"] for case in cases()] == ["ok", "failed"]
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
