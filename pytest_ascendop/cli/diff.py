"""ascendop diff"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from ..reports.diff import DEFAULT_FACTOR, diff_reports, has_regression
from ..reports.diff_views import diff_json, diff_markdown, diff_text
from ..reports.read import read_report
from .output import add_json_flag, print_json


def factor(text: str) -> float:
    if not 1 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"found {text}; expected a number, 1 or more")
    return float(text)


def add_factor(parser: argparse.ArgumentParser) -> None:
    text = "RMSE growth that counts as less accurate (default: %(default)s)"
    parser.add_argument("--rmse-factor", type=factor, default=DEFAULT_FACTOR, metavar="X", help=text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, type=Path, help="a report.json, its folder, or an archive folder (its latest run)")
    add_factor(parser)
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    changes = diff_reports(read_report(arguments.old), read_report(arguments.new), arguments.rmse_factor)
    if arguments.json:
        print_json(diff_json(changes))
    else:
        print((diff_markdown if arguments.markdown else diff_text)(changes))
    return int(has_regression(changes))
