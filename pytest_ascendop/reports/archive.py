"""Keeps a run under <archive>/<date>/<operator>/<time>-<run>/."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from ..model import Json
from ..text.wording import slug
from .document import report_of
from .write import write_report


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in count():
        folder = parent / (f"{name}-{attempt}" if attempt else name)
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def archive_run(archive: Path, report: Json) -> list[Path]:
    """Only the results are kept, and never a tensor."""
    run, folders = report["run"], []
    date, _, time = run.get("started", "undated").partition("T")
    for op in sorted({result["op"] for result in report["results"]}):
        name = slug(f"{time[:8].replace(':', '')}-{run.get('id', 'run')}")
        folders.append(_new_folder(archive / slug(date) / slug(op or "unreadable"), name))
        write_report(folders[-1], report_of(run, (x for x in report["results"] if x["op"] == op)), html=False)
    return folders
