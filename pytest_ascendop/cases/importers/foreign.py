"""The form that every importer reads its cases into, and the values that their formats share."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from ...model import AscendError, Json, Shape
from ...tensors.dtypes import dtype_named
from ...text.wording import brief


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


def as_shape(value: Any, what: str) -> Shape:
    if not isinstance(value, list) or not all(
        type(x) in (int, float) and 0 <= x < 2**63 and x == int(x) for x in value
    ):
        raise AscendError(f"{what} is {brief(value)}; expected a shape of whole numbers, 0 or more")
    return tuple(map(int, value))


def as_number(value: Any, what: str) -> float:
    try:
        return value if isinstance(value, int) and abs(value) < 2**64 else float(value)
    except (TypeError, ValueError, OverflowError):
        raise AscendError(f"{what} has {brief(value)}; expected a number") from None


def as_tolerance(value: Any, what: str) -> float:
    if not 0 <= (number := as_number(value, what)) < math.inf:
        raise AscendError(f"{what} has {brief(value)}; expected a finite number, 0 or more")
    return number


def range_data(values: Any, dtype: str, dropped: list[str]) -> Json:
    """From [low, high, values that must appear…]. Non-finite bounds become a few such values."""
    if not isinstance(values, (list, tuple)) or len(values) < 2:
        raise AscendError(f"a range is {brief(values)}; expected [low, high]")
    kind = dtype_named(dtype)
    low, high, *forced = (
        end if x is None else as_number(x, "a range")
        for x, end in zip(values, (kind.min, kind.max, *[0] * len(values)), strict=False)
    )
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
        low, high = (min(max(x, kind.min), kind.max) for x in (low, high))
    if not kind.is_float:
        low = int(low)
        high = int(high)
        forced = [int(x) for x in forced if math.isfinite(x)]
    data: Json = {"fill": low} if low == high else {"uniform" if kind.is_float else "integers": [low, high]}
    return (
        {**data, "sprinkle": list(dict.fromkeys(x if math.isfinite(x) else str(x) for x in forced))} if forced else data
    )
