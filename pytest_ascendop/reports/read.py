"""Reads a report from a file, a report folder or an archive."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from ..model import AscendError, Json
from ..text import strict_json
from ..text.files import read_text
from ..text.schemas import validate
from .document import VERSION, report_of
from .write import JOURNAL, REPORT

_MAX_REPORT_BYTES = 2 << 30


def _check(document: Any) -> None:
    if not isinstance(document, dict) or not {"version", "results"} <= document.keys():
        is_case_file = isinstance(document, dict) and "cases" in document
        raise AscendError(
            "this is a case file, not a report" if is_case_file else "this is not a pytest-ascendop report"
        )
    version = document["version"]
    if isinstance(version, int) and version > VERSION:
        raise AscendError(f"report version {version} needs a newer pytest-ascendop; this one reads version {VERSION}")
    validate(document, "report", "file")
    seen = set()
    for position, result in enumerate(document["results"]):
        validate(result, "report", "result", ("results", position))
        if result["id"] in seen:
            raise AscendError(f"results[{position}]: duplicate ID {result['id']!r}")
        seen.add(result["id"])


def _journalled(path: Path, run: Json) -> Iterator[Json]:
    """The run's own journal, without a line that the interruption cut short."""
    with contextlib.suppress(OSError, ValueError), path.open("rb") as stream:
        if json.loads(stream.readline()) != {"run": run.get("id")}:
            return
        for line in stream:
            with contextlib.suppress(ValueError):
                validate(result := json.loads(line), "report", "result")
                yield result


def read_file(path: Path) -> Json:
    try:
        document = strict_json.loads(read_text(path, _MAX_REPORT_BYTES), any_escape=True)
        _check(document)
    except AscendError as error:
        raise AscendError(f"{path}: {error}") from None
    results = {result["id"]: result for result in document["results"]}
    if not document["run"]["complete"]:
        results.update((result["id"], result) for result in _journalled(path.with_name(JOURNAL), document["run"]))
    return report_of(document["run"], results.values())


def archived_runs(folder: Path) -> list[Json]:
    """The runs under a folder, oldest first. An archive files each operator apart, so those are joined."""
    parts: dict[tuple[str, str], list[Json]] = {}
    for path in sorted(folder.rglob(REPORT)):
        report = read_file(path)
        parts.setdefault((report["run"].get("started", ""), report["run"].get("id") or str(path)), []).append(report)
    if not parts:
        raise AscendError(
            f"{folder}: no {REPORT} in or under this folder" if folder.is_dir() else f"{folder}: no such folder"
        )
    joined = (
        [run[0]["run"], {x["id"]: x for part in run for x in part["results"]}] for _, run in sorted(parts.items())
    )
    return sorted((report_of(run, results.values()) for run, results in joined), key=_start_time)


def _start_time(report: Json) -> float:
    """As an instant, since an archive may hold runs from several time zones."""
    try:
        return datetime.fromisoformat(report["run"].get("started", "")).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def read_report(path: Path) -> Json:
    """From a file or its folder. Any other folder gives the latest run archived under it."""
    if not path.is_dir():
        return read_file(path)
    return read_file(path / REPORT) if (path / REPORT).exists() else archived_runs(path)[-1]
