"""suite, search and triage on cases whose inputs mean something."""

import numpy as np
import pytest
from support import MATMUL, matmul_file, tensor

from pytest_ascendop.cases.load import load_cases
from pytest_ascendop.model import Settings
from pytest_ascendop.runner.run import execute

CODE = """
import numpy as np
def scatter(cache, rows, slots):
    out = cache.copy()
    out[slots] = rows
    return out
def experts(x, w, ends, skipped=None):
    y = np.zeros((len(x), w.shape[2]), x.dtype)
    for e, (start, stop) in enumerate(zip([0, *ends[:-1]], ends)):
        if e != skipped:
            y[start:stop] = x[start:stop] @ w[e]
    return y
def skips(x, w, ends): return experts(x, w, ends, 1)
def top(x): return x.max(-1)
def from_zero(x): return np.maximum(top(x), 0)
def scaled(x, s): return x * s[0]
def long_rows(x, s): return scaled(x, s) * np.float32(x.shape[1] <= 65536)
def fifth(x): return np.sort(x)[:, 4]
def scores(x): return (x @ x.T).sum(-1)
"""


def write(project, reference, kernel, inputs, output, **more):
    project.write("f.py", CODE)
    case = {"name": "c", "reference": f"f.py:{reference}", "kernel": f"f.py:{kernel}", "inputs": inputs, **more}
    project.write("cases/c.json", {"version": 1, "op": "f", "cases": [{**case, "outputs": {"y": output}}]})


def suite(project):
    made = project.ascendop("suite", "cases/c.json", "-o", "new/s.json")
    assert made.code == 0, made.text
    return load_cases(project.root / "new/s.json", project.root)


def failing(cases):
    return [x for x in cases if execute(x, Settings(diagnose=False)).result.status != "passed"]


@pytest.mark.parametrize("data", [{"values": [30, 2, 17]}, {"file": "slots.npy"}, {"integers": [0, 30]}])
def test_a_scatters_suite_keeps_its_indices_valid_and_its_view(project, data):
    np.save(project.root / "slots.npy", np.array([30, 2, 17], np.int32))
    rows = tensor("T", "H", strides=[64, 1])
    inputs = {"cache": tensor("P", "H"), "rows": rows, "slots": tensor("T", dtype="int32", data=data)}
    write(project, "scatter", "scatter", inputs, tensor("P", "H"), dims={"P": 40, "T": 3, "H": 16})
    cases = suite(project)
    assert failing(cases) == []
    assert all(x.inputs["slots"].data.keys() == data.keys() and x.inputs["rows"].strides == (64, 1) for x in cases)
    assert min(x.dims["P"] for x in cases) == 31
    assert {1, 17} <= {x.dims["H"] for x in cases if x.dims["T"] > 1} <= set(range(65))


def test_a_suite_has_negative_rows_ties_and_long_thin_sizes(project):
    write(project, "top", "from_zero", {"x": tensor("M", "N")}, tensor("M"), dims={"M": 16, "N": 64})
    cases = suite(project)
    assert "c_special_all_negative" in {x.name for x in failing(cases)}
    assert "c_special_ties" in {x.name for x in cases}
    long = {x.inputs["x"].shape for x in cases if x.name == "c_boundary_long"}
    assert long == {(4099, 2), (2, 4099), (65539, 2), (2, 65539)}


def test_a_suite_has_no_size_that_the_reference_refuses(project):
    write(project, "fifth", "fifth", {"x": tensor("M", "N")}, tensor("M"), dims={"M": 16, "N": 64})
    cases = suite(project)
    assert min(x.dims["M"] for x in cases) == 1
    assert min(x.dims["N"] for x in cases) == 15


def test_a_length_whose_square_is_computed_stays_affordable(project):
    write(project, "scores", "scores", {"x": tensor("M", "N")}, tensor("M"), dims={"M": 16, "N": 64})
    cases = suite(project)
    assert [max(x.dims[name] for x in cases) for name in "MN"] == [4099, 65539]


def test_a_search_varies_what_given_values_do_not_fix_and_reaches_a_long_row(project):
    inputs = {"x": tensor("M", "N"), "s": tensor(1, data={"values": [3]})}
    search = {"M": [1, 70000], "N": [1, 70000], "max_elements": 140000}
    write(project, "scaled", "long_rows", inputs, tensor("M", "N"), search=search)
    result = project.pytest("--ascend-examples=9").results["c"]
    assert result["status"] == "failed"
    assert result["dims"] == {"M": 1, "N": 65537}


def test_triage_does_not_blame_a_tail_for_a_skipped_expert(project):
    ends = tensor("E", dtype="int64", data={"values": [10, 25, 40]})
    inputs = {"x": tensor("M", "K"), "w": tensor("E", "K", "N"), "ends": ends}
    write(project, "experts", "skips", inputs, tensor("M", "N"), dims={"M": 40, "K": 21, "N": 16, "E": 3})
    finished = project.ascendop("triage", "cases/c.json", "--json")
    assert finished.code == 1
    assert finished.json["steps"][3]["state"] == "clear"
    assert "tail blocks" not in finished.json["conclusion"]


def test_triage_runs_on_a_chip_that_is_not_modelled(project):
    project.write("k.py", MATMUL + "def off(a, b):\n    return matmul_bias(a, b) + 1\n")
    case = {"name": "m", "kernel": "k.py:off", "soc": "Ascend950", "tiling": {"baseM": 16}, "template": "MDL"}
    project.write("m.json", matmul_file(case))
    finished = project.ascendop("triage", "m.json", "--json")
    assert finished.code == 1, finished.text
    assert all("no model of this chip" in finished.json["steps"][n]["detail"] for n in (1, 4))
