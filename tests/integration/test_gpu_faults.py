"""Cards of both vendors that call themselves sick, and the burn-in."""

import csv
import json
import os
import signal

import pytest

from lab.layout import TORCH_PYTHON
from lab.shell import until

LAB = "--nodes 6 --gpus mixed --slurm"
AMD, NVIDIA = "gpu-2", "gpu-5"


def rows(lab):
    with (lab.reports / "ddp_probe_gpus.csv").open() as file:
        return {(row["node"], row["index"]): row for row in csv.DictReader(file)}


def read_until(process, words):
    assert any(words in line for line in process.stdout)


def test_healthy_cards_are_listed_and_a_power_limit_is_a_hint(lab, fault):
    fault("gpu", NVIDIA, "power-limit")
    play = lab.probe().passed()
    # The nodes share this machine's cores, so any pair may be slow once.
    hints = [hint for hint in play.report["hints"] if hint["cause"] not in ("speed-unsteady", "congestion")]
    assert [(hint["nodes"], hint["cause"]) for hint in hints] == [([NVIDIA], "power-limited")]
    assert [row["serial"] for row in rows(lab).values()] == [f"gpu-{n}-card-{k}" for n in range(1, 7) for k in (0, 1)]


@pytest.mark.parametrize(
    ("launcher", "on_amd", "on_nvidia"),
    [
        ("kubernetes", ("ecc", "ecc-errors"), ("remap-failed", "memory-failed")),
        ("kubernetes", ("pcie", "pcie-degraded"), ("link", "gpu-links-down")),
        ("ssh", ("remap-pending", "reset-needed"), ("thermal", "gpu-slowdown")),
    ],
)
def test_a_sick_card_is_named_on_both_vendors(lab, fault, launcher, on_amd, on_nvidia):
    fault("gpu", AMD, on_amd[0])
    fault("gpu", NVIDIA, on_nvidia[0])
    play = lab.probe(
        ddp_probe_launcher=launcher,
        ddp_probe_python=TORCH_PYTHON if launcher == "ssh" else "python3",
        ddp_probe_nodes=[f"gpu-{n}" for n in range(1, 7)],
    ).failed()
    assert (play.found, list(play.unhealthy)) == (
        [("gpu", [AMD], on_amd[1]), ("gpu", [NVIDIA], on_nvidia[1])],
        [AMD, NVIDIA],
    )
    for finding in play.report["findings"]:
        assert finding["evidence"].startswith("GPU 1 (bus 0000")
        assert f"42:00.0, serial {finding['nodes'][0]}-card-1)" in finding["evidence"]
    blamed = {place: row["causes"] for place, row in rows(lab).items() if row["causes"]}
    assert blamed == {(AMD, "1"): on_amd[1], (NVIDIA, "1"): on_nvidia[1]}


def test_a_burn_in_names_a_fault_that_starts_during_it(lab, fault):
    process = lab.start("playbooks/probe.yml", ddp_probe_duration="15s", ddp_probe_nodes="gpu-4,gpu-5,gpu-6")
    read_until(process, "Burn-in: ")
    fault("gpu", NVIDIA, "ecc")
    play = lab.finish(process).failed("2 nodes still passing")
    assert (play.found, play.unhealthy) == ([("gpu", [NVIDIA], "ecc-errors")], {NVIDIA: "faulty"})
    burn_in = play.report["burn_in"]
    errors = [point["figures"]["uncorrected_errors"].get(NVIDIA) for point in burn_in["curves"]]
    assert (errors[:2], errors.count(2), burn_in["seconds"] >= 15) == ([0, 0], 1, True)
    assert "<h2>Burn-in</h2>" in (lab.reports / "ddp_probe.html").read_text()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_burn_in_writes_its_report_and_gives_the_nodes_back(lab, how):
    process = lab.start("playbooks/probe.yml", ddp_probe_duration="8h", ddp_probe_nodes="gpu-1,gpu-2")
    read_until(process, "Burn-in: ")
    os.kill(process.pid, how)
    process.communicate()
    until("the reports", (lab.reports / "ddp_probe_gpus.csv").exists)
    report = json.loads((lab.reports / "ddp_probe.json").read_text())
    assert (report["verdict"], [problem["cause"] for problem in report["problems"]]) == (
        "inconclusive",
        ["interrupted"],
    )
    assert (report["burn_in"]["interrupted"], report["burn_in"]["cycles"] > 0) == (True, True)
    until("the pods to go", lambda: not lab.names("pods", "-A", "-l", "gpuready.cluster/run"))
