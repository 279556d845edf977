"""examples/llm_operators, run as its users would."""

import json
import shutil

import pytest
from support import PYTEST, ROOT

pytest.importorskip("torch")


@pytest.fixture
def example(project):
    project.preload_torch()
    shutil.copytree(ROOT / "examples/llm_operators", project.root, dirs_exist_ok=True)
    return project


def test_each_right_kernel_passes_and_each_wrong_one_fails(example):
    run = example.pytest()
    assert run.code == 0, run.text
    results = run.report["results"]
    assert len({result["op"] for result in results if result["expect"] == "mismatch"}) == 7
    assert not any(result["weak"] for result in results)
    stray = next(x for x in results if x["op"] == "cache_scatter" and x["expect"] == "mismatch")
    assert [finding["kind"] for finding in stray["findings"]] == ["out_of_bounds"]


def test_the_ordinary_tests_reach_a_report(example):
    finished = example.command(*PYTEST, "--ascend-report=out", "test_operators.py")
    assert finished.code == 0, finished.text
    report = json.loads((example.root / "out/report.json").read_text(encoding="utf-8"))
    assert [result["id"].partition("::")[0] for result in report["results"]] == ["test_operators.py"] * 5
