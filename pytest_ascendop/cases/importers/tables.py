"""CSV as people save it: any usual delimiter, a title above the header, blank rows, any letter case."""

from __future__ import annotations

import ast
import csv
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ...model import AscendError
from ...text.wording import brief

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_EMPTY = ("", "()", "[]", "{}")
_MAX_CELL = 100_000
_NAMES = {
    "inf": math.inf,
    "infinity": math.inf,
    "nan": math.nan,
    "none": None,
    "null": None,
    "true": True,
    "false": False,
}
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    problem: str | None = None

    def text(self, column: str) -> str:
        """With full-width letters, digits and punctuation made plain, as a Chinese keyboard types them."""
        return unicodedata.normalize("NFKC", self.cells.get(column, ""))

    def value(self, column: str) -> Any:
        """A Python or JSON literal, in which inf and nan may stand bare. An empty cell is None."""
        text = self.text(column).translate(_PLAIN_QUOTES)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return _literal(ast.parse(text[:_MAX_CELL], mode="eval").body) if text else None
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise AscendError(f"{column} is {brief(text)}, which is not a literal") from None

    def word_or_value(self, column: str) -> Any:
        """A lone dtype or format is often written without its quotes."""
        text = self.text(column)
        return text if text.isidentifier() else self.value(column)

    def unread(self, known: Collection[str]) -> list[str]:
        return [f"column {name}" for name, text in self.cells.items() if text not in _EMPTY and name not in known]


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value) if value is None or isinstance(value, (int, float, str)):
            return value
        case ast.Name(id=name) if name.lower() in _NAMES:
            return _NAMES[name.lower()]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return -_literal(operand) if isinstance(sign, ast.USub) else +_literal(operand)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return {str(_literal(key)): _literal(x) for key, x in zip(keys, values, strict=True) if key}
    raise ValueError


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def find_header(text: str, marker: str) -> tuple[int, str] | None:
    """The line and the delimiter of the header that has the column `marker`."""
    for number, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if delimiter in line and marker in map(_column, line.split(delimiter)):
                return number, delimiter
    return None


def read_rows(text: str, marker: str) -> Iterator[Row]:
    found = find_header(text, marker)
    assert found is not None
    skipped, delimiter = found
    body = text.split("\n", skipped)[-1]
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    try:
        header = [_column(cell) for cell in next(reader)]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise AscendError(f"line {skipped + 1}: the column {repeated[0]} appears twice")
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or list(map(_column, cells)) == header or cells[0].startswith(("#", "```")):
                continue
            problem = None
            if any(cells[len(header) :]):
                problem = (
                    f"it has {len(cells)} cells and the header {len(header)}; quote a cell that holds {delimiter!r}"
                )
            by_column = {column: cell for column, cell in zip(header, cells, strict=False) if column}
            yield Row(skipped + reader.line_num, by_column, problem)
    except csv.Error as error:
        raise AscendError(f"line {skipped + reader.line_num}: {error}") from None


def for_each(value: Any, count: int, default: Any = None) -> list[Any]:
    """One entry for each of `count` tensors. A short list repeats its last entry, and a lone value serves all."""
    if value is None or value == []:
        return [default] * count
    entries = value if isinstance(value, list) else [value]
    return [entries[min(place, len(entries) - 1)] for place in range(count)]


def nested(value: Any) -> Any:
    """A list of lists, where the file has left out the outer brackets around a single one."""
    is_flat = isinstance(value, list) and value and all(x is not None and not isinstance(x, list) for x in value)
    return [value] if is_flat else value
