"""Joins the reports of a sharded run."""

from __future__ import annotations

from collections.abc import Mapping

from ..model import AscendError, Json
from .document import report_of
from .environment import ENVIRONMENT_KEYS


def without_other_shards(run: Json) -> Json:
    """The run, less a shard's list of the cases that it left to the others."""
    if not run.get("shard"):
        return run
    return {**run, "shard": {key: value for key, value in run["shard"].items() if key != "others"}}


def _disagreement(values: Mapping[str, object]) -> str | None:
    """Each known value with a report that has it, if there are several."""
    holders = {str(value): name for name, value in values.items() if value}
    return ", ".join(f"{value} in {name}" for value, name in holders.items()) if len(holders) > 1 else None


def _check_commits(reports: Mapping[str, Json]) -> list[str]:
    """A build may dirty one machine's checkout, so that alone is no problem."""
    commits = {name: str(x["run"].get("git_commit") or "").removesuffix("-dirty") for name, x in reports.items()}
    found = _disagreement(commits)
    return [f"the reports are of different commits: {found}"] if found else []


def environment_warnings(reports: Mapping[str, Json]) -> list[str]:
    """Where the machines differed. The merged report shows the earliest one's value."""
    warnings = []
    for key in ENVIRONMENT_KEYS:
        if found := _disagreement({name: report["run"].get(key) for name, report in reports.items()}):
            warnings.append(f"the reports differ in {key}: {found}")
    return warnings


def _check_shards(reports: Mapping[str, Json]) -> list[str]:
    """Raises where the reports cannot be parts of one run. Returns what is missing."""
    shards = {name: report["run"].get("shard") for name, report in reports.items()}
    if not any(shards.values()):
        return []
    if whole := [name for name, shard in shards.items() if not shard]:
        raise AscendError(f"{whole[0]} is not a shard, and the other reports are")
    if len(counts := {shard["count"] for shard in shards.values()}) > 1:
        raise AscendError(
            f"the reports are shards of different splits: {', '.join(f'{x} ways' for x in sorted(counts))}"
        )
    total = int(counts.pop())
    holders: dict[int, list[str]] = {index: [] for index in range(1, total + 1)}
    for name, shard in shards.items():
        holders.setdefault(shard["index"], []).append(name)
    missing = [f"shard {index}/{total} is missing" for index, names in holders.items() if not names]
    repeated = [
        f"shard {i}/{total} is repeated: {' and '.join(names)}" for i, names in holders.items() if len(names) > 1
    ]
    if repeated:
        raise AscendError("; ".join(repeated + missing))
    if len({shard.get("suite") for shard in shards.values()} - {None}) > 1:
        raise AscendError("the shards were cut from different sets of cases; run each with the same files and options")
    return missing


def _joined_baseline(comparisons: list[Json]) -> Json:
    """Every shard sees that a deleted case is gone, and it is listed once."""
    found = {entry["id"]: entry for comparison in comparisons for entry in comparison["regressions"]}
    return {
        **comparisons[0],
        "incomplete": any(comparison["incomplete"] for comparison in comparisons),
        "regressions": [found[case_id] for case_id in sorted(found)],
    }


def merge_reports(reports: Mapping[str, Json]) -> tuple[Json, list[str]]:
    """The merged report, and the shards that it lacks. `reports` is keyed by where each came from."""
    missing = _check_shards(reports)
    owners: dict[str, str] = {}
    for name, report in reports.items():
        for result in report["results"]:
            if owners.setdefault(result["id"], name) != name:
                raise AscendError(f"{result['id']} is in both {owners[result['id']]} and {name}")
    runs = [without_other_shards(report["run"]) for report in reports.values()]
    runs.sort(key=lambda run: run.get("started", ""))
    run = {key: value for key, value in runs[0].items() if key not in ("shard", "problems")}
    run["complete"] = not missing and all(part["complete"] for part in runs)
    if rules := [part["rule"] for part in runs if "rule" in part]:
        run["rule"] = " and ".join(dict.fromkeys(rules))
    if comparisons := [part["baseline"] for part in runs if "baseline" in part]:
        run["baseline"] = _joined_baseline(comparisons)
        run["baseline"]["incomplete"] |= not run["complete"] or len(comparisons) < len(runs)
    if len(runs) > 1:
        run["parts"] = runs
    if problems := [
        *missing,
        *_check_commits(reports),
        *(problem for part in runs for problem in part.get("problems", ())),
    ]:
        run["problems"] = problems
    return report_of(run, (result for report in reports.values() for result in report["results"])), missing
