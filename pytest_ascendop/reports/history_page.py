"""The history as one offline page."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import Json
from ..text.strict_json import plain
from .history import ALL_CASES, Point, is_regression, lines_of
from .pages import page, web_source


def _point(point: Point) -> Json:
    shown = {key: getattr(point, key) for key in ("run", "status", "rmse", "limit_used", "change", "gap")}
    return {key: x for key, x in shown.items() if x not in (None, "")} | ({"worse": 1} if is_regression(point) else {})


def history_html(points: Sequence[Point]) -> str:
    runs = {x.run: {"run": x.run, "started": x.started.replace(" ", "T"), "commit": x.git_commit} for x in points}
    lines = [
        {
            "id": f"{line[0].op} {ALL_CASES}" if line[0].id == ALL_CASES else line[0].id,
            "whole": line[0].id == ALL_CASES,
            "points": list(map(_point, line)),
        }
        for line in lines_of(points)
    ]
    data = plain({"runs": [runs[run] for run in sorted(runs)], "lines": lines})
    return page("Accuracy history", web_source("history.html"), data, "history.js")
