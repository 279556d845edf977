"""Torch references in case files, and in the commands that read or write them."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from support import doubling_file

# Arrays have no `mul`, so each of these works only if it is given tensors.
GOLDEN = """
import torch

def plain(x):
    return x.mul(2)

def annotated(x: torch.Tensor):
    return x.mul(2)

class Doubler(torch.nn.Module):
    def forward(self, x):
        return x.mul(2)

module = Doubler()
"""
KERNELS = """
def right(x):
    return x + x

def wrong(x):
    return x * 3

def wrong_from_five(x):
    return x * (2 if len(x) < 5 else 3)
"""
PLAIN = {"torch": "golden.py:plain"}


@pytest.fixture
def goldens(project):
    project.preload_torch()
    project.write("golden.py", GOLDEN)
    project.write("k.py", KERNELS)
    return project


def on_cpu(name):
    return {"torch": f"k.py:{name}", "device": "cpu"}


def without_torch(project):
    """An environment in which importing torch fails as it does where none is installed."""
    hidden = project.write("hidden/torch.py", "raise ModuleNotFoundError(\"No module named 'torch'\")\n")
    paths = [str(hidden.parent), *filter(None, [project.env.get("PYTHONPATH")])]
    return {**project.env, "PYTHONPATH": os.pathsep.join(paths)}


def test_each_way_to_name_a_torch_reference_tells_right_from_wrong(goldens):
    ways = {
        "named": PLAIN,
        "module": {"torch": "golden.py:module"},
        "imported": {"torch": "golden:plain"},
        "annotated": "golden.py:annotated",
    }
    cases = [
        {"name": f"{way}_{kernel}", "reference": reference, "kernel": f"k.py:{kernel}"}
        for way, reference in ways.items()
        for kernel in ("right", "wrong")
    ]
    goldens.write("cases/d.json", doubling_file(*cases))
    run = goldens.pytest(fresh=True)
    assert run.statuses == {x["name"]: "passed" if "right" in x["name"] else "failed" for x in cases}, run.text


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ({}, 'either "torch" or "files"'),
        ({"torch": "k.py:f", "files": {"y": "y.bin"}}, 'either "torch" or "files"'),
        ({"troch": "k.py:f"}, "did you mean 'torch'"),
        ({"torch": 1}, 'reference.torch: found 1; expected "path.py:function"'),
        ({"torch": "k.py"}, "reference.torch: found 'k.py'"),
        ({"torch": "absent.py:f"}, "reference.torch: no file 'absent.py'"),
    ],
)
def test_validate_refuses_a_malformed_torch_reference(project, reference, problem):
    project.write("cases/d.json", doubling_file({"name": "d", "reference": reference}))
    checked = project.ascendop("validate")
    assert checked.code == 2
    assert problem in checked.text


def test_without_torch_only_the_case_that_needs_it_is_an_error(project):
    project.write("golden.py", GOLDEN)
    project.write("k.py", KERNELS)
    project.doubling({"name": "torch", "reference": PLAIN}, {"name": "numpy"}, kernel="k.py:right")
    assert project.ascendop("validate").code == 0
    run = project.pytest(env=without_torch(project))
    assert run.statuses == {"torch": "error", "numpy": "passed"}
    assert run.results["torch"]["stage"] == "reference"
    assert "a torch reference needs torch, which cannot be imported" in run.results["torch"]["message"]


def test_failures_replay_elsewhere_with_their_torch_reference(goldens, tmp_path):
    named = {"name": "named", "reference": {"torch": "golden.py:module"}, "kernel": "k.py:wrong"}
    implied = {"name": "implied_by_the_kernel", "reference": "golden.py:plain", "kernel": on_cpu("wrong")}
    goldens.write("cases/d.json", doubling_file(named, implied))
    original = goldens.pytest()
    elsewhere = shutil.move(goldens.root / "reports/latest/failures", tmp_path / "elsewhere")
    (goldens.root / "golden.py").unlink()
    (goldens.root / "k.py").unlink()
    replayed = goldens.pytest(".", cwd=elsewhere, report="replayed")
    assert replayed.statuses == {"named": "failed", "implied_by_the_kernel": "failed"}, replayed.text
    for name, result in replayed.results.items():
        assert result["outputs"] == original.results[name]["outputs"]


@pytest.mark.parametrize(("reference", "kernel"), [(PLAIN, "k.py:right"), ("golden.py:plain", on_cpu("right"))])
def test_gen_writes_the_golden_of_a_torch_reference(goldens, reference, kernel):
    goldens.write("cases/d.json", doubling_file({"name": "d", "reference": reference, "kernel": kernel}))
    assert goldens.ascendop("gen", "cases/d.json", "-o", "trip").code == 0
    doubled = np.fromfile("trip/input/x.bin", np.float32) * 2
    assert np.array_equal(np.fromfile("trip/output/golden.bin", np.float32), doubled)
    doubled.tofile("trip/output/y.bin")
    (goldens.root / "golden.py").unlink()
    assert goldens.pytest("trip").statuses == {"d": "passed"}


def test_search_suite_and_triage_do_not_take_a_torch_reference_for_golden_files(goldens):
    case = {"name": "d", "reference": PLAIN, "kernel": "k.py:wrong_from_five"}
    goldens.write("cases/d.json", doubling_file(case))
    goldens.write("searched.json", doubling_file({**case, "search": {"N": [1, 40]}}))
    assert goldens.pytest("searched.json").results["d"]["dims"] == {"N": 5}
    (found,) = goldens.root.glob("reports/latest/found/*.json")
    assert json.loads(found.read_bytes())["cases"][0]["reference"] == PLAIN
    assert goldens.ascendop("suite", "cases/d.json", "-o", "suite.json").code == 0
    assert goldens.ascendop("validate", "suite.json").code == 0
    # Triage puts the default reference in a golden file's place, and this one agrees with the wrong kernel.
    goldens.write("refs/double.py", "def double(x):\n    return 3 * x\n")
    triaged = goldens.ascendop("triage", "cases/d.json")
    assert triaged.code == 1
    assert "golden file" not in triaged.text


def write_doubled():
    x = np.linspace(-1, 1, 24, dtype=np.float32)
    x.tofile("x.bin")
    (x * 2).tofile("right.bin")
    (x * 3).tofile("wrong.bin")
    return "--input=x=x.bin:float32:4x6"


@pytest.mark.parametrize("reference", ["golden.py:annotated", "golden.py:plain --torch", "golden.py:module --torch"])
def test_check_takes_torch_references(goldens, reference):
    line = ["check", *reference.split(), write_doubled()]
    right = goldens.ascendop(*line, "--output=right.bin:float32")
    assert right.code == 0, right.text
    assert "y (float32 4x6) passes" in right.text
    assert goldens.ascendop(*line, "--output=wrong.bin:float32").code == 1


@pytest.mark.parametrize(("op", "address"), [("golden.py:plain", "../golden.py:plain"), ("f", "../refs/f.py:f")])
def test_a_case_saved_by_check_keeps_its_torch_reference(goldens, op, address):
    goldens.write("refs/f.py", "def f(x):\n    return x.mul(2)\n")
    line = ["check", op, "--torch", write_doubled(), "--output=right.bin:float32", "--save-case=cases/saved.json"]
    assert goldens.ascendop(*line).code == 0
    saved = json.loads((goldens.root / "cases/saved.json").read_bytes())
    assert saved["cases"][0]["reference"] == {"torch": address}
    assert goldens.pytest().statuses == {"saved": "passed"}


def test_check_says_that_torch_is_missing(project):
    project.write("golden.py", GOLDEN)
    line = ["check", "golden.py:plain", "--torch", write_doubled(), "--output=right.bin:float32"]
    checked = project.command(sys.executable, "-m", "pytest_ascendop", *line, env=without_torch(project))
    assert checked.code == 2
    assert "a torch reference needs torch" in checked.text


def test_check_learns_the_shape_without_another_run_of_the_reference(project):
    project.write("noisy.py", "def f(x):\n    print('CALLED')\n    return 2 * x\n")
    line = ["check", "noisy.py:f", write_doubled()]
    told = project.ascendop(*line, "--output=right.bin:float32:4x6")
    learnt = project.ascendop(*line, "--output=right.bin:float32")
    assert "CALLED" in told.text
    assert learnt.text == told.text


def test_init_writes_a_torch_project_whose_cases_catch_a_mistake(project):
    project.preload_torch()
    assert project.ascendop("init", "--torch").code == 0
    assert project.ascendop("init", "--torch", "mine").code == 0
    kernel = project.root / "ops/mine.py"
    kernel.write_text(kernel.read_text().replace(" * weight", ""))
    results = project.pytest().report["results"]
    assert {(x["op"], x["kernel"]["kind"], x["status"]) for x in results} == {
        ("rms_norm", "torch", "passed"),
        ("mine", "torch", "failed"),
        ("matmul_bias", "emulator", "passed"),
    }
    assert not any(x["weak"] for x in results)


@pytest.mark.parametrize(("op", "problem"), [("add", "leave out --torch"), ("torch", "an operator's name")])
def test_init_refuses_a_name_that_a_torch_operator_cannot_have(project, op, problem):
    refused = project.ascendop("init", "--torch", op)
    assert refused.code == 2
    assert problem in refused.text
    assert not (project.root / "ops").exists()
