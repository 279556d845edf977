"""TTK and msopst suites, run with their own goldens."""

import csv
import io
import json

import pytest

GOLDEN = """
import numpy as np

__spec__ = {"step": "Step"}


class Step:
    @staticmethod
    def golden(state, unused, parts, rows, *, rate=1.0, **kwargs):
        assert unused is None and kwargs["input_formats"][0] == "NHWC"
        assert kwargs["input_dtypes"] == ("float32", None, ("float32", "float32"), "int32")
        state[rows] += rate * (parts[0] - parts[1])
        return [state, [part * 2 for part in parts]]
"""
INPUT = """
import numpy as np

__input__ = {"kernel": {"step": "repair"}}


def repair(state, unused, parts, rows, **kwargs):
    return np.random.uniform(5, 6, state.shape), None, parts, rows
"""
KERNEL = """
def step(state, parts, rows, rate):
    assert state.min() >= 5 and rows.tolist() == [3, 1]
    state[rows] += rate * (parts[0] - parts[1])
    return [part + part for part in parts]


def wrong(state, parts, rows, rate):
    return step(state, parts[::-1], rows, rate)[::-1]
"""
STEP = {
    "testcase_name": "one",
    "op_name": "step",
    "input_shapes": "((4, 8), None, ((2, 8), (2, 8)), (2,))",
    "input_dtypes": "('float32', None, ('float32',), 'int32')",
    "input_formats": "('NHWC', 'ND')",
    "output_shapes": "((4, 8), ((2, 8), (2, 8)))",
    "output_dtypes": "float32",
    "output_inplace_indexes": "(0,)",
    "attributes": "{'rows': [3, 1], 'rate': 0.5}",
}
PLAIN = {
    "testcase_name": "one",
    "op_name": "copy",
    "input_shapes": "((64,),)",
    "input_dtypes": "float16",
    "output_shapes": "((64,),)",
    "output_dtypes": "float16",
}


def table(*rows):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list({key: 0 for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


def imported(project, source, *options):
    finished = project.ascendop("import", source, "-o", "cases/out.json", "--json", *options)
    assert finished.code == 0, finished.text
    return finished.json, json.loads((project.root / "cases/out.json").read_bytes())["cases"]


def test_a_ttk_suite_judges_a_kernel_with_its_own_functions(project):
    project.write("step/tests/assets/golden.py", GOLDEN)
    project.write("step/tests/assets/input.py", INPUT)
    project.write("ops/step.py", KERNEL)
    imported(project, project.write("step/tests/st/arch35/step.csv", table(STEP)))
    assert project.pytest().statuses == {"one": "passed"}
    assert project.pytest("--ascend-kernel=step=ops/step.py:wrong").statuses == {"one": "failed"}


def test_a_missing_package_is_named_only_when_the_golden_runs(project):
    golden = project.write("g.py", "import absent_package\n__golden__ = {'kernel': {'copy': 'f'}}\ndef f(x): return x")
    project.write("ops/copy.py", "def copy(x): return x")
    imported(project, project.write("in.csv", table(PLAIN)), "--golden", golden)
    assert project.ascendop("validate").code == 0
    assert "No module named 'absent_package'" in project.pytest().text


def test_ranges_mean_what_they_mean_to_ttk(project):
    wanted = {
        "((None, None),)": {"uniform": [-2, 2], "sprinkle": [-2, 2]},
        "((0, None),)": {"uniform": [0, 2], "sprinkle": [0, 2]},
        "((-65504, 65504),)": {"log_uniform": [2**-14, 65504], "signed": True, "sprinkle": [-65504, 65504]},
        "((1, 70000),)": {"uniform": [1, 65504], "sprinkle": [1, 65504]},
        "((nan, nan),)": {"fill": "nan"},
    }
    empty = {"output_inplace_indexes": "()", "manual_input_binaries": "()"}
    rows = [{**PLAIN, **empty, "testcase_name": f"n{n}", "input_data_ranges": x} for n, x in enumerate(wanted)]
    listing, cases = imported(project, project.write("in.csv", table(*rows)))
    assert [case["inputs"]["x"]["data"] for case in cases] == list(wanted.values())
    assert not any("column" in notice for notice in listing["not_carried_over"])


@pytest.mark.parametrize(("options", "wanted"), [([], [None, None]), (["--compare=close"], [0.1, 0.2])])
def test_tolerance_columns_apply_only_under_close(project, options, wanted):
    columns = {"precision_tolerances": "((0.01, 0),)", "absolute_precision": "(0.1, 0.2)"}
    row = {**PLAIN, **columns, "output_shapes": "((64,), (64,))"}
    _, (case,) = imported(project, project.write("in.csv", table(row)), *options)
    assert [x.get("rule", {}).get("atol") for x in case["outputs"].values()] == wanted


def test_a_huge_case_is_marked_and_validates(project):
    project.write("refs/copy.py", "def copy(x): return x")
    _, (case,) = imported(project, project.write("in.csv", table({**PLAIN, "input_shapes": "((1000000, 1000000),)"})))
    assert case["marks"] == ["large"]
    assert project.ascendop("validate").code == 0


def test_an_msopst_golden_of_an_in_place_operator(project):
    var, delta = ({"name": name, "type": "float", "shape": [8]} for name in ("var", "delta"))
    entry = {
        "case_name": "one",
        "op": "Bump",
        "input_desc": [var, delta],
        "output_desc": [var],
        "attr": [{"name": "times", "value": 3}],
        "calc_expect_func_file": "/elsewhere/expect.py:calc",
    }
    project.write("expect.py", "def calc(var, delta, times): return [var['value'] + times * delta['value']]")
    project.write("ops/bump.py", "def bump(var, delta, times): var += times * delta\ndef idle(var, delta, times): pass")
    imported(project, project.write("in.json", json.dumps([entry])))
    assert project.pytest().statuses == {"one": "passed"}
    assert project.pytest("--ascend-kernel=bump=ops/bump.py:idle").statuses == {"one": "failed"}
