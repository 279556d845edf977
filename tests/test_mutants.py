"""coverage for an operator that has no emulator."""

import pytest
from support import tensor

from pytest_ascendop.cases.load import load_cases
from pytest_ascendop.model import Settings
from pytest_ascendop.runner.run import execute

NUMPY = """import numpy as np
def norm(x):
    mean_square = (x * x).mean(-1, keepdims=True)
    shifted = mean_square + 1e-6
    return x / np.sqrt(shifted)
"""
TORCH = """import torch
def norm(x: torch.Tensor):
    mean_square = x.float().pow(2).mean(-1, keepdim=True)
    shifted = mean_square + 1e-6
    return (x.float() * torch.rsqrt(shifted)).to(x.dtype)
"""
KERNELS = """import numpy as np
def right(x, eps=1e-6):
    wide = x.astype("f4")
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + np.float32(eps))).astype(x.dtype)
def no_eps(x): return right(x, 0)
"""


def write(project, reference, kernel, **more):
    project.write("refs/norm.py", reference)
    project.write("k.py", KERNELS)
    half = tensor("M", "N", dtype="float16")
    case = {"name": "c", "kernel": f"k.py:{kernel}", "dims": {"M": 4, "N": 64}, "inputs": {"x": half}, **more}
    project.write("cases/c.json", {"version": 1, "op": "norm", "cases": [{**case, "outputs": {"y": half}}]})


def statuses(project, name):
    return {execute(x, Settings(diagnose=False)).result.status for x in load_cases(project.root / name, project.root)}


@pytest.mark.parametrize("reference", [NUMPY, TORCH], ids=["numpy", "torch"])
def test_a_missing_epsilon_is_named_by_line_and_the_proposals_catch_it(project, reference):
    if reference is TORCH:
        pytest.importorskip("torch")
    write(project, reference, "no_eps")
    assert statuses(project, "cases/c.json") == {"passed"}
    missed = project.ascendop("coverage", "-o", "cases/more.json")
    assert missed.code == 1
    assert "refs/norm.py:4: no case would notice that `+ 1e-06` is skipped" in missed.text
    assert "failed" in statuses(project, "cases/more.json")
    project.write("cases/more.json", (project.root / "cases/more.json").read_text().replace("no_eps", "right"))
    assert statuses(project, "cases/more.json") == {"passed"}
    mended = project.ascendop("coverage", "--json")
    on_the_line = [x for x in mended.json["operators"][0]["mutants"] if x["line"] == 4 and "skipped" in x["message"]]
    assert mended.code == 0
    assert [x["state"] for x in on_the_line] == ["caught"]


def test_an_edit_that_changes_nothing_is_no_gap(project):
    project.doubling({"name": "c"}, {"name": "s", "search": {"N": [1, 99]}})
    project.write("refs/double.py", "def double(x):\n    y = 2 * x\n    return y + abs(abs(x)) - abs(x)\n")
    finished = project.ascendop("coverage")
    assert finished.code == 0, finished.text
    assert "no case would notice" not in finished.text, finished.text
    states = {(x["line"], x["state"]) for x in project.ascendop("coverage", "--json").json["operators"][0]["mutants"]}
    assert (2, "caught") in states
    assert {state for _, state in states} == {"caught", "equivalent"}
