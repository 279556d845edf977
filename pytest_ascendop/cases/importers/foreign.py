"""The form that every importer reads its cases into, and the values that their formats share."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from ...model import AscendError, Json, Shape
from ...tensors.dtypes import DType, dtype_named
from ...text.wording import brief
from ..expressions import SIZE_END

_UINT64_END = 2**64
"""Integers that a dtype can hold stay exact, and larger ones become floats."""


@dataclass
class Tensor:
    shape: Shape | None
    """Logical, but for a transposition that an attribute gives. None where only `stored` is known."""
    dtype: str
    format: str = "ND"
    name: str | None = None
    data: Json | None = None
    stored: Shape | None = None
    rule: Json | None = None


@dataclass
class Foreign:
    """One case of another tool. `problem` says why it cannot become one of ours."""

    name: str
    op: str
    inputs: list[Tensor | None] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    attrs: Json = field(default_factory=dict)
    settings: Json = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    problem: str | None = None


def _is_size(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < SIZE_END and value == int(value)


def as_shape(value: Any, what: str) -> Shape:
    if not isinstance(value, list) or not all(map(_is_size, value)):
        raise AscendError(f"{what} is {brief(value)}; expected a shape of whole numbers, 0 or more")
    return tuple(map(int, value))


def as_number(value: Any, what: str) -> float:
    try:
        return value if isinstance(value, int) and abs(value) < _UINT64_END else float(value)
    except (TypeError, ValueError, OverflowError):
        raise AscendError(f"{what} has {brief(value)}; expected a number") from None


def as_tolerance(value: Any, what: str) -> float:
    number = as_number(value, what)
    if not 0 <= number < math.inf:
        raise AscendError(f"{what} has {brief(value)}; expected a finite number, 0 or more")
    return number


def range_end(value: Any, default: float) -> float:
    return default if value is None else as_number(value, "a range")


def clamped(value: float, kind: DType) -> float:
    return min(max(value, kind.min), kind.max)


def with_sprinkled(data: Json, values: list[float]) -> Json:
    """`data`, with values that must appear. JSON has no NaN or infinity, so those are written as text."""
    written = list(dict.fromkeys(x if math.isfinite(x) else str(x) for x in values))
    return {**data, "sprinkle": written} if written else data


def range_data(values: Any, dtype: str, dropped: list[str]) -> Json:
    """From [low, high, values that must appear…]. Non-finite bounds become a few such values."""
    if not isinstance(values, (list, tuple)) or len(values) < 2:
        raise AscendError(f"a range is {brief(values)}; expected [low, high]")
    kind = dtype_named(dtype)
    low = range_end(values[0], kind.min)
    high = range_end(values[1], kind.max)
    forced = [range_end(value, 0) for value in values[2:]]
    if low > high:
        raise AscendError(f"a range is {brief(values)}; expected low <= high")
    if not math.isfinite(low) or not math.isfinite(high):
        dropped.append(f"the range [{low}, {high}] became finite data with a few such values")
        forced += [x for x in (low, high) if not math.isfinite(x)]
        finite = [x for x in (low, high) if math.isfinite(x)]
        low = low if math.isfinite(low) else min([-1, *finite])
        high = high if math.isfinite(high) else max([1, *finite])
    if not kind.min <= low <= high <= kind.max:
        dropped.append(f"the range [{low}, {high}] was cut to {kind.name}'s")
        low = clamped(low, kind)
        high = clamped(high, kind)
    if not kind.is_float:
        low = int(low)
        high = int(high)
        forced = [int(x) for x in forced if math.isfinite(x)]
    if low == high:
        return with_sprinkled({"fill": low}, forced)
    source = "uniform" if kind.is_float else "integers"
    return with_sprinkled({source: [low, high]}, forced)
