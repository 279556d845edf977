"""Reads a report from a file, a report folder or an archive."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from ..model import AscendError, Json
from ..text import strict_json
from ..text.files import read_text
from ..text.schemas import validate
from .archive import is_archived
from .document import VERSION, report_of
from .write import JOURNAL, REPORT

_MAX_REPORT_BYTES = 2 << 30
"""2 GiB: chosen, so that a wrong file is refused before it fills the memory."""


def _check(document: Any) -> None:
    if not isinstance(document, dict) or not {"version", "results"} <= document.keys():
        if isinstance(document, dict) and "cases" in document:
            raise AscendError("this is a case file, not a report")
        raise AscendError("this is not a pytest-ascendop report")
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
                result = json.loads(line)
                validate(result, "report", "result")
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


def _report_files(folder: Path) -> list[Path]:
    """Unlike `rglob`, this follows links and stops at a folder that it cannot list: either may hold a failure."""

    def refuse(error: OSError) -> None:
        raise AscendError(f"{error.filename}: {error.strerror}")

    if not folder.is_dir():
        raise AscendError(f"{folder}: no such folder")
    found = []
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        place = os.path.realpath(parent)
        if place in seen:
            folders.clear()
        elif REPORT in files:
            found.append(Path(parent, REPORT))
        seen.add(place)
    if not found:
        raise AscendError(f"{folder}: no {REPORT} in or under this folder")
    return sorted(found)


def _run_key(path: Path, run: Json) -> tuple[str, str]:
    return run.get("started", ""), run.get("id") or str(path)


def _joined(parts: Sequence[Json]) -> Json:
    """An archive files each operator of a run apart."""
    results = {result["id"]: result for part in parts for result in part["results"]}
    return report_of(parts[0]["run"], results.values())


def archived_runs(folder: Path) -> list[Json]:
    """The runs under a folder, oldest first."""
    parts: dict[tuple[str, str], list[Json]] = {}
    for path in _report_files(folder):
        report = read_file(path)
        parts.setdefault(_run_key(path, report["run"]), []).append(report)
    return sorted((_joined(parts[key]) for key in sorted(parts)), key=_start_time)


def runs_under(folder: Path) -> dict[Path, Json]:
    """Every run under a folder, by its first file. Only an archive's pieces are joined."""
    first_files: dict[tuple[str, str], Path] = {}
    parts: dict[Path, list[Json]] = {}
    for path in _report_files(folder):
        report = read_file(path)
        run = report["run"]
        first = path
        if is_archived(path, run):
            first = first_files.setdefault(_run_key(path, run), path)
        parts.setdefault(first, []).append(report)
    return {path: _joined(reports) for path, reports in parts.items()}


def _start_time(report: Json) -> float:
    """As an instant, since an archive may hold runs from several time zones."""
    try:
        return datetime.fromisoformat(report["run"].get("started", "")).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def read_report(path: Path) -> Json:
    """From a file or its folder. An archive gives its latest run."""
    if not path.is_dir():
        return read_file(path)
    if (path / REPORT).exists():
        return read_file(path / REPORT)
    runs = runs_under(path)
    if len(runs) > 1 and not all(is_archived(file, report["run"]) for file, report in runs.items()):
        raise AscendError(
            f"{path} holds {len(runs)} reports and is not an archive; name one, or join them with 'ascendop merge'"
        )
    return sorted(runs.values(), key=_start_time)[-1]
