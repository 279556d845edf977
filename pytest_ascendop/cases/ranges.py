"""A case file's `search`, as ranges of sizes and back."""

from __future__ import annotations

from ..model import AscendError, Json, Search
from ..tensors.arrays import ceil_to

MAX_ELEMENTS = "max_elements"
_MAX_SIZE = 2**62
"""The length of a range must fit a machine word."""


def size_range(name: str, low: int, high: int, step: int) -> range:
    sizes = range(ceil_to(low, step), high + 1, step)
    if high >= _MAX_SIZE or not sizes:
        multiple = f" that holds a multiple of {step}" if step > 1 else ""
        raise AscendError(f"search.{name}: found [{low}, {high}]; expected a range [low, high]{multiple}")
    return sizes


def _parse_range(name: str, written: list[int] | Json) -> range:
    spec: Json = written if isinstance(written, dict) else {"range": written}
    low, high = spec["range"]
    return size_range(name, int(low), int(high), int(spec.get("multiple_of", 1)))


def parse_search(written: Json) -> Search:
    ranges = {name: _parse_range(name, spec) for name, spec in written.items() if name != MAX_ELEMENTS}
    return Search(ranges, written.get(MAX_ELEMENTS))


def search_entry(search: Search) -> Json:
    entry: Json = {MAX_ELEMENTS: search.max_elements} if search.max_elements else {}
    for name, sizes in search.ranges.items():
        ends = [sizes.start, sizes.stop - 1]
        entry[name] = ends if sizes.step == 1 else {"range": ends, "multiple_of": sizes.step}
    return entry
