import csv
import json
import shutil
import xml.etree.ElementTree as ET

import pytest
from support import FIXTURES, MATMUL, ROOT, matmul_file, without_timings

# Adds noise of `blur` times the kernel's own RMSE, which stays far inside the limit.
BLURRED = (
    MATMUL
    + """
def blurred(a, b):
    y = matmul_bias(a, b)
    rmse = np.sqrt(np.mean((y - a.astype("f8") @ b.astype("f8")) ** 2))
    return (y + np.random.default_rng(0).choice([-1, 1], y.shape) * 5 * rmse).astype("f4")
def wrong(a, b):
    return -matmul_bias(a, b)
"""
)
GOOD, ROUGH, WRONG = ({"kernel": f"k.py:{name}"} for name in ("matmul_bias", "blurred", "wrong"))


def run(project, report, cases, *arguments, **options):
    project.write("k.py", BLURRED)
    entries = ({"name": name, **settings} for name, settings in cases.items())
    project.write("cases/m.json", matmul_file(*entries, dims={"M": 16, "K": 256, "N": 16}))
    return project.pytest(*arguments, report=report, **options)


def changes(project, *arguments):
    finished = project.ascendop("diff", *arguments, "--json")
    found = {
        kind: [x["id"].partition("/")[2] for x in rows]
        for kind, rows in finished.json.items()
        if rows and rows is not True
    }
    return finished.code, found


def test_five_times_less_accurate_is_a_regression_and_a_rerun_is_not(project):
    run(project, "old", {"m": GOOD})
    assert run(project, "same", {"m": GOOD}, "--ascend-baseline=old", fresh=True).code == 0
    assert run(project, "rough", {"m": ROUGH}).code == 0
    assert changes(project, "old", "same/report.json") == (0, {})
    assert changes(project, "old", "rough") == (1, {"less_accurate": ["m"], "changed": ["m"]})
    assert changes(project, "rough", "old") == (0, {"more_accurate": ["m"], "changed": ["m"]})
    assert changes(project, "old", "rough", "--rmse-factor=8")[0] == 0
    against_itself = run(project, "old", {"m": ROUGH}, "--ascend-baseline=old")
    assert against_itself.code == 1
    assert "Less accurate, though still passing (1)" in against_itself.text


def test_every_kind_of_change(project):
    run(
        project,
        "old",
        {"breaks": GOOD, "mends": WRONG, "lost": GOOD, "skipped": GOOD, "reseeded": GOOD, "loosened": GOOD},
    )
    after = {
        "breaks": WRONG,
        "mends": GOOD,
        "a|<b>": GOOD,
        "skipped": {"skip": "later"},
        "reseeded": {**ROUGH, "seed": 1},
        "loosened": {**ROUGH, "rule": "allclose:atol=1"},
    }
    run(project, "new", after)
    code, found = changes(project, "old", "new")
    assert "loosened" in found.pop("changed")
    assert code == 1
    assert found == (
        {
            "newly_failing": ["breaks"],
            "less_accurate": ["loosened"],
            "no_longer_run": ["lost", "skipped"],
            "fixed": ["mends"],
            "added": ["a|<b>"],
            "incomparable": ["reseeded"],
        }
    )
    assert "the inputs changed: a, b" in project.ascendop("diff", "old", "new").text
    assert r"| matmul_bias/a\|&lt;b&gt; | passed |" in project.ascendop("diff", "old", "new", "--markdown").text


def test_an_unordered_kernel_run_twice_is_no_regression(project):
    project.write(
        "k.py",
        """
        import os
        from pytest_ascendop import emulate, from_format
        def f(x1, x2, x1_scale, x2_scale, launch):
            x2 = from_format(x2, "NZ", launch.inputs["x2"].shape)
            inputs = dict(x1=x1, x2=x2, x1_scale=x1_scale, x2_scale=x2_scale)
            return emulate("quant_matmul_reduce_sum", inputs, seed=int(os.environ["ORDER"]))
        """,
    )
    document = json.loads((ROOT / "cases/quant_matmul_reduce_sum.json").read_bytes())
    dims = {"B": [3, 8], "M": [1, 2, 40], "K": 16, "N": [1, 2, 40]}
    project.write("cases/q.json", {**document, "cases": [{"name": "q", "kernel": "k.py:f", "dims": dims}]})
    project.env["ORDER"] = "1"
    old = project.pytest(report="1")
    project.env["ORDER"] = "2"
    new = project.pytest(report="2", fresh=True)
    assert without_timings(old.report) != without_timings(new.report)
    assert changes(project, "1", "2") == changes(project, "2", "1") == (0, {})


def test_the_archive_and_its_history(project):
    for kernel in (GOOD, GOOD, ROUGH):
        run(project, None, {"m": kernel, "<steady>": GOOD}, "--ascend-archive")
    kept = sorted(
        project.root.glob("reports/archive/????-??-??/matmul_bias/*/report.json"), key=lambda x: x.stat().st_mtime
    )
    assert len(kept) == 3
    assert changes(project, kept[0].parent, "reports/archive")[1]["less_accurate"] == ["m"]
    shown = project.ascendop("history", "--csv=h.csv", "--plot=h.svg")
    assert shown.code == 0
    assert shown.text.count("less accurate") == 2
    with open("h.csv", encoding="utf-8-sig") as stream:
        changed = [(row["id"], row["run"]) for row in csv.DictReader(stream) if row["change"]]
    assert changed == [("(all cases)", "3"), ("matmul_bias/m", "3")]
    assert "m: less accurate in run 3" in "".join(ET.parse("h.svg").getroot().itertext())


