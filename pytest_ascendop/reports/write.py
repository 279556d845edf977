"""Writes a report's files, at once or while a run goes on."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..model import Json
from ..text.files import write_atomically
from ..text.strict_json import one_line
from .csv_report import report_csv, save_csv
from .document import json_text, report_of, report_text, summarise
from .html_report import report_html

REPORT = "report.json"
JOURNAL = "report.journal"
_FILES = (REPORT, "report.csv", "report.html", JOURNAL)
_REFRESH_SHARE = 0.02
_REFRESH_GRACE = 0.05
"""Rewriting report.json may take these seconds, and that share of the run's time."""


def write_report(folder: Path, report: Json, *, html: bool = True) -> None:
    write_atomically(folder / REPORT, report_text(report))
    save_csv(folder / "report.csv", report_csv(report["results"]))
    if html:
        write_atomically(folder / "report.html", report_html(report))


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Holds a folder for one run, or raises BlockingIOError. The lock goes with the process, so none is left stale."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass  # A file system without locks can still hold a report.
        yield
    finally:
        os.close(descriptor)


def set_aside(folder: Path) -> None:
    """Renames a report, so that it is neither taken for the latest nor lost."""
    if (folder / REPORT).exists():
        with claimed(folder):
            for name in _FILES:
                with contextlib.suppress(FileNotFoundError):
                    (folder / name).replace(folder / f"{name}.old")


class Recorder:
    """Keeps a folder truthful during a run, so that it can be read even after `kill -9`.

    Each result is appended to the journal at once. report.json is rewritten too, as often as a small share
    of the run's time allows; reading it adds whatever more the journal has.
    """

    def __init__(self, folder: Path, run: Json) -> None:
        """Raises OSError if the folder cannot be written."""
        self.folder = folder
        self.run = run
        self._rows: dict[str, tuple[str, str]] = {}
        self._started = time.monotonic()
        self._spent = 0.0
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
        self._write()
        self._journal = (folder / JOURNAL).open("ab", buffering=0)
        self._journal.write(json.dumps({"run": run["id"]}).encode() + b"\n")

    def _write(self) -> None:
        rows = [self._rows[key] for key in sorted(self._rows)]
        text = json_text(self.run, summarise(status for status, _ in rows), (line for _, line in rows))
        write_atomically(self.folder / REPORT, text)

    def _refresh(self) -> None:
        began = time.monotonic()
        # A disk that is full now may not be at the end, and the results are still in memory.
        with contextlib.suppress(OSError):
            self._write()
        self._spent += time.monotonic() - began

    def plan(self, rows: Iterable[Json]) -> None:
        for row in rows:
            self._rows.setdefault(row["id"], (row["status"], one_line(row)))
        self._refresh()

    def record(self, case_id: str, status: str, line: str) -> None:
        self._rows[case_id] = (status, line)
        with contextlib.suppress(OSError):
            self._journal.write(line.encode(errors="backslashreplace") + b"\n")
        if self._spent < _REFRESH_GRACE + _REFRESH_SHARE * (time.monotonic() - self._started):
            self._refresh()

    def report(self) -> Json:
        return report_of(self.run, (json.loads(line) for _, line in self._rows.values()))

    def finish(self, report: Json) -> None:
        self._journal.close()
        write_report(self.folder, report)
        (self.folder / JOURNAL).unlink(missing_ok=True)
