import csv
import shlex
import sys
import xml.etree.ElementTree as ET

import jsonschema
import numpy as np
import pytest
from support import MATMUL, PYTEST, ROOT, doubling_file, matmul_file, tensor, without_timings

from pytest_ascendop import verify


def test_the_bundled_cases_pass_and_serial_equals_parallel(project):
    serial = project.pytest(report="serial", cwd=ROOT, fresh=True)
    parallel = project.pytest("-n", "2", f"--junitxml={project.root / 'j.xml'}", report="parallel", cwd=ROOT)
    assert serial.code == 0, serial.text
    assert parallel.code == 0, serial.text
    assert without_timings(serial.report) == without_timings(parallel.report)
    assert serial.text.count("ran on the EMULATOR") == 4
    assert "warning" not in serial.text
    assert "quant_matmul_reduce_sum/vendor_sample" not in [result["id"] for result in serial.report["results"]]
    junit = ET.parse(project.root / "j.xml")
    assert len(junit.findall(".//testcase")) == serial.report["summary"]["passed"] > 250
    assert junit.findall(".//testcase/*") == []
    jsonschema.validate(serial.report, project.ascendop("schema", "report").json)


def test_each_mistake_costs_one_item(project):
    project.write("k.py", MATMUL + "def raises(a, b):\n    return 1 / 0\ndef exits(a, b):\n    raise SystemExit(0)\n")
    project.write("cases/broken.json", '{"version": 1,}')
    project.write("cases/missing.json", matmul_file({"name": "missing"}, op="nowhere"))
    cases = [
        {"name": "good", "kernel": "k.py:matmul_bias"},
        {"name": "typo", "sede": 1},
        {"name": "raises", "kernel": "k.py:raises"},
        {"name": "exits", "kernel": "k.py:exits"},
        {"name": "no_fallback"},
        {"name": "stray", "kernel": "k.py:matmul_bias", "inputs": {"bais": tensor("N")}},
        {"name": "huge", "kernel": "emulator", "dims": {"M": 10**9, "N": 10**9}},
        {"name": "good", "kernel": "emulator"},
    ]
    project.write("cases/m.json", matmul_file(*cases))
    serial = project.pytest(report="a")
    parallel = project.pytest("-n", "2", report="b")
    assert serial.code == 1
    assert without_timings(serial.report) == without_timings(parallel.report)
    assert {name: (x["stage"], x["status"]) for name, x in serial.results.items()} == {
        "good": (None, "passed"),
        **dict.fromkeys(
            ("cases/broken.json", "missing", "typo", "no_fallback", "stray", "huge", "good#2"), ("case", "error")
        ),
        **dict.fromkeys(("raises", "exits"), ("kernel", "error")),
    }
    for name, text in {
        "cases/broken.json": "line 1, column 14: trailing comma",
        "missing": "no ops/nowhere.py",
        "typo": "did you mean 'seed'?",
        "raises": 'ZeroDivisionError: division by zero\n  File "k.py", line 5',
        "no_fallback": "--ascend-kernel=matmul_bias=emulator",
        "stray": "did you mean 'bias'?",
        "huge": "the budget is",
        "good#2": "duplicate ID",
    }.items():
        assert text in serial.results[name]["message"]
    assert "pytest_ascendop" not in serial.text


def test_kernels_get_stored_arrays_and_are_held_to_shape_and_dtype(project):
    project.write(
        "k.py",
        """
        import numpy as np
        from pytest_ascendop import from_format
        def padded(a, b, bias, launch):
            assert bias is None and (launch.soc, launch.tiling, launch.dims["N"]) == ("A3", {"baseM": 32}, 5)
            y = np.full((8, 8), np.nan, launch.outputs["y"].dtype)
            y[:, :5] = a.T.astype("f4") @ from_format(b, "NZ", launch.inputs["b"].shape).astype("f4")
            return {"y": y}
        def wide(a, b): return a.astype("f8") @ b.astype("f8")
        def flat(a, b): return (a.astype("f4") @ b.astype("f4")).ravel()
        def nothing(a, b): pass
        """,
    )
    layouts = {"inputs": {"a": {"transposed": True}, "b": {"format": "NZ"}}, "outputs": {"y": {"format": "ND_ALIGN"}}}
    cases = [{"name": name, "kernel": f"k.py:{name}"} for name in ("padded", "wide", "flat", "nothing")]
    cases[0] |= {**layouts, "dims": {"N": 5}, "soc": "A3", "tiling": {"baseM": 32}}
    project.write("cases/m.json", matmul_file(*cases))
    run = project.pytest()
    assert run.statuses == {"padded": "passed", "wide": "failed", "flat": "failed", "nothing": "error"}
    assert "y has dtype float64; expected float32" in run.text
    assert "y has shape 64; expected 8x8" in run.text


