"""In-place outputs, lists, views and dependent inputs, from the case file to a replay."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import tensor

from pytest_ascendop.cases.build import resize
from pytest_ascendop.cases.load import cases_of, load_cases
from pytest_ascendop.cases.write import case_entry
from pytest_ascendop.explore.run import run_case
from pytest_ascendop.model import Search, Settings
from pytest_ascendop.runner.inputs import with_inputs
from pytest_ascendop.runner.run import execute

CODE = """
    import numpy as np

    def scatter(cache, rows, slots, scale):
        cache[slots] = scale * (rows[0] + rows[1])

    def right(cache, rows, slots, scale):
        for i, slot in enumerate(slots):
            cache[slot] = scale * (rows[0][i] + rows[1][i])

    def wrong(cache, rows, slots, scale):
        cache[slots] = scale * rows[0]

    def prepare(slots, scale, step, P, rng):
        return {"slots": P - 1 - slots, "scale": np.float64(scale * step + rng.integers(1, 1000))}

    def unknown(): return {"slot": 0}
    def reshaped(slots): return {"slots": slots[1:]}
    def short(rows): return {"rows": rows[:1]}
    def fractional(slots): return {"slots": slots + 0.5}
    def nothing(): pass
"""
UNPACKING_KERNEL = """
def f(w, s):
    values = (w << (28 - 4 * np.arange(8, dtype=np.int32))) >> 28
    return values.astype(np.float32) * s.astype(np.float32), np.zeros(s.shape, np.float32)
