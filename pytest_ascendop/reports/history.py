"""Each case's and each operator's error over a series of runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..model import Json
from .diff import compare_results
from .document import figure

ALL_CASES = "(all cases)"
_EVENTS = ("newly_failing", "less_accurate", "more_accurate", "fixed", "incomparable", "no_longer_run")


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


def _greatest(results: Iterable[Json], key: str) -> float | None:
    """Over the cases that were meant to be right."""
    outputs = (output for x in results if x.get("expect", "pass") == "pass" for output in x["outputs"])
    return max((value for output in outputs if (value := figure(output.get(key))) is not None), default=None)


def history(reports: Sequence[Json], factor: float) -> list[Point]:
    points: list[Point] = []
    last: dict[str, Json] = {}
    for number, report in enumerate(reports, 1):
        run = report["run"]
        when = (number, run.get("started", "")[:19].replace("T", " "), run.get("id", ""), run.get("git_commit"))
        by_op: dict[str, list[tuple[Json, list[str]]]] = {}
        for result in report["results"]:
            events = [
                kind.replace("_", " ")
                for kind, _ in compare_results(last.get(result["id"]), result, factor)
                if kind in _EVENTS
            ]
            by_op.setdefault(result["op"], []).append((result, events))
            last[result["id"]] = result
        for op, pairs in by_op.items():
            results = [result for result, _ in pairs]
            status = next(
                x for x in ("failed", "error", "passed", "not_run", "skipped") if any(r["status"] == x for r in results)
            )
            whole = (ALL_CASES, status, results, [event for _, events in pairs for event in events])
            for case_id, state, group, events in (whole, *((x["id"], x["status"], [x], e) for x, e in pairs)):
                figures = (_greatest(group, "rmse"), _greatest(group, "limit_used"))
                points.append(Point(op, case_id, *when, state, *figures, ", ".join(dict.fromkeys(events))))
    return sorted(points, key=lambda point: (point.op, point.id != ALL_CASES, point.id, point.run))
