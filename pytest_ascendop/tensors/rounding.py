"""Rounding from float64, done here because ml_dtypes before 0.7 and torch round twice."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..model import Word
from .dtypes import FLOAT16, FLOAT32, FLOAT64, Array, DType, dtype_of

_EXPONENT_BITS = np.int64(0x7FF0000000000000)
"""Of a float64."""
_LOOKUP_ABOVE = 4096
"""Chosen, so that small arrays never pay for building the table of every float16."""


class RoundMode(Word):
    """The vendor's names, which its Cast spells with CAST_ in front."""

    NONE = "NONE"
    """The same as RINT."""
    RINT = "RINT"
    """To nearest, with ties to even."""
    FLOOR = "FLOOR"
    CEIL = "CEIL"
    ROUND = "ROUND"
    """To nearest, with ties away from zero."""
    TRUNC = "TRUNC"
    ODD = "ODD"
    """An inexact value goes to its odd neighbour."""


def _ties_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _to_odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


_TO_WHOLE: dict[RoundMode, Callable[[Array], Array]] = {
    RoundMode.NONE: np.rint,
    RoundMode.RINT: np.rint,
    RoundMode.FLOOR: np.floor,
    RoundMode.CEIL: np.ceil,
    RoundMode.ROUND: _ties_away,
    RoundMode.TRUNC: np.trunc,
    RoundMode.ODD: _to_odd,
}
_STOP_AT_MIN = (RoundMode.TRUNC, RoundMode.ODD, RoundMode.CEIL)
_STOP_AT_MAX = (RoundMode.TRUNC, RoundMode.ODD, RoundMode.FLOOR)
"""A mode that rounds toward zero on one side stops at the largest finite number there."""


@cache
def _every_float16() -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64)


def widen(values: Array) -> Array:
    """The same values as float64."""
    if values.dtype == np.float64:
        return values
    if values.dtype == np.float16 and values.size > _LOOKUP_ABOVE:
        # Looking values up is several times faster than NumPy's software conversion.
        return _every_float16().take(values.view(np.uint16), mode="wrap")
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64, copy=False)


def binade(values: Array) -> Array:
    """The power of two at or below each float64's magnitude."""
    return np.asarray(values.view(np.int64) & _EXPONENT_BITS).view(np.float64)


def ulp(values: Array, dtype: DType) -> Array:
    """The spacing of `dtype` at each float64 value, continued past its largest number."""
    if not dtype.is_float:
        return np.ones_like(values)
    spacing: Array = np.maximum(binade(values), dtype.tiny) * 2.0**-dtype.mantissa
    return spacing


def round_to(values: Array, dtype: DType, mode: RoundMode = RoundMode.RINT) -> Array:
    """Float64 values rounded to `dtype`'s precision, still as float64 and without overflow."""
    with np.errstate(all="ignore"):
        step = ulp(values, dtype)
        return np.where(np.isfinite(values), _TO_WHOLE[mode](values / step) * step, values)


def _to_integer(values: Array, dtype: DType, mode: RoundMode) -> Array:
    if dtype_of(values).is_float:
        top = min(float(dtype.max), np.nextafter(dtype.max + 1.0, 0))
        values = np.clip(_TO_WHOLE[mode](np.nan_to_num(widen(values))), dtype.min, top)
    else:
        source = dtype_of(values)
        bounds: Any = (max(dtype.min, source.min), min(dtype.max, source.max))
        values = np.clip(values.astype(np.int8) if source.words else values, *bounds)
    return np.asarray(values).astype(dtype.numpy)


def cast(values: Array, dtype: DType, mode: RoundMode = RoundMode.RINT, *, saturate: bool = False) -> Array:
    """Rounds once to `dtype`. Integers clamp. With `saturate`, overflow gives ±MAX and NaN gives 0.

    A type with no NaN always saturates. One with no zero takes tiny positive values to its least, and the rest to NaN.
    """
    if not dtype.is_float:
        return _to_integer(values, dtype, mode)
    with np.errstate(all="ignore"):
        if saturate or not dtype.has_nan:
            values = np.asarray(np.clip(np.nan_to_num(widen(values)), dtype.min, dtype.max))
        if not dtype.has_zero:
            wide = widen(values)
            values = np.where(wide > 0, np.maximum(wide, dtype.min), np.nan)
        rounds_once = values.dtype == np.float32 or dtype in (FLOAT16, FLOAT32, FLOAT64)
        if _TO_WHOLE[mode] is np.rint and rounds_once:
            return values.astype(dtype.numpy)
        wide = widen(values)
        rounded = round_to(wide, dtype, mode)
        low = dtype.min if mode in _STOP_AT_MIN else -np.inf
        high = dtype.max if mode in _STOP_AT_MAX else np.inf
        return np.where(np.isfinite(wide), np.clip(rounded, low, high), wide).astype(dtype.numpy)
