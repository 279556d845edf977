"""A TTK input's values, from its range or from the attribute of its name."""

from __future__ import annotations

import math
from typing import Any

from ...model import AscendError, Json, Shape
from ...tensors.dtypes import DType, dtype_named
from ...text.wording import brief
from .foreign import as_number, range_data

_DEFAULT_RANGE = (-2, 2)
_SCALE_RANGE = (2**-3, 2**7)
_NEARLY_FULL = 0.99


def _is_held(value: float, kind: DType) -> bool:
    if math.isfinite(value):
        return kind.min <= value <= kind.max
    return kind.has_nan if math.isnan(value) else kind.has_infinity


def _drawn(low: float, high: float, kind: DType, dropped: list[str]) -> Json:
    low, high = (0 if math.isnan(x) else {-math.inf: kind.min, math.inf: kind.max}.get(x, x) for x in (low, high))
    if kind.is_float and kind.bits < 64 and low < 0 < high and max(-low, high) >= _NEARLY_FULL * kind.max:
        return {"log_uniform": [kind.tiny, kind.max], "signed": True}
    return range_data(sorted((low, high)), kind.name, dropped)


def ranged(bounds: Any, dtype: str, shape: Shape, dropped: list[str]) -> Json:
    """From (low, high, values that must appear…). The bounds must appear too."""
    bounds = bounds or [None]
    if not isinstance(bounds, list):
        raise AscendError(f"a range is {brief(bounds)}; expected (low, high)")
    kind = dtype_named(dtype)
    defaults = (max(_DEFAULT_RANGE[0], kind.min), min(_DEFAULT_RANGE[1], kind.max))
    low, high = (
        end if x is None else as_number(x, "a range") for x, end in zip((bounds * 2)[:2], defaults, strict=True)
    )
    if not kind.has_zero:
        low = low if kind.min < low < math.inf else _SCALE_RANGE[0]
        high = high if low < high < math.inf else _SCALE_RANGE[1]
    extra = [as_number(x, "a range") for x in bounds[2:] if x is not None]
    is_constant = str(low) == str(high) or low == high
    if is_constant and not math.isfinite(low) and _is_held(low, kind):
        data: Json = {"fill": str(low)}
    else:
        data = _drawn(low, high, kind, dropped)
    # A scalar would otherwise be its lower bound under every seed.
    has_room = math.prod(shape) > len(extra) + 2
    ends = [min(max(x, kind.min), kind.max) if math.isfinite(x) else x for x in (low, high)]
    wanted = [*extra, *ends] if has_room and not is_constant else extra
    if lost := [x for x in extra if not _is_held(x, kind)]:
        dropped.append(f"the value {lost[0]}, which {kind.name} cannot hold")
    held = [x if kind.is_float else int(x) for x in wanted if _is_held(x, kind)]
    planted = list(dict.fromkeys(x if math.isfinite(x) else str(x) for x in held))
    return {**data, "sprinkle": planted} if planted else data


def constant(value: Any) -> Json:
    values = value if isinstance(value, list) else [value]
    values = [int(x) if isinstance(x, bool) else x for x in values]
    return {"fill": values[0]} if len(values) == 1 and not isinstance(values[0], list) else {"values": values}
