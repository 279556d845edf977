"""Keeps a run under <archive>/<date>/<operator>/<time>-<run>/."""

from __future__ import annotations

from pathlib import Path

from ..model import Json
from ..text.wording import slug
from .document import report_of
from .merge import without_other_shards
from .write import write_report


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / name
    taken = 0
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            taken += 1
            folder = parent / f"{name}-{taken}"
        else:
            return folder


def _folder_name(run: Json) -> str:
    time = run.get("started", "").partition("T")[2]
    digits = time[: len("hh:mm:ss")].replace(":", "")
    return slug(f"{digits}-{run.get('id', 'run')}")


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
        folder = _new_folder(archive / slug(date) / slug(op or "unreadable"), _folder_name(run))
        results = [result for result in report["results"] if result["op"] == op]
        write_report(folder, report_of(run, results), html=False)
        folders.append(folder)
    return folders
