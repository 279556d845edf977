"""How commands print and write."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..model import AscendError
from ..text.strict_json import plain
from ..text.wording import printable


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace what is there")


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2, allow_nan=False))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    return tabulate(cells, header, disable_numparse=bool(cells))


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise AscendError(f"{path} exists; choose another name, or pass --force")
