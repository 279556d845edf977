"""report.html: what the page shows of a report, which is a fraction of it."""

from __future__ import annotations

from ..model import Json
from ..text.wording import shape_text
from .csv_report import rule_text
from .document import greatest, kernel_kind
from .merge import without_other_shards
from .pages import page, web_source

_COPIED = ("id", "op", "status", "stage", "duration", "note", "notes", "findings", "seed", "soc")
_FIGURES = ("limit_used", "max_abs_error", "rmse")
_RERUN_LINE = "\n  rerun: "


def _present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def _figure_text(value: float | None) -> str | None:
    """As a script's `Number` reads it."""
    return None if value is None else f"{value:.4g}".replace("inf", "Infinity").replace("nan", "NaN")


def _expected(result: Json) -> str | None:
    expect = result.get("expect", "pass")
    if expect == "pass":
        return None
    return expect if isinstance(expect, str) else "error"


def _tensor_text(tensor: Json) -> str:
    return f"{tensor['name']}: {tensor['dtype']} {shape_text(tensor['shape'])}"


def _rules(result: Json) -> list[str]:
    """What judged the outputs. Each is named where they differ."""
    rules = {x["name"]: rule_text(x.get("rule") or result["rule"]) for x in result["outputs"]}
    distinct = set(rules.values()) or {rule_text(result["rule"])}
    if len(distinct) > 1:
        return [f"{name}: {rule}" for name, rule in rules.items()]
    return list(distinct - {""})


def _message_and_rerun(result: Json) -> Json:
    """An older report has its command only as the last line of the message."""
    message, mark, command = result["message"].rpartition(_RERUN_LINE)
    if not mark or "\n" in command:
        return {"message": result["message"], "rerun": result.get("rerun")}
    if result.get("rerun"):
        return {"message": message, "rerun": result["rerun"]}
    return {"message": message, "older_rerun": command}


def _row(result: Json) -> Json:
    kernel = result["kernel"] or {}
    row = {
        **{key: result.get(key) for key in _COPIED},
        **{key: _figure_text(greatest([result], key)) for key in _FIGURES},
        **{key: kernel.get(key) for key in ("identity", "digest", "chip", "configurations")},
        **_message_and_rerun(result),
        "kernel": kernel_kind(kernel),
        "rules": _rules(result),
        "expected": _expected(result),
        "weak": result.get("weak") or None,
        "dtypes": list(dict.fromkeys(x["dtype"] for x in (*result["inputs"], *result["outputs"]))),
        "inputs": ", ".join(map(_tensor_text, result["inputs"])),
        "outputs": ", ".join(map(_tensor_text, result["outputs"])),
        "maps": [{"name": x["name"], "shape": x["shape"], **x["map"]} for x in result["outputs"] if "map" in x],
    }
    return _present(row)


def report_html(report: Json) -> str:
    data = {"run": without_other_shards(report["run"]), "rows": list(map(_row, report["results"]))}
    return page("Operator verification report", web_source("report.html"), data, "report.js", "figures.js")
