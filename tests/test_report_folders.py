"""merge and diff never lose a failure, and never call an unfinished run clean."""

import json

import pytest
from support import FIXTURES

STORED = json.loads((FIXTURES / "v1/report.json").read_bytes())
PASSED = next(result for result in STORED["results"] if result["status"] == "passed")


def write(project, folder, statuses, **run):
    results = [{**PASSED, "id": f"op/{name}", "status": status} for name, status in statuses.items()]
    project.write(
        f"{folder}/report.json", {**STORED, "run": {**STORED["run"], "id": folder, **run}, "results": results}
    )


@pytest.mark.parametrize("place", ["parts/1", "parts/deep/er", "linked"])
def test_merge_takes_every_report_under_a_folder(project, place):
    write(project, place, {"a": "failed"})
    write(project, "parts/2", {"b": "passed"})
    if place == "linked":
        (project.root / "parts/1").symlink_to(project.root / place)
        (project.root / "parts/loop").symlink_to(project.root / "parts")
    merged = project.ascendop("merge", "parts")
    assert merged.code == 1
    assert "1 passed, 1 failed" in merged.text
    compared = project.ascendop("diff", "parts/2", "parts")
    assert compared.code == 2
    assert "is not an archive" in compared.text


def test_merge_fails_on_two_commits_and_warns_of_two_environments(project):
    write(project, "1", {"a": "passed"}, git_commit="aaa", cann="8.0")
    write(project, "2", {"b": "passed"}, git_commit="bbb", cann="8.0")
    write(project, "3", {"b": "passed"}, git_commit="aaa-dirty", cann="8.1")
    mixed = project.ascendop("merge", "1", "2", "-o", "mixed")
    assert mixed.code == 1
    assert "different commits: aaa in 1" in mixed.text
    assert project.ascendop("diff", "1", "mixed").code == 1
    warned = project.ascendop("merge", "1", "3")
    assert warned.code == 0
    assert "differ in cann: 8.0" in warned.text


def test_diff_fails_an_incomplete_run_and_counts_added_failures(project):
    write(project, "old", {"a": "passed"})
    write(project, "cut", {"a": "passed", "b": "not_run"}, complete=False)
    write(project, "grown", {"a": "passed", "b": "failed", "c": "error", "d": "passed"})
    cut = project.ascendop("diff", "old", "cut")
    assert cut.code == 1
    assert "No regression" not in cut.text
    assert "Incomplete" in cut.text
    assert project.ascendop("diff", "cut", "old").code == 0
    grown = project.ascendop("diff", "old", "grown", "--markdown")
    assert grown.code == 0
    assert grown.text.splitlines()[0] == "**No regression, but 2 added cases fail.**"


def test_a_shard_is_excused_only_the_other_shards_cases(project):
    project.write("k.py", "def f(x):\n    return 2 * x\n")
    project.doubling({"name": "a"}, {"name": "b"}, kernel="k.py:f")
    shard = project.pytest("--ascend-shard=1/2", "--ascend-archive", report="shard").report
    for old, names in {"old": "ab", "older": "abc"}.items():
        results = [{**shard["results"][0], "id": f"double/{name}"} for name in names]
        project.write(f"{old}/report.json", {**shard, "run": STORED["run"], "results": results})
    assert project.ascendop("diff", "old", "shard").code == 0
    lost = project.ascendop("diff", "older", "shard", "--json").json["no_longer_run"]
    assert [row["id"] for row in lost] == ["double/c"]
    assert project.ascendop("diff", "old", "reports/archive").code == 1