def test_expectations_hold_only_when_they_come_true(project):
    cases = {
        "mismatch": {"fault": "k_tail_dropped", "expect": "mismatch"},
        "no_mismatch": {"expect": "mismatch"},
        "error": {"tiling": {"baseM": 7}, "expect": {"error": "multiple of 16"}},
        "other_error": {"tiling": {"baseM": 7}, "expect": {"error": "161002"}},
        "no_error": {"expect": {"error": "161002"}},
        "error_for_mismatch": {"tiling": {"baseM": 7}, "expect": "mismatch"},
        "no_kernel": {"kernel": "absent.py:f", "expect": {"error": "absent"}},
    }
    project.write("cases/m.json", matmul_file(*({"name": k, **x} for k, x in cases.items()), kernel="emulator"))
    assert project.pytest().statuses == {
        **dict.fromkeys(("mismatch", "error"), "passed"),
        **dict.fromkeys(("no_mismatch", "no_error"), "failed"),
        **dict.fromkeys(("other_error", "error_for_mismatch", "no_kernel"), "error"),
    }


def test_only_the_kernels_own_refusal_is_an_expected_error(project):
    project.write(
        "k.py", "def typo(x):\n    raise ValeuError('161002')\ndef refuses(x):\n    raise ValueError('161002')\n"
    )
    project.write("skips.py", "import pytest\ndef f(x):\n    pytest.importorskip('no_such_backend')\n")
    project.write("broken.py", "import no_such_backend\n")
    kernels = {
        "absent": {"command": ["./absent"]},
        "unbuilt": {"build": ["false"], "command": ["true"]},
        "import": "broken.py:f",
    }
    project.doubling(
        *({"name": name, "kernel": kernel, "expect": {"error": ""}} for name, kernel in kernels.items()),
        *({"name": name, "kernel": f"k.py:{name}", "expect": {"error": "161002"}} for name in ("typo", "refuses")),
        {"name": "skips", "kernel": "skips.py:f"},
    )
    assert project.pytest().statuses == {**dict.fromkeys((*kernels, "typo", "skips"), "error"), "refuses": "passed"}


def test_each_kernel_gets_its_own_helpers_and_its_inputs_by_name(project):
    source = """
        import util
        def hidden(function): return lambda *arguments, **named: function(*arguments, **named)
        @hidden
        def f(x, w): return util.SIGN * (x - w)
    """
    project.write("refs/double.py", "def double(x, w): return x - w")
    for folder, sign in (("dist", 1), ("v2", -1)):
        project.write(f"cases/{folder}/k.py", source)
        project.write(f"cases/{folder}/util.py", f"SIGN = {sign}")
        case = {"name": folder, "kernel": "k.py:f"}
        project.write(f"cases/{folder}/_c.json", doubling_file(case, inputs={"w": tensor(8), "x": tensor(8)}))
    assert project.pytest().statuses == {"dist": "passed", "v2": "failed"}


@pytest.fixture
def three(project):
    cases = [
        {"name": "a", "marks": ["quick"], "dims": {"M": [1, 2]}},
        {"name": "b", "fault": "k_tail_dropped", "dims": {"M": [3]}},
        {"name": "c"},
        {"name": "big", "marks": ["large"]},
    ]
    project.write("cases/m.json", matmul_file(*cases, kernel="emulator"))
    return project


