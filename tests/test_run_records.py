"""What a report records so that its page can be trusted: the baseline, the rule, reruns and histograms."""

import json
import shlex
from datetime import datetime

import numpy as np

from pytest_ascendop import verify

KERNELS = """
def right(x, y):
    return x + y
def rough(x, y):
    return (x + y) * 1.001
def wrong(x, y):
    return x - y
"""
TENSOR = {"shape": [64], "dtype": "float32"}


def write_cases(project, **cases):
    project.write("k.py", KERNELS)
    shared = {"inputs": {"x": TENSOR, "y": TENSOR}, "outputs": {"z": TENSOR}}
    listed = [{"name": name, "kernel": f"k.py:{kernel}", **shared} for name, kernel in cases.items()]
    project.write("cases/add.json", {"version": 1, "op": "add", "cases": listed})


def test_the_comparison_and_the_rule_are_stored_and_survive_a_merge(project):
    write_cases(project, a="right", b="right", gone="right")
    before = project.pytest(report="before").report["run"]
    assert not {"baseline", "rule"} & before.keys()
    assert datetime.fromisoformat(before["started"]).utcoffset() is not None
    assert "core" in before["machine"]
    write_cases(project, a="right", b="rough")
    for index in (1, 2):
        options = ("--ascend-baseline=before", "--ascend-rule=allclose:atol=100", f"--ascend-shard={index}/2")
        assert project.pytest(*options, report=f"shards/{index}").code == 1
    project.ascendop("merge", "shards", "-o", "merged")
    run = json.loads((project.root / "merged/report.json").read_bytes())["run"]
    assert run["rule"] == "allclose:atol=100"
    assert run["baseline"]["path"] == "before"
    assert run["baseline"]["incomplete"] is False
    rough, gone = run["baseline"]["regressions"]
    assert rough["id"] == "add/b"
    assert rough["reason"].partition(":")[0] == "less accurate"
    assert gone["id"] == "add/gone"
    assert gone["reason"] == "no longer run: absent"


def test_a_rerun_selects_one_case_and_spares_the_report(project):
    write_cases(project, mine="right")
    options = ("--ascend-bundled=add", "--ascend-kernel=add=k.py:wrong", "--ascend-timeout=9", "-o", "ascend_weak=fail")
    first = project.pytest(*options, "-x")
    kept = (first.folder / "report.json").read_bytes()
    assert set(first.statuses.values()) == {"failed", "not_run"}
    assert all(result["rerun"] for result in first.results.values())
    chosen = next(x for x in first.results.values() if x["status"] == "not_run" and x["dims"])
    assert "--ascend-timeout=9 -o ascend_weak=fail" in chosen["rerun"]
    again = project.pytest(*shlex.split(chosen["rerun"])[1:], report="reports/rerun")
    (result,) = again.results.values()
    assert result["id"] == chosen["id"]
    assert result["status"] == "failed"
    assert result["rerun"].endswith("--ascend-report=reports/rerun-2")
    assert (first.folder / "report.json").read_bytes() == kept


def test_the_histogram_counts_every_element():
    x = np.ones((1500, 1000), np.float32)
    z = x + x
    z[700, 501] = 9
    verdict = verify("add", {"x": x, "y": x}, {"z": z})
    histogram = verdict.outputs[0]["map"]["histogram"]
    assert sum(histogram) == 1_500_000
    assert sum(histogram[5:]) == 1
