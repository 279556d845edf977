"""Keeps a run under <archive>/<date>/<operator>/<time>-<run>/."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from ..model import Json
from ..text.wording import slug
from .document import report_of
from .merge import without_other_shards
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


def _folder_name(run: Json) -> str:
    time = run.get("started", "").partition("T")[2]
    return slug(f"{time[:8].replace(':', '')}-{run.get('id', 'run')}")


def is_archived(path: Path, run: Json) -> bool:
    """Whether a report file is where `archive_run` would have put it."""
    return path.resolve().parent.name.startswith(_folder_name(run))


def archive_run(archive: Path, report: Json) -> list[Path]:
    """Only the results are kept, and never a tensor."""
    # The latest run stands for the whole archive, so a shard in it is not excused the other shards' cases.
    run = without_other_shards(report["run"])
    date = run.get("started", "undated").partition("T")[0]
    folders = []
    for op in sorted({result["op"] for result in report["results"]}):
        folders.append(_new_folder(archive / slug(date) / slug(op or "unreadable"), _folder_name(run)))
        write_report(folders[-1], report_of(run, (x for x in report["results"] if x["op"] == op)), html=False)
    return folders