def test_merged_shards_equal_the_single_run(project):
    cases = {"m": {**GOOD, "dims": {"M": [1, 2, 3, 4]}}, "w": WRONG, "s": {"skip": "no"}, "bad": {"seed": -1}}
    whole = run(project, "whole", cases)
    for index, extra in ((1, ["-n", "2"]), (2, ["--ascend-baseline=whole"]), (3, [])):
        shard = run(project, f"s{index}", cases, f"--ascend-shard={index}/3", *extra, fresh=index == 3)
        assert 2 <= len(shard.results) <= 3
        assert "No longer run" not in shard.text
    assert project.ascendop("merge", "s3", "s1", "s2", "-o", "merged").code == 1
    merged = json.loads((project.root / "merged/report.json").read_bytes())
    assert without_timings(merged) == without_timings(whole.report)
    assert merged["summary"] == whole.report["summary"]
    assert merged["run"]["complete"]

    assert project.ascendop("merge", "whole", "-o", "cases/m.json").code == 2
    run(project, "other", {**cases, "extra": GOOD}, "--ascend-shard=3/3")
    for parts, problem in {
        ("s1", "s3"): "shard 2/3 is missing",
        ("s1", "s2", "s2", "s3"): "shard 2/3 is repeated",
        ("s1", "s2", "other"): "different sets of cases",
        ("s1", "whole"): "not a shard",
    }.items():
        refused = project.ascendop("merge", *parts, "-o", "partial")
        assert refused.code == 2
        assert problem in refused.text
    assert not json.loads((project.root / "partial/report.json").read_bytes())["run"]["complete"]


NAMES = ["=1+1", "</script><script>alert(1)</script>", "../x", "尾块 用例", '@a,"b"\nc', "a::b[1]"]


def test_names_stay_text(project):
    finished = run(project, "out", {name: {**WRONG, "note": "-2+3"} for name in NAMES}, "-n", "2", "--junitxml=j.xml")
    assert sorted(result["name"] for result in finished.report["results"]) == sorted(NAMES)
    assert (finished.folder / "report.csv").read_bytes().startswith(b"\xef\xbb\xbfid,op,name,")
    with (finished.folder / "report.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert sorted(row["name"] for row in rows) == sorted(f"'{x}" if x[0] in "=@" else x for x in NAMES)
    assert {row["note"] for row in rows} == {"'-2+3"}
    assert float(rows[0]["actual_min"]) < 0
    assert "<script>alert" not in (finished.folder / "report.html").read_text(encoding="utf-8")
    assert (
        len(list(project.root.glob("out/failures/*/case.json")))
        == len(list(project.root.rglob("case.json")))
        == len(NAMES)
    )
    assert len(ET.parse("j.xml").findall(".//failure")) == len(NAMES)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda text: text[: len(text) // 2], "may be truncated"),
        (lambda text: '{"tests": []}', "not a pytest-ascendop report"),
        (lambda text: text.replace('"version": 1', '"version": 2', 1), "version 2 needs a newer pytest-ascendop"),
        (lambda text: text.replace('"status": "passed"', '"status": "ok"', 1), "results[1].status"),
    ],
)
def test_an_unreadable_report_gets_a_clear_message(project, spoil, problem):
    project.write("bad.json", spoil((FIXTURES / "v1/report.json").read_text(encoding="utf-8")))
    finished = project.ascendop("diff", "bad.json", FIXTURES / "v1/report.json")
    assert finished.code == 2, finished.text
    assert "bad.json" in finished.text, finished.text
    assert problem in finished.text, finished.text


def test_a_report_rewritten_by_another_tool_has_not_changed(project):
    rewritten = json.dumps(json.loads((FIXTURES / "v1/report.json").read_bytes()), sort_keys=True, indent=4)
    project.write("report.json", rewritten.replace('"factor": 10.0', '"factor": 10').encode("utf-16"))
    assert set(changes(project, FIXTURES / "v1/report.json", "report.json")[1]) == {"still_failing"}


def test_version_1_files_open_whole(project):
    stored = json.loads((FIXTURES / "v1/report.json").read_bytes())
    project.ascendop("merge", FIXTURES / "v1/report.json", "-o", "reopened")
    assert json.loads((project.root / "reopened/report.json").read_bytes()) == stored
    shutil.copy(FIXTURES / "v1/cases.json", "cases.json")
    fresh = project.pytest("cases.json").report
    assert [(x["id"], x["status"], x["inputs"]) for x in fresh["results"]] == [
        (x["id"], x["status"], x["inputs"]) for x in stored["results"]
    ]
    assert project.ascendop("diff", "reopened", "reports/latest").code == 0


def test_a_finding_has_a_place_for_the_line_of_the_reference(project):
    project.write("k.py", "def f(x):\n    x[0] = 7\n    return 2 * x\n")
    project.doubling({"name": "d", "kernel": "k.py:f"})
    report = project.pytest().report
    finding = report["results"][0]["findings"][0]
    assert finding.items() >= {"kind": "out_of_bounds", "file": None, "line": None}.items()
    finding.update(file="refs/double.py", line=2)
    assert project.ascendop("merge", project.write("good.json", report), "-o", "merged").code == 1
    assert '"refs/double.py"' in (project.root / "merged/report.json").read_text(encoding="utf-8")
    finding.update(line="two")
    assert "findings[0].line" in project.ascendop("merge", project.write("bad.json", report), "-o", "other").text
