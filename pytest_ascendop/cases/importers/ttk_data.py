"""A TTK input's values, from its range or from the attribute of its name."""

from __future__ import annotations

import math
from typing import Any

from ...model import AscendError, Json, Shape
from ...tensors.dtypes import DType, dtype_named
from ...text.wording import brief
from .foreign import as_number, clamped, range_data, range_end, with_sprinkled

_DEFAULT_LOW = -2
_DEFAULT_HIGH = 2
# For a scale type, which holds only positive values.
_SCALE_LOW = 2**-3
_SCALE_HIGH = 2**7
_NEARLY_FULL = 0.99
"""A range that reaches this share of a float's largest value is drawn by magnitude, or no value would be small."""


def _is_held(value: float, kind: DType) -> bool:
    if math.isfinite(value):
        return kind.min <= value <= kind.max
    return kind.has_nan if math.isnan(value) else kind.has_infinity


def _finite(bound: float, kind: DType) -> float:
    if math.isnan(bound):
        return 0
    return clamped(bound, kind) if math.isinf(bound) else bound


def _drawn(low: float, high: float, kind: DType, dropped: list[str]) -> Json:
    low = _finite(low, kind)
    high = _finite(high, kind)
    if kind.is_float and kind.bits < 64 and low < 0 < high and max(-low, high) >= _NEARLY_FULL * kind.max:
        return {"log_uniform": [kind.tiny, kind.max], "signed": True}
    return range_data(sorted((low, high)), kind.name, dropped)


def ranged(bounds: Any, dtype: str, shape: Shape, dropped: list[str]) -> Json:
    """From (low, high, values that must appear…). The bounds must appear too."""
    bounds = bounds or [None]
    if not isinstance(bounds, list):
        raise AscendError(f"a range is {brief(bounds)}; expected (low, high)")
    kind = dtype_named(dtype)
    if len(bounds) == 1:
        bounds = [bounds[0], bounds[0]]
    low = range_end(bounds[0], max(_DEFAULT_LOW, kind.min))
    high = range_end(bounds[1], min(_DEFAULT_HIGH, kind.max))
    if not kind.has_zero:
        low = low if kind.min < low < math.inf else _SCALE_LOW
        high = high if low < high < math.inf else _SCALE_HIGH
    extra = [as_number(x, "a range") for x in bounds[2:] if x is not None]
    is_constant = low == high or (math.isnan(low) and math.isnan(high))
    if is_constant and not math.isfinite(low) and _is_held(low, kind):
        data: Json = {"fill": str(low)}
    else:
        data = _drawn(low, high, kind, dropped)
    ends = [clamped(x, kind) if math.isfinite(x) else x for x in (low, high)]
    # A scalar would otherwise be its lower bound under every seed.
    has_room = math.prod(shape) > len(extra) + len(ends)
    wanted = [*extra, *ends] if has_room and not is_constant else extra
    if lost := [x for x in extra if not _is_held(x, kind)]:
        dropped.append(f"the value {lost[0]}, which {kind.name} cannot hold")
    held = [x if kind.is_float else int(x) for x in wanted if _is_held(x, kind)]
    return with_sprinkled(data, held)


def constant(value: Any) -> Json:
    values = value if isinstance(value, list) else [value]
    values = [int(x) if isinstance(x, bool) else x for x in values]
    return {"fill": values[0]} if len(values) == 1 and not isinstance(values[0], list) else {"values": values}
