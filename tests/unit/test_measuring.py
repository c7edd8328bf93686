"""The code that measures a GPU, run on the CPU at small sizes, with faults planted under it."""

import itertools
import subprocess
import sys

import pytest
import torch
from unit.builders import on_the_node

from lab.layout import ROOT
from plugins.module_utils._probe.plan.checks import Source, checks_from

figures, training, memory = map(on_the_node, ("figures", "training", "memory"))
CPU, ROOM = torch.device("cpu"), 4 << 20


def measure(monkeypatch):
    monkeypatch.setattr(figures.machine, "cards", lambda bus: [{"bus": bus}])
    monkeypatch.setattr(figures.burn, "_BLOCK_SECONDS", 0.01)
    load = {"delay": 0, "seconds": 0.05, "shared": False, "bus": "0000:41:00.0"}
    return figures.measure(figures.Gpu(CPU, training.Product(CPU), load, ROOM))


def plant(monkeypatch, function, when):
    """Flip one bit in the result of each call of a torch function that `when` picks, given its number and result."""
    real, calls = getattr(torch, function), itertools.count()

    def faulty(*arguments, out=None):
        result = real(*arguments, out=out)
        if out is not None and out.shape != (64, 64) and when(next(calls)):
            out.view(torch.int64).view(-1)[123] ^= 1 << 3
        return result

    monkeypatch.setattr(torch, function, faulty)


def test_every_check_has_its_figure_and_nothing_is_wrong(monkeypatch):
    result, again = measure(monkeypatch), measure(monkeypatch)
    assert result["figures"].keys() == {check.name for check in checks_from(Source.EACH_GPU)}
    assert [name for name, value in result["figures"].items() if not value > 0] == ["wrong_products", "wrong_blocks"]
    assert 0.9 * ROOM <= result["figures"]["tested_gib"] * 2**30 < ROOM
    assert (result["digest"], result["cards"]) == (again["digest"], [{"bus": "0000:41:00.0"}])


@pytest.mark.parametrize("write", [0, 100, 243])
def test_one_flipped_bit_is_found(monkeypatch, write):
    plant(monkeypatch, "bitwise_xor", lambda number: number == write)
    found = measure(monkeypatch)["figures"]
    assert (found["wrong_blocks"], found["wrong_products"]) == (1, 0)


def test_one_wrong_product_among_many_is_found(monkeypatch):
    plant(monkeypatch, "mm", lambda number: number == 3)
    found = measure(monkeypatch)["figures"]
    assert (found["wrong_blocks"], found["wrong_products"]) == (0, 1)


def test_a_damaged_factor_changes_the_digest(monkeypatch):
    healthy, real = measure(monkeypatch)["digest"], torch.randn

    def damaged(*arguments, **options):
        matrix = real(*arguments, **options)
        matrix[5, 5] += 1
        return matrix

    monkeypatch.setattr(torch, "randn", damaged)
    digest = measure(monkeypatch)["digest"]
    assert (digest["method"] == healthy["method"], digest["value"] == healthy["value"]) == (True, False)


def test_products_that_never_repeat_on_rocm_are_not_judged(monkeypatch):
    plant(monkeypatch, "mm", lambda number: True)
    assert measure(monkeypatch)["figures"]["wrong_products"] > 1
    monkeypatch.setattr(torch.version, "hip", "6.4")
    result = measure(monkeypatch)
    assert ("wrong_products" in result["figures"], "digest" in result) == (False, False)


def test_memory_that_runs_out_is_no_fault(monkeypatch):
    real, calls = torch.empty_like, itertools.count()

    def scarce(tensor):
        if tensor.dtype != torch.int64 or next(calls) == 10:
            raise torch.cuda.OutOfMemoryError
        return real(tensor)

    monkeypatch.setattr(torch, "empty_like", scarce)
    found = measure(monkeypatch)["figures"]
    assert (found["tested_gib"] * 2**30, found["wrong_blocks"]) == (9 * ROOM / 64, 0)
    assert not {"memory_gbs", "burn_tflops"} & found.keys()


SPARES = """
import agent, os
prepared = []
def work(job, gpu, rank, listener, report):
    return {"error": f"{bool(prepared)} {listener is not None}"}
one = agent.Agent("a", work, lambda: prepared.append(1), 60)
def run(number, meeting, spares):
    job = {"ranks": [(0, 0), (1, 1)], "meeting": meeting, "timeout": 60, "spares": spares}
    one._obey({"op": "run", "number": number, "job": job})
    for child in one._jobs[number].children:
        while child.running:
            child.read()
        print(child.state["error"])
    one.clear()
run(1, None, 2)
run(2, {"exercise": {"ddp": False}}, 0)
run(3, {"exercise": {"ddp": True}}, 0)
run(4, {"exercise": {"ddp": True}}, 0)
"""


def test_the_ddp_step_gets_the_children_that_prepared_for_it():
    lines = subprocess.check_output([sys.executable, "-u", "-c", SPARES], cwd=ROOT / "probe", text=True).splitlines()
    plain = ["False True", "False False"]
    assert lines == ["False False", "False False", *plain, "True True", "True False", *plain]
