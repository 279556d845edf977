"""Joins the reports of a sharded run."""

from __future__ import annotations

from collections.abc import Mapping

from ..model import AscendError, Json
from .document import report_of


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


def merge_reports(reports: Mapping[str, Json]) -> tuple[Json, list[str]]:
    """The merged report, and the shards that it lacks. `reports` is keyed by where each came from."""
    missing = _check_shards(reports)
    owners: dict[str, str] = {}
    for name, report in reports.items():
        for result in report["results"]:
            if owners.setdefault(result["id"], name) != name:
                raise AscendError(f"{result['id']} is in both {owners[result['id']]} and {name}")
    runs = sorted((report["run"] for report in reports.values()), key=lambda run: run.get("started", ""))
    run = {key: value for key, value in runs[0].items() if key not in ("shard", "problems")}
    run["complete"] = not missing and all(part["complete"] for part in runs)
    if len(runs) > 1:
        run["parts"] = runs
    if problems := [*missing, *(problem for part in runs for problem in part.get("problems", ()))]:
        run["problems"] = problems
    return report_of(run, (result for report in reports.values() for result in report["results"])), missing
