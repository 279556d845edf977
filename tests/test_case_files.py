import json

import jsonschema
import pytest
from support import FIXTURES, ROOT, matmul_file, tensor

from pytest_ascendop.cases.load import load_cases
from pytest_ascendop.cases.write import case_entry, document_of


@pytest.fixture
def load(project):
    return lambda content: load_cases(project.write("cases/m.json", content), project.root)


def test_lists_expand_and_name_the_id(load):
    cases = load(matmul_file({"name": "r", "dims": {"M": [1, 17], "K": [15], "N": 33}, "types": {"T": ["BF16"]}}))
    assert [case.id for case in cases] == ["matmul_bias/r[K=15,M=1,T=bfloat16]", "matmul_bias/r[K=15,M=17,T=bfloat16]"]
    assert cases[1].outputs["y"].shape == (17, 33)


def test_a_list_of_objects_keeps_values_together(load):
    cases = load(matmul_file({"name": "r", "dims": [{"M": 1, "K": 2}, {"M": 3, "K": [4, 5]}]}))
    assert [(x.label, x.dims["N"]) for x in cases] == [("r[K=2,M=1]", 8), ("r[K=4,M=3]", 8), ("r[K=5,M=3]", 8)]


def test_merging_is_by_key_but_for_what_replaces_whole(load):
    inputs = {"data": tensor("M", data={"uniform": [0, 1]}), "b": tensor(2)}
    defaults = {"inputs": inputs, "rule": {"name": "allclose", "rtol": 1}, "attrs": {"rule": {"p": 1}, "q": 2}}
    change = {"inputs": {"data": {"data": {"fill": 3}}, "b": None}, "rule": {"name": "exact"}, "attrs": {"q": None}}
    (case,) = load(matmul_file({"name": "m", **change}, **defaults))
    assert [(x.name, x.shape, x.data) for x in case.inputs.values()] == [("data", (8,), {"fill": 3})]
    assert case.rule == {"name": "exact"}
    assert case.attrs == {"rule": {"p": 1}}


def test_shapes_are_expressions(load):
    (case,) = load(
        matmul_file({"name": "e", "outputs": {"y": {"shape": ["ceil_div(K, 16) * 2", "(M+1)//2 - 1", 3.0]}}})
    )
    assert case.outputs["y"].shape == (4, 3, 3)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"dimz": {}}, "unknown key 'dimz'; did you mean 'dims'?"),
        ({"inputs": {"a": {"dtype": "flaot16"}}}, "inputs.a.dtype: unknown dtype 'flaot16'; did you mean 'float16'?"),
        ({"inputs": {"a": {"shape": ["Q"]}}}, "inputs.a.shape: 'Q' is not in dims"),
        ({"inputs": {"a": {"shape": ["__import__('os')"]}}}, "cannot use"),
        ({"inputs": {"a": {"shape": ["M // 0"]}}}, "divides by zero"),
        ({"inputs": {"a": {"shape": ["M - 9"]}}}, "is negative"),
        ({"inputs": {"a": {"shape": [4], "format": "NZ"}}}, "an NZ tensor needs 2 or more axes"),
        ({"inputs": {"c": {"shape": [4]}}}, "inputs.c: missing key 'dtype'"),
        ({"inputs": {"a": {"data": {"fill": 1, "normal": [0, 1]}}}}, "found normal and fill"),
        ({"dims": {"M": "8"}}, 'dims.M: found "8"; expected a whole number'),
        ({"dims": {"M": []}}, "dims.M: found []"),
        ({"expect": "fail"}, 'expect: found "fail"; expected "pass", "mismatch"'),
        ({"outputs": None}, "outputs: expected at least one"),
        ({"search": {"Z": [1, 4]}}, "search.Z: no shape uses this size"),
        ({"search": {"K": {"range": [1, 9], "multiple_of": 16}}}, "holds a multiple of 16"),
        ({"dims": dict.fromkeys("MKN", list(range(60)))}, "expands to 216,000 cases; the limit is 200,000"),  # noqa: RUF024
    ],
)
def test_a_bad_case_is_named_and_fails_alone(load, change, problem):
    bad, good = load(matmul_file({"name": "bad", **change}, {"name": "good"}))
    assert bad.problem.startswith("cases/m.json, case 'bad': ")
    assert problem in bad.problem
    assert good.problem is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{\n  // note\n  "version": 1}', "line 2, column 3: JSON has no comments"),
        ('{"version": 1,\n "op": "x",\n}', "line 2, column 11: trailing comma"),
        ('{"a": {"op": 1}, "op": 1,\n "op": 2}', "line 2, column 2: duplicate key 'op'"),
        ('{"a": "NaN", "b": NaN}', "line 1, column 19: JSON has no NaN"),
        ('{"version": 1, "op": "ma', "may be truncated"),
        ("", "the file is empty"),
        (r'["\ud83d\ude00", "\\ud800", "\ud800"]', r"line 1, column 30: \ud800 is half of a character"),
        ("[" * 65 + "]" * 65, "nested 65 levels deep; the limit is 64"),
        ('{"version": 2, "op": "x", "cases": [{}]}', "version 2 needs a newer pytest-ascendop"),
        ('{"version": 1, "cases": [{}]}', "missing key 'op'"),
        ('[{"case_name": "x"}]', "convert it with 'ascendop import'"),
    ],
)
def test_a_bad_file_says_where(load, text, problem):
    (whole,) = load(text)
    assert whole.problem.startswith("cases/m.json: ")
    assert problem in whole.problem


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "gb18030"])
def test_any_usual_encoding_loads_the_same(load, encoding):
    text = json.dumps(matmul_file({"name": "尾块", "note": "非对齐"}), ensure_ascii=False, indent=2)
    clean = load(text)
    assert clean[0].name == "尾块"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == clean


def test_a_written_case_loads_as_itself(load, project):
    for case in load((FIXTURES / "v1/cases.json").read_bytes()):
        (again,) = load(document_of(case.op, [case_entry(case)]))
        assert vars(again) == {**vars(case), "skip": None}


def test_the_published_schema_accepts_our_files_and_refuses_a_typo(project):
    schema = project.ascendop("schema").json
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in (*ROOT.glob("cases/*.json"), *ROOT.glob("examples/*/cases.json"), FIXTURES / "v1/cases.json"):
        validator.validate(json.loads(path.read_bytes()))
    assert not validator.is_valid(matmul_file({"name": "x", "inputs": {"a": {"dtpye": "half"}}}))


def test_validate_lists_cases_and_runs_none(project):
    project.write("ops/matmul_bias.py", "open('ran', 'w')")
    project.write("cases/m.json", matmul_file({"name": "fine", "dims": {"M": [1, 2]}}))
    listed = project.ascendop("validate")
    assert listed.code == 0
    assert "matmul_bias/fine[M=2]  function  a:float16:2x24" in listed.text
    wrong = [
        {"name": "r", "rule": "exakt"},
        {"name": "d", "inputs": {"a": {"data": {"fill": 1e9}}}},
        {"name": "s", "soc": "X"},
    ]
    project.write("cases/n.json", matmul_file(*wrong))
    checked = project.ascendop("validate", "--json")
    assert checked.code == 2
    assert ([bool(case["error"]) for case in checked.json["cases"]]) == [False] * 2 + [True] * 3
    assert not (project.root / "ran").exists()