def test_pytests_own_selection(three):
    assert list(three.pytest("-m", "quick", "--strict-markers").results) == ["a[M=1]", "a[M=2]"]
    assert list(three.pytest("-m", "large").results) == ["big"]
    assert list(three.pytest("-k", "matmul_bias and big", "--ascend-large").results) == ["big"]
    stopped = three.pytest("-x")
    assert stopped.statuses["c"] == "not_run"
    assert stopped.report["run"]["complete"] is False
    assert list(three.pytest("--lf").results) == ["b[M=3]"]
    rerun = stopped.text.partition("rerun: pytest --ascend-cases ")[2].splitlines()[0]
    assert three.pytest(*shlex.split(rerun), report="reports/rerun").statuses == {"b[M=3]": "failed"}


def test_it_runs_from_a_subfolder_and_never_collects_its_own_reports(three):
    three.write("package.json", {"name": "other"})
    below = three.pytest(cwd=three.root / "cases")
    assert len(below.results) == 4
    assert "rerun: pytest --ascend-cases 'm.json::b[M=3]'" in below.text
    assert len(three.pytest(".", report="out").results) == 4
    assert len(three.pytest(".", report="out").results) == 4


def test_options_override_case_files_and_have_ini_keys(three):
    three.write("k.py", MATMUL)
    three.write(
        "pytest.ini",
        "[pytest]\nascend_rule = exact\nascend_kernel = matmul_bias=k.py:matmul_bias\nascend_report = out\n",
    )
    run = three.pytest("--ascend-rule=allclose:rtol=0.01")
    run.folder = three.root / "out"
    assert run.statuses == {"a[M=1]": "passed", "a[M=2]": "passed", "b[M=3]": "skipped", "c": "passed"}
    assert run.results["c"]["rule"] == {"name": "allclose", "rtol": 0.01, "atol": None}
    assert run.results["c"]["kernel"]["identity"] == "k.py:matmul_bias"
    assert "EMULATOR" not in run.text


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["-k", "nothing"], 5, "no case ran"),
        (["-m", "quick", "--ascend-kernel=matmul_bais=emulator"], 1, "did you mean 'matmul_bias'?"),
        (["--ascend-rule=exakt"], 4, "did you mean 'exact'?"),
        (["--ascend-kernel=k.py:f"], 4, "expected OP=SPEC"),
        (["--ascend-shard=3/2"], 4, "expected I/N"),
        (["-n", "2", "--dist=each"], 4, "several results"),
        (["-o", "ascend_case_paths=absent"], 4, "ascendop init"),
    ],
)
def test_a_run_that_verifies_nothing_or_the_wrong_thing_is_not_green(three, arguments, code, text):
    run = three.pytest(*arguments)
    assert run.code == code, run.text
    assert text in run.text, run.text


def test_a_run_of_only_skips_is_not_green(project):
    project.write("cases/m.json", matmul_file({"name": "s", "skip": "no card today"}))
    run = project.pytest("-rs")
    assert run.code == 5
    assert run.statuses == {"s": "skipped"}
    assert "no card today" in run.text


def test_bundled_cases_are_aimed_at_the_users_kernel(project):
    project.write(
        "k.py",
        """
        import numpy as np
        def add(x, y, launch):
            return (x + y).astype(launch.outputs["z"].dtype)
        def subtract(x, y):
            return x - y
        """,
    )
    run = project.pytest("--ascend-bundled=add", "--ascend-kernel=add=k.py:add", "-n", "2")
    assert run.code == 0
    assert ({x["kernel"]["kind"] for x in run.results.values()}) == {"function"}
    assert not [name for name in run.results if name.startswith(("fault", "saturation", "mixed_dtypes"))]
    wrong = project.pytest("--ascend-bundled=add", "--ascend-kernel=add=k.py:subtract", "-k", "many_tiles")
    assert list(project.pytest("--ascend-bundled=add", "--ascend-kernel=add=k.py:add", "--lf").results) == [
        "many_tiles"
    ]
    selection = "--ascend-bundled=add --ascend-only=add/many_tiles"
    assert f"rerun: pytest --ascend-cases {selection} --ascend-kernel=add=k.py:subtract" in wrong.text


