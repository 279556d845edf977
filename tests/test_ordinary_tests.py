from support import PYTEST, Finished, without_timings

HEAD = """
import os
import numpy as np
import pytest
from pytest_ascendop import assert_correct, check_kernel

X = np.random.default_rng(0).normal(size=(32, 32)).astype("float32")
BROKEN = "BROKEN" in os.environ

def golden(x): return 2 * x

def double(x):
    y = x + x
    if BROKEN:
        y[16:] = 0
    return y

def helper(): check_kernel(double, golden, (X,))
"""
TESTS = """
def test_twice():
    assert_correct(golden, {"x": X}, X + X)
    check_kernel(double, golden, (X,))

def test_raises():
    assert not BROKEN
    helper()

@pytest.mark.skipif(BROKEN, reason="no card")
def test_skips(): helper()

def test_caught():
    with pytest.raises(AssertionError):
        assert_correct(golden, {"x": X}, X)

def test_unrelated(): assert not BROKEN
"""


def run(project, report, *arguments):
    done = project.command(*PYTEST, f"--ascend-report={report}", *arguments)
    assert "INTERNALERROR" not in done.text, done.text
    return Finished(done.code, done.text, project.root / report)


def rows(finished):
    return {x["id"].removeprefix("test_it.py::test_"): x for x in finished.report["results"]}


def test_calls_reach_reports_baselines_archives_and_shards(project):
    project.write("test_it.py", HEAD + TESTS)
    project.doubling({"name": "not_asked_for"})
    good = run(project, "good", "--ascend-archive")
    assert good.code == 0, good.text
    assert {name: x["status"] for name, x in rows(good).items()} == dict.fromkeys(
        ["caught", "raises", "skips", "twice", "twice#2"], "passed"
    )
    assert list(project.root.glob("reports/archive/*/double/*/report.json"))

    for index in (1, 2):
        shard = run(project, f"s{index}", f"--ascend-shard={index}/2", "--ascend-baseline=good")
        assert shard.code == 0, shard.text
    assert project.ascendop("merge", "s1", "s2", "-o", "whole").code == 0
    assert without_timings(Finished(0, "", project.root / "whole").report) == without_timings(good.report)

    project.env["BROKEN"] = "1"
    bad = run(project, "bad", "--ascend-baseline=good", "-n", "1")
    assert bad.code == 1
    assert bad.report["run"]["complete"] is True
    assert {name: x["status"] for name, x in rows(bad).items()} == {
        "caught": "passed",
        "raises": "error",
        "skips": "skipped",
        "twice": "passed",
        "twice#2": "failed",
    }
    failure = rows(bad)["twice#2"]
    assert [x["box"] for x in failure["findings"]] == [[[16, 32], [0, 32]]]
    assert "map" in failure["outputs"][0]
    assert failure["message"].endswith("rerun: pytest test_it.py::test_twice --ascend-report=reports/rerun")
    assert "No longer run" in bad.text


def test_hypothesis_gives_one_result_and_xfail_is_no_pass(project):
    tests = """
from hypothesis import given, settings, strategies as st

@pytest.mark.parametrize("limit", [5, 99])
@settings(deadline=None, database=None, max_examples=20)
@given(n=st.integers(1, 12))
def test_sizes(limit, n):
    check_kernel(lambda x: x * (2 if n < limit else 3), golden, (X[0, :n],))

@pytest.mark.xfail
def test_known(): assert_correct(golden, {"x": X}, X)

def test_last(): helper()
"""
    project.write("test_it.py", HEAD + tests)
    found = rows(run(project, "out"))
    assert {name: x["status"] for name, x in found.items()} == {
        "sizes[5]": "failed",
        "sizes[99]": "passed",
        "known": "skipped",
        "last": "passed",
    }
    assert found["sizes[5]"]["inputs"][0]["shape"] == [5]


def test_the_rule_and_weak_options_need_no_report(project):
    project.write("test_it.py", HEAD + "def test_it(): assert_correct(golden, {'x': X}, 2.01 * X)")
    loose = "--ascend-rule=allclose:rtol=0.5,atol=100"
    assert project.command(*PYTEST, loose).code == 0
    weak = project.command(*PYTEST, loose, "--ascend-weak=fail")
    assert weak.code == 1
    assert "--ascend-weak=fail refuses" in weak.text
    assert not (project.root / "reports").exists()


def test_a_crash_is_a_result_and_an_early_stop_is_incomplete(project):
    tests = """
def test_fails(): assert_correct(golden, {"x": X}, X)
def test_dies(): check_kernel(lambda x: os._exit(3), golden, (X,))
def test_last(): helper()
"""
    project.write("test_it.py", HEAD + tests)
    assert not run(project, "stopped", "-x").report["run"]["complete"]
    found = rows(run(project, "crashed", "-n", "1"))
    assert [found[name]["status"] for name in ("fails", "dies", "last")] == ["failed", "error", "passed"]
    assert found["dies"]["stage"] == "crash"
