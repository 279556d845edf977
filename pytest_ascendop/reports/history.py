"""Each case's and each operator's error over a series of runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ..model import Json, Status
from .diff import REGRESSIONS, compare_results
from .document import figure, greatest

ALL_CASES = "(all cases)"
ABSENT = "absent"
_EVENTS = (*REGRESSIONS, "more_accurate", "fixed", "incomparable")
_UNRUN = (Status.NOT_RUN, Status.SKIPPED, ABSENT)
_WORST_FIRST = (Status.FAILED, Status.ERROR, Status.PASSED, *_UNRUN)


@dataclass(frozen=True)
class Point:
    """One case, or one operator's worst, in one run."""

    op: str
    id: str
    run: int
    started: str
    run_id: str
    git_commit: str | None
    status: str
    rmse: float | None
    limit_used: float | None
    change: str
    gap: str = ""
    """Why the case has no error to draw. An RMSE leaves NaNs out, so it may look steady where they began."""


def is_regression(point: Point) -> bool:
    return any(kind.replace("_", " ") in point.change for kind in REGRESSIONS)


def _gap(result: Json) -> str:
    if result["status"] not in (Status.PASSED, Status.FAILED):
        return str(result["status"]).replace("_", " ")
    worst = (figure((output.get("worst") or {}).get("actual")) or 0 for output in result["outputs"])
    return "NaN or infinity" if result["status"] == Status.FAILED and not all(map(math.isfinite, worst)) else ""


def _figure(result: Json, key: str) -> float | None:
    """Only of a case that was meant to be right."""
    return greatest([result], key) if result.get("expect", "pass") == "pass" else None


def _covers_the_suite(reports: Sequence[Json]) -> bool:
    shards = [report["run"].get("shard") or {"index": 1, "count": 1} for report in reports]
    return any(len({x["index"] for x in shards if x["count"] == n}) == n for n in {x["count"] for x in shards})


def _with_absences(reports: Sequence[Json]) -> Iterator[list[Json]]:
    """Each run's results, and a stand-in for each case that has just gone.

    A shard, or a run of other operators, says nothing of a case unless that case never comes back.
    """
    last_seen = {result["id"]: place for place, report in enumerate(reports) for result in report["results"]}
    known: dict[str, str] = {}
    for place, report in enumerate(reports):
        present = {result["id"]: result["op"] for result in report["results"]}
        owed_ops = set() if report["run"].get("shard") else set(present.values())
        is_settled = _covers_the_suite(reports[place:])
        gone = [
            case_id
            for case_id, op in known.items()
            if case_id not in present and (op in owed_ops or (is_settled and last_seen[case_id] < place))
        ]
        absent = [{"id": x, "op": known.pop(x), "status": ABSENT, "message": "", "outputs": []} for x in gone]
        known.update(present)
        yield [*report["results"], *absent]


def _started(run: Json) -> str:
    """To the second, with the zone."""
    started: str = run.get("started", "")
    return f"{started[:19].replace('T', ' ')}{started[19:].lstrip('.0123456789')}"


def _case_points(reports: Sequence[Json], factor: float) -> Iterator[Point]:
    # Kept across a gap, so that a case that comes back worse is noticed.
    last_ran: dict[str, Json] = {}
    resting: set[str] = set()
    for number, (report, results) in enumerate(zip(reports, _with_absences(reports), strict=True), 1):
        run = report["run"]
        when = (number, _started(run), run.get("id", ""), run.get("git_commit"))
        for result in results:
            case_id = result["id"]
            kinds = [kind for kind, _ in compare_results(last_ran.get(case_id), result, factor) if kind in _EVENTS]
            if result["status"] not in _UNRUN:
                last_ran[case_id] = result
                resting.discard(case_id)
            elif case_id in resting:
                kinds = []
            else:
                resting.add(case_id)
            change = ", ".join(dict.fromkeys(kinds)).replace("_", " ")
            figures = (_figure(result, "rmse"), _figure(result, "limit_used"))
            yield Point(result["op"], case_id, *when, result["status"], *figures, change, _gap(result))


def _operator_point(cases: list[Point]) -> Point:
    events = (event for point in cases if point.change for event in point.change.split(", "))
    as_results = [{"outputs": [vars(point) for point in cases]}]
    return replace(
        cases[0],
        id=ALL_CASES,
        status=min((point.status for point in cases), key=_WORST_FIRST.index),
        rmse=greatest(as_results, "rmse"),
        limit_used=greatest(as_results, "limit_used"),
        change=", ".join(dict.fromkeys(events)),
        gap=cases[0].gap if all(point.gap for point in cases) else "",
    )


def history(reports: Sequence[Json], factor: float) -> list[Point]:
    cases = sorted(_case_points(reports, factor), key=lambda point: (point.op, point.run))
    operators = [_operator_point(list(group)) for _, group in groupby(cases, lambda point: (point.op, point.run))]
    return sorted([*operators, *cases], key=lambda point: (point.op, point.id != ALL_CASES, point.id, point.run))


def lines_of(points: Sequence[Point]) -> list[list[Point]]:
    """The points of each case, from a sorted history."""
    return [list(group) for _, group in groupby(points, lambda point: (point.op, point.id))]
