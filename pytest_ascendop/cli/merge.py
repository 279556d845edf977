"""ascendop merge"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..cases.discover import project_root
from ..model import AscendError
from ..reports.archive import archive_run
from ..reports.document import STATUSES, report_text
from ..reports.merge import merge_reports
from ..reports.read import read_report
from ..reports.write import write_report
from ..text.files import write_atomically
from .output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT", help="each shard's report.json or folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("reports/merged"),
        metavar="DIR",
        help="or a .json file (default: %(default)s)",
    )
    parser.add_argument("--archive", action="store_true", help="also keep the merged run under reports/archive")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.reports
    names = [f"{path} (argument {n})" if paths.count(path) > 1 else str(path) for n, path in enumerate(paths, 1)]
    report, missing = merge_reports({name: read_report(path) for name, path in zip(names, paths, strict=True)})
    if arguments.output.suffix == ".json":
        if arguments.output.exists():
            read_report(arguments.output)  # Only a report may be replaced.
        write_atomically(arguments.output, report_text(report))
    else:
        write_report(arguments.output, report)
    summary, run = report["summary"], report["run"]
    if arguments.json:
        print_json({"complete": run["complete"], "summary": summary, "problems": run.get("problems", [])})
    else:
        counts = ", ".join(f"{summary[status]} {status.replace('_', ' ')}" for status in STATUSES if summary[status])
        print(
            f"Wrote {arguments.output}: {counts or 'no cases'}{'' if run['complete'] else '; the run is incomplete'}."
        )
    if missing:
        raise AscendError("; ".join(missing))
    if arguments.archive:
        archive_run(project_root(Path.cwd()) / "reports/archive", report)
    return int(
        bool(summary["failed"] or summary["error"] or not summary["passed"] or not run["complete"] or "problems" in run)
    )
