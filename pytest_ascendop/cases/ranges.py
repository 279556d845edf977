"""The sizes that a case's `search` allows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model import AscendError
from ..tensors.arrays import ceil_to

MAX_ELEMENTS = "max_elements"


def size_range(name: str, spec: Any) -> range:
    bounds, step = (spec["range"], int(spec.get("multiple_of", 1))) if isinstance(spec, Mapping) else (spec, 1)
    low, high = map(int, bounds)
    if high >= 2**62 or not (sizes := range(ceil_to(low, step), high + 1, step)):
        multiple = f" that holds a multiple of {step}" * (step > 1)
        raise AscendError(f"search.{name}: found [{low}, {high}]; expected a range [low, high]{multiple}")
    return sizes


def size_ranges(search: Mapping[str, Any] | None) -> dict[str, range]:
    return {name: size_range(name, spec) for name, spec in (search or {}).items() if name != MAX_ELEMENTS}
