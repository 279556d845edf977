"""Merges a case over the file's defaults, and expands its lists."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ..model import Json

_REPLACED_WHOLE = {"data", "kernel", "benchmark", "reference", "rule", "expect", "fault"}
# Below these keys the names are the user's, so a tensor called "data" is merged like any other.
_USER_NAMED = {"inputs", "outputs", "attrs", "dims", "types", "search"}
_TABLES = ("dims", "types")


def _overlay(base: Any, change: Any, *, user_named: bool = False) -> Any:
    if not isinstance(change, dict):
        return change
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in change.items():
        if value is None:
            merged.pop(key, None)
        elif key in _REPLACED_WHOLE and not user_named:
            merged[key] = value
        else:
            merged[key] = _overlay(merged.get(key), value, user_named=key in _USER_NAMED and not user_named)
    return merged


def _rows(base: Any, change: Any) -> list[Json]:
    """A table as a list of rows, in which a list marks each value that belongs in the case's ID."""

    def marked(table: Any) -> list[Json]:
        if isinstance(table, dict):
            return [table]
        return [{key: x if x is None or isinstance(x, list) else [x] for key, x in row.items()} for row in table]

    if change is None:
        return [{}]
    if base is None or (isinstance(base, list) and isinstance(change, list)):
        base = {}
    rows = ({**under, **over} for under in marked(base) for over in marked(change))
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def merge(defaults: Json, case: Json) -> Json:
    """The case over its defaults, with `dims` and `types` as lists of rows."""
    merged: Json = _overlay(_overlay({}, defaults), case)
    for table in _TABLES:
        merged[table] = _rows(defaults.get(table), case.get(table, {}))
    return merged


def expansion_size(merged: Json) -> int:
    return math.prod(
        sum(math.prod(len(x) for x in row.values() if isinstance(x, list)) for row in merged[table])
        for table in _TABLES
    )


def _choices(rows: list[Json]) -> Iterator[tuple[Json, list[str]]]:
    for row in rows:
        varied = [key for key, value in row.items() if isinstance(value, list)]
        for values in product(*(row[key] for key in varied)):
            yield {**row, **dict(zip(varied, values, strict=True))}, varied


def expand(merged: Json) -> Iterator[tuple[Json, Json, list[str]]]:
    """Each combination as (dims, types, the names that were expanded)."""
    for (dims, sizes), (types, dtypes) in product(*(_choices(merged[table]) for table in _TABLES)):
        yield dims, types, sizes + dtypes
