"""report.html: the page in this folder, with the report's data inside it."""

from __future__ import annotations

import json
from pathlib import Path

from ..model import Json
from .csv_report import rule_text
from .document import figure, kernel_kind

_PAGE = Path(__file__).with_name("page.html")


def _greatest(result: Json, key: str) -> str | None:
    values = [value for output in result["outputs"] if (value := figure(output.get(key))) is not None]
    return f"{max(values):.4g}".replace("inf", "Infinity") if values else None


def _row(result: Json) -> Json:
    """Only what the page shows, which is a tenth of a passing result."""
    row = {
        **{key: result.get(key) for key in ("id", "op", "status", "stage", "duration", "message", "note", "notes")},
        **{key: _greatest(result, key) for key in ("limit_used", "max_abs_error", "rmse")},
        "kernel": kernel_kind(result["kernel"]),
        "rule": rule_text(result["rule"]),
        "weak": result.get("weak") or None,
        "findings": result["findings"],
        "maps": [{"name": x["name"], "shape": x["shape"], **x["map"]} for x in result["outputs"] if "map" in x],
    }
    return {key: value for key, value in row.items() if value or value == 0}


def report_html(report: Json) -> str:
    data = json.dumps({"run": report["run"], "summary": report["summary"], "rows": list(map(_row, report["results"]))})
    # With no "<" in it, no name can close the script element.
    return _PAGE.read_text(encoding="utf-8").replace("/*DATA*/", data.replace("<", "\\u003c"))
