"""`ascendop import` on a cann-bench task folder."""

import json

import pytest

pytest.importorskip("torch")

PROTO = """\
operator:
  name: ShiftedPick
  description: 取值
  schema: pick(Tensor[] parts, Tensor rows, Tensor? bias=None, float eps=0) -> (Tensor y, Tensor rows, Tensor junk)
  inputs: [{name: parts, is_list: true}, {name: rows}, {name: bias, optional: true}]
  outputs: [{name: y}, {name: rows}, {name: junk, compare: false}]
"""
GOLDEN = """\
import torch

def pick(parts, rows, bias=None, eps=0.0):
    return (parts[0] + parts[1])[rows.long()].float() + eps, rows + 1, rows * 0

def pick_oracle(parts, rows, bias=None, eps=0.0):
    return pick(parts, rows, bias, eps)

def get_input(parts, rows, bias=None, **kwargs):
    return [parts, rows % len(parts[0]), bias]

def other_junk(parts, rows, eps):
    return *pick(parts, rows, None, eps)[:2], rows * 0 + 9

def no_eps(parts, rows):
    return pick(parts, rows)
"""
CASES = """\
cases:
- {case_id: 1, input_shape: [[[4, 8], [4, 8]], [3], null], dtype: [float16, int32], attrs: {eps: 5e-1, bias: null},
   value_range: [[-1, 1], [50, 90]], note: 最小的用例}
- {case_id: 2, input_shape: [[[4, 4000000000000], [4, 1]], [3]], dtype: [float16, int32]}
- {case_id: 3, input_shape: [[[4, 8], [4, 8]], [3]], dtype: [float16, int32], attrs: {eps: inf}}
"""
CSV = """\
case_id,input_shape,dtype,attrs,value_range,note
1,"[[[4, 8], [4, 8]], [3], null]","['float16', 'int32']","{'eps': '5e-1'}","[[-1, 1], [50, 90]]",最小的用例
"""
PART = {"shape": [4, 8], "dtype": "float16", "data": {"uniform": [-1, 1]}}
FIRST = {
    "name": "case_1",
    "note": "最小的用例",
    "inputs": {"parts": [PART, PART], "rows": {"shape": [3], "dtype": "int32", "data": {"integers": [50, 90]}}},
    "attrs": {"eps": 0.5},
    "outputs": {
        "y": {"shape": [3, 8], "dtype": "float32"},
        "rows_out": {"shape": [3], "dtype": "int32"},
        "junk": {"shape": [3], "dtype": "int32", "compare": False},
    },
}


def write_task(project, encoding="utf-8", newline="\n"):
    for name, text in {"proto.yaml": PROTO, "cases.yaml": CASES, "cases.csv": CSV}.items():
        project.write(f"task/{name}", text.replace("\n", newline).encode(encoding))
    project.write("task/golden.py", GOLDEN)


def imported(project, source="task"):
    done = project.ascendop("import", source, "-o", "cases/pick.json")
    assert done.code == 0, done.text
    return json.loads((project.root / "cases/pick.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("source", ["task", "task/cases.csv"])
@pytest.mark.parametrize("saved_as", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gb18030", "\r\n")])
def test_a_case_is_carried_over_whole(project, source, saved_as):
    write_task(project, *saved_as)
    assert imported(project, source)["cases"][0] == FIRST


def test_imported_cases_tell_a_right_kernel_from_a_wrong_one(project):
    write_task(project)
    document = imported(project)
    first, huge, infinite = document["cases"]
    assert document["defaults"]["reference"] == {"torch": "../task/golden.py:pick_oracle"}
    assert huge["marks"] == ["large"]
    assert "attribute eps is inf" in infinite["skip"]
    document["cases"] = [
        {**first, "name": name, "kernel": {"torch": f"task/golden.py:{name}", "device": "cpu"}}
        for name in ("other_junk", "no_eps")
    ]
    project.write("cases/pick.json", document)
    assert project.pytest().statuses == {"other_junk": "passed", "no_eps": "failed"}
    project.write("task/golden.py", "raise SystemExit('validate ran the golden')")
    assert project.ascendop("validate").code == 0


def test_a_shape_that_depends_on_values_takes_a_real_run_if_small(project):
    project.write("task/proto.yaml", "operator: {schema: kinds(), inputs: [{name: x}], outputs: [{name: y}]}")
    project.write("task/golden.py", "def kinds(x):\n    return x.unique()\n")
    cases = [{"case_id": n, "input_shape": [[n]], "dtype": "int32", "value_range": [1, 3]} for n in (500, 10**10)]
    project.write("task/cases.yaml", {"cases": cases})
    small, huge = imported(project)["cases"]
    assert small["outputs"] == {"y": {"shape": [3], "dtype": "int32"}}
    assert "only a real run" in huge["skip"]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("proto.yaml", "operator: [", "proto.yaml is not valid YAML"),
        ("cases.yaml", "cases: 3", "cases.yaml: cases must be a list"),
        ("golden.py", "import no_such_package", "no_such_package"),
        ("golden.py", "def pick(a): pass", "has the input parts"),
    ],
)
def test_a_broken_task_is_refused_and_writes_nothing(project, name, content, problem):
    write_task(project)
    project.write(f"task/{name}", content)
    done = project.ascendop("import", "task", "-o", "out.json")
    assert done.code != 0
    assert problem in done.text
    assert not (project.root / "out.json").exists()