"""
DEFAULTS = {
    "dims": {"P": 9, "T": 3, "H": 4},
    "inputs": {
        "cache": tensor("P", "H", strides=["3 * H", 1], offset="H"),
        "rows": [tensor("T", "H"), tensor("T", "H")],
        "slots": tensor("T", dtype="int32", data={"integers": [0, "P - 1"], "distinct": True}),
    },
    "outputs": {"cache": {}},
    "attrs": {"scale": 2, "step": 3},
    "reference": "code.py:scatter",
    "kernel": "code.py:right",
    "prepare": "code.py:prepare",
}


def document(*cases):
    return {"version": 1, "op": "scatter", "defaults": DEFAULTS, "cases": list(cases)}


def loaded(root=Path(), **entry):
    return cases_of(document({"name": "c", **entry}), root / "c.json", root)


def write(project, *cases):
    project.write("code.py", CODE)
    project.write("cases/scatter.json", document(*cases))


def drawn(shape, data, seed=1, **more):
    inputs = {"slots": tensor(*shape, dtype="int32", data=data, **more)}
    return with_inputs(loaded(inputs=inputs, prepare=None, seed=seed)[0])[1]["slots"]


def test_a_case_is_resized_and_written_back():
    (case,) = loaded(sweep={"axes": [[0, 1]]}, outputs={"rows": {"compare": False}}, inputs={"rows": {"dtype": "fp16"}})
    assert case.id == "scatter/c[axes=[0,1]]"
    assert [(name, x.compare) for name, x in case.outputs.items()] == [
        ("cache", True),
        ("rows[0]", False),
        ("rows[1]", False),
    ]
    assert case.inputs["rows[1]"].dtype == "float16"
    cache = resize(case, {"H": 5}).outputs["cache"]
    assert cache.shape == (9, 5)
    assert cache.strides == (15, 1)
    assert cache.offset == 5
    assert cases_of({"version": 1, "op": "scatter", "cases": [case_entry(case)]}, case.source, case.root) == [case]


def test_a_sweep_expands_and_a_case_may_pin_it():
    cases = [{"name": "all"}, {"name": "one", "attrs": {"causal": False}}, {"name": "rows", "sweep": [{"w": [1]}]}]
    swept = {**document(*cases), "defaults": {**DEFAULTS, "attrs": {}, "sweep": {"causal": [True, None]}}}
    assert {x.label: x.attrs for x in cases_of(swept, Path("c.json"), Path())} == {
        "all[causal=true]": {"causal": True},
        "all[causal=null]": {},
        "one": {"causal": False},
        "rows[causal=true,w=[1]]": {"causal": True, "w": [1]},
        "rows[causal=null,w=[1]]": {"w": [1]},
    }


@pytest.mark.parametrize("high", ["P - 4", "5 * P"])
def test_distinct_rows(high):
    data = {"integers": ["-T", high], "distinct": True}
    values = drawn([300, 9], data)
    assert all(len(set(row)) == 9 for row in values.tolist())
    assert set(values.flat) == set(range(-3, 6 if high == "P - 4" else 46))
    assert np.array_equal(values, drawn([300, 9], data))
    assert not np.array_equal(values, drawn([300, 9], data, seed=2))


def test_cumulative_ends_rise_to_the_total_and_some_groups_are_empty():
    sizes = np.diff(drawn([200, 4], {"cumulative": "100 * P"}), prepend=0)
    assert sizes.min() == 0
    assert (sizes.sum(axis=1) == 900).all()
    assert all(0.05 < share < 0.4 for share in (sizes == 0).mean(axis=0))


def test_an_input_that_overlaps_has_one_value_in_each_place():
    values = drawn([3, 3], {}, strides=[1, 1])
    assert values[0, 2] == values[1, 1] == values[2, 0] != values[0, 0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"inputs": {"cache": {"strides": [2, 1]}}}, "outputs.cache.strides: [2, 1] overlap at 9x4"),
        ({"inputs": {"cache": {"strides": [1]}}}, "expected one for each axis"),
        ({"inputs": {"cache": {"strides": [2**50, 1]}}}, "the case needs"),
        ({"inputs": {"cache": {"format": "NZ"}}}, "a view is ND and not transposed"),
        ({"inputs": {"cache": {"transposed": True}}}, "a view is ND and not transposed"),
        ({"inputs": {"cache": {"stride": [1]}}}, "inputs.cache: unknown key 'stride'"),
        ({"inputs": {"rows": []}}, "a list of one or more"),
        ({"inputs": {"slots": {"data": {"integers": [0, "Q"]}}}}, "inputs.slots.data: 'Q' is not in dims"),
        ({"inputs": {"slots": {"data": {"distinct": True}}}}, "distinct needs a range"),
        ({"dims": {"P": 2}}, "distinct needs 3 values for the last axis, and [0, 1] has 2"),
        ({"outputs": {"cache": {"compare": False}}}, "nothing is left to compare"),
        ({"outputs": {"cache": {"dtype": "int8"}}}, "updated in place and has no 'dtype'"),
        ({"outputs": {"rows": [{}]}}, "found a list of 1 tensor; the input is a list of 2"),
        ({"prepare": "code.py:unknown"}, "prepare: it returned 'slot', which is no input or attribute"),
        ({"prepare": "code.py:reshaped"}, "it returned slots as 2; the case declares 3"),
        ({"prepare": "code.py:short"}, "a list of 1 for rows; expected a list of 2"),
        ({"prepare": "code.py:fractional"}, "which int32 cannot hold"),
        ({"prepare": "code.py:nothing"}, "expected a dict"),
    ],
)
def test_bad_input(project, entry, message):
    project.write("code.py", CODE)
    result = execute(loaded(project.root, **entry)[0], Settings()).result
    assert result.status == "error"
    assert message in result.message


def test_a_torch_prepare_gets_tensors_and_is_seeded(project):
    pytest.importorskip("torch")
    project.write("t.py", "import torch\ndef f(cache):\n    return {'cache': cache.softmax(-1) + torch.rand(1)}\n")
    (case,) = loaded(project.root, prepare="t.py:f")
    first, again, other = (with_inputs(replace(case, seed=seed))[1]["cache"].sum(-1) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.ptp(first) < 1e-5 < abs(first[0] - other[0])


def test_validate_runs_no_prepare(project):
    write(project, {"name": "c"}, {"name": "s", "search": {"P": [1, 9], "T": [2, 5]}})
    project.write("code.py", "raise SystemExit")
    assert project.ascendop("validate").code == 0


def test_cases_run_and_a_failure_replays_without_prepare(project):
    write(
        project,
        {"name": "right", "repeat": 3, "sweep": {"scale": [1, 2]}},
        {"name": "search", "search": {"P": [1, 40], "T": [2, 30], "H": [1, 9]}},
        {"name": "wrong", "kernel": "code.py:wrong"},
    )
    first = project.pytest()
    passing = dict.fromkeys(["right[scale=1]", "right[scale=2]", "search"], "passed")
    assert first.statuses == {**passing, "wrong": "failed"}, first.text
    before = first.results["wrong"]
    (saved,) = first.folder.rglob("case.json")
    (project.root / "code.py").unlink()
    after = execute(load_cases(saved, project.root)[0], Settings()).result
    assert after.status == "failed", after.message
    assert after.attrs["scale"] == before["attrs"]["scale"] > 6
    assert after.inputs == before["inputs"]
    assert after.outputs[0]["mismatches"] == before["outputs"][0]["mismatches"] == 12


def test_a_suite_keeps_lists_views_and_sweeps(project):
    write(project, {"name": "c", "dims": {"P": 40, "T": 12, "H": 16}, "sweep": {"step": [1, 2]}})
    made = project.ascendop("suite", "cases/scatter.json", "-o", "suite.json")
    assert made.code == 0, made.text
    cases = load_cases(project.root / "suite.json", project.root)
    assert {x.attrs["step"] for x in cases} == {1, 2}
    assert len({x.dims["T"] for x in cases}) > 4
    results = [execute(x, Settings()).result for x in cases if x.attrs["step"] == 1]
    assert [x.message for x in results if x.status != "passed"] == []


def test_packed_and_uncompared_tensors_go_through_gen_search_and_suite(project):
    project.write("q.py", "def f(w, s):\n    return (w * s).astype('float32'), s.astype('float32')\n")
    inputs = {"w": tensor("N", 8, dtype="int4", packed="int32"), "s": tensor("N", 1, dtype="float8_e8m0fnu")}
    outputs = {"y": tensor("N", 8), "spare": tensor("N", 1, compare=False)}
    project.write("k.py", "import numpy as np\n" + UNPACKING_KERNEL)
    case = {"name": "c", "dims": {"N": 20}, "inputs": inputs, "outputs": outputs, "reference": "q.py:f"}
    project.write("q.json", {"version": 1, "op": "q", "cases": [{**case, "kernel": "k.py:f"}]})
    assert project.ascendop("gen", "q.json", "-o", "out").code == 0
    assert (project.root / "out/input/w.bin").stat().st_size == 20 * 4
    assert [x.name for x in (project.root / "out/output").iterdir()] == ["golden_y.bin"]
    assert project.ascendop("suite", "q.json", "-o", "suite.json").code == 0
    cases = load_cases(project.root / "suite.json", project.root)
    cases.append(replace(cases[0], search=Search({"N": range(1, 31)})))
    results = [run_case(x, Settings(examples=20)).result for x in cases]
    assert [x.message for x in results if x.status != "passed"] == []


def test_gen_writes_a_file_before_and_expects_one_after(project):
    write(project, {"name": "c"})
    assert project.ascendop("gen", "cases/scatter.json", "-o", "out").code == 0
    folder = project.root / "out"
    assert "prepare" not in json.loads((folder / "case.json").read_text())["cases"][0]
    for source, status in (("output/golden.bin", "passed"), ("input/cache.bin", "failed")):
        (folder / "output/cache.bin").write_bytes((folder / source).read_bytes())
        result = execute(load_cases(folder / "case.json", project.root)[0], Settings()).result
        assert result.status == status, result.message


def test_check_takes_lists_and_in_place_outputs(project):
    project.write("code.py", CODE)
    files = {"before": [[1], [2]], "a": [[3]], "b": [[4]], "after": [[1], [14]]}
    for name, values in files.items():
        np.save(project.root / f"{name}.npy", np.float32(values))
    np.save(project.root / "slots.npy", np.int32([1]))

    def check(output, second="rows[1]"):
        inputs = ("cache=before.npy", "rows[0]=a.npy", f"{second}=b.npy", "slots=slots.npy")
        words = [f"--input={x}" for x in inputs]
        return project.ascendop("check", "code.py:scatter", *words, "--attr=scale=2", f"--output=cache={output}")

    assert check("after.npy").code == 0
    assert check("before.npy").code == 1
    assert "expected rows[0], rows[1]" in check("after.npy", "rows[2]").text
    assert "updated in place" in check("after.npy:int8").text