def test_the_message_is_the_same_from_pytest_check_and_verify(project):
    project.write("k.py", MATMUL.replace("return", "return 2 *"))
    project.write("cases/m.json", matmul_file({"name": "m", "kernel": "k.py:matmul_bias"}))
    message = project.pytest().results["m"]["message"].partition("\n  rerun")[0]
    (folder,) = project.root.glob("reports/latest/failures/*")
    a = folder / "input/a.bin"
    b = folder / "input/b.bin"
    y = folder / "output/y.bin"
    checked = project.ascendop(
        "check", "matmul_bias", f"--input=a={a}:half:8x24", f"--input=b={b}:half:24x8", f"--output={y}:float"
    )
    inputs = {"a": np.fromfile(a, np.float16).reshape(8, 24), "b": np.fromfile(b, np.float16).reshape(24, 8)}
    assert (
        checked.text.strip()
        == message
        == verify("matmul_bias", inputs, np.fromfile(y, np.float32).reshape(8, 8)).message
    )


def test_the_csv_has_a_row_for_each_output(project):
    project.write("k.py", "def pair(x):\n    return x + 1, x * 2\n")
    outputs = {"y": tensor("N"), "z": tensor("N", rule="exact")}
    project.doubling({"name": "p", "outputs": outputs, "kernel": "k.py:pair", "reference": "k.py:pair"})
    run = project.pytest()
    with (run.folder / "report.csv").open(encoding="utf-8-sig") as stream:
        assert [(row["output"], row["rule"][:5]) for row in csv.DictReader(stream)] == [("y", "float"), ("z", "exact")]
    assert "the same function" in run.text


def test_without_the_flag_nothing_is_collected_imported_or_written(three):
    three.write(
        "test_plain.py",
        """
        import sys
        def test_light():
            assert not {"numpy", "jsonschema", "hypothesis", "ml_dtypes", "pytest_ascendop.model"} & set(sys.modules)
        """,
    )
    # Hypothesis's own plugin is left out, so that any import is ours.
    run = three.command(*PYTEST, "-p", "no:hypothesispytest", fresh=True)
    assert run.code == 0, run.text
    assert "1 passed" in run.text, run.text
    assert not (three.root / "reports").exists(), run.text


def test_a_plain_case_imports_neither_torch_nor_ml_dtypes(project):
    project.write(
        "k.py", "import sys\ndef f(x):\n    assert not {'torch', 'ml_dtypes'} & set(sys.modules)\n    return 2 * x\n"
    )
    project.doubling({"name": "d", "kernel": "k.py:f"})
    assert project.pytest("-p", "no:xdist", fresh=True).code == 0


def test_init_writes_a_working_project_and_overwrites_nothing(project):
    assert project.command(sys.executable, "-m", "pytest_ascendop", "init", fresh=True).code == 0
    project.write("refs/mine.py", "def mine(x):\n    return x * 0\n")
    assert "kept   refs/mine.py" in project.ascendop("init", "mine").text
    assert project.ascendop("init", "add").code == 0
    assert project.ascendop("init", "../x").code == 2
    report = project.pytest().report
    outcomes = {(x["op"], x["kernel"]["kind"], x["status"]) for x in report["results"]}
    assert outcomes == {
        ("softmax", "function", "passed"),
        ("mine", "function", "failed"),
        ("matmul_bias", "emulator", "passed"),
        ("add", "emulator", "passed"),
    }


def test_the_intermediates_of_a_reference_count_against_the_memory_budget(project):
    project.write("k.py", "def f(x):\n    return x * x.sum(dtype='f8').astype('f4')\n")
    project.write("r.py", "def outer(x):\n    return (x[:, None] * x[None, :]).sum(axis=1)\n")
    # The tensors take 4 KiB each, and the outer product 8 MiB.
    project.doubling({"name": "d", "dims": {"N": 1024}, "kernel": "k.py:f", "reference": "r.py:outer"})
    assert project.pytest("--ascend-memory=2GiB").statuses == {"d": "passed"}
    serial = project.pytest("--ascend-memory=4MiB").results["d"]
    assert serial["status"] == "error"
    assert "--ascend-memory" in serial["message"]
    parallel = project.pytest("--ascend-memory=4MiB", "-n", "2").results["d"]
    assert parallel["message"] == serial["message"]
