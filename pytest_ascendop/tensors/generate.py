"""Seeded input data that depends on the seed and the input's name alone.

NumPy promises stable streams only for PCG64's raw integers and for RandomState, so only those are used.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ..model import AscendError, TensorSpec
from ..text.wording import brief, shape_text
from .arrays import CHUNK, spans
from .dtypes import Array, DType, dtype_named
from .rounding import cast

Draw = Callable[[int], Array]

_SCALE_RANGE = (0.125, 2)
"""The default for a type that holds only scales, which are positive."""
_SPARSE = 4
"""Where a range has this many times the values that a row needs, few draws collide."""
_EMPTY_SHARE = 0.2
"""About this share of the groups in `cumulative` data get nothing."""
_SEED_BYTES = 16
_RAW_BITS = 64
_FLOAT64_BITS = 53
_EXACT_IN_FLOAT64 = 2**_FLOAT64_BITS
"""float64 holds every whole number up to this."""
_ELEMENTS_PER_SPRINKLE = 4096
_MOST_SPRINKLES = 4
"""Only a few of each value: one NaN spoils a whole row of a matmul, and the rest must stay worth checking."""


@lru_cache(maxsize=256)
def _seed_sequence(seed: int, name: str) -> np.random.SeedSequence:
    key = hashlib.sha256(f"{seed}/{name}".encode(errors="replace")).digest()
    return np.random.SeedSequence(int.from_bytes(key[:_SEED_BYTES], "little"))


def stream(seed: int, name: str) -> np.random.PCG64:
    return np.random.PCG64(_seed_sequence(seed, name))


def _unit(bits: np.random.PCG64, count: int) -> Array:
    """Uniform from 0 to just under 1, from as many of each raw integer's high bits as float64 holds."""
    high_bits = bits.random_raw(count) >> np.uint64(_RAW_BITS - _FLOAT64_BITS)
    return high_bits.view(np.int64) * 2.0**-_FLOAT64_BITS


def _number(value: Any, dtype: DType) -> Any:
    """A literal of the case file, which must be one that `dtype` can hold."""
    if isinstance(value, str):
        named = {"max": dtype.max, "min": dtype.min, "tiny": dtype.tiny}
        if value in named:
            return named[value]
        if value not in ("nan", "inf", "-inf"):
            raise AscendError(f'found {value!r}; expected a number, "nan", "inf", "-inf", "max", "min" or "tiny"')
        if not (dtype.has_nan if value == "nan" else dtype.has_infinity):
            raise AscendError(f"{dtype.name} has no {value}")
        return float(value)
    if not isinstance(value, (int, float)):
        raise AscendError(f"found {brief(value)}; expected a number")
    # Printed forms of the largest float, such as 3.4028235e38, lie just above it and round to it.
    margin = 1 + dtype.unit / 2 if dtype.is_float else 1
    if not min(dtype.min * margin, dtype.min / margin) <= value <= dtype.max * margin:
        raise AscendError(f"{brief(value)} is outside {dtype.name}'s range, {dtype.min:g} to {dtype.max:g}")
    return value


def _literals(values: list[Any], dtype: DType) -> Array:
    numbers = [_number(value, dtype) for value in values]
    if dtype.is_float:
        return cast(np.array(numbers, np.float64), dtype)
    if fractions := [number for number in numbers if number != int(number)]:
        raise AscendError(f"{dtype.name} cannot hold {fractions[0]}")
    return np.array([int(number) for number in numbers], dtype.numpy)


def _bounds(pair: Any, dtype: DType) -> tuple[Any, Any]:
    low, high = (_number(value, dtype) for value in pair)
    if low > high:
        raise AscendError(f"found {brief(pair)}; expected [low, high] with low <= high")
    return low, high


def _whole_range(pair: Any, dtype: DType) -> tuple[int, int]:
    """The lowest whole number, and how many there are."""
    low, high = _bounds(pair, dtype)
    lowest = math.ceil(low)
    count = math.floor(high) - lowest + 1
    if count < 1:
        raise AscendError(f"no whole number lies in {brief(pair)}")
    if dtype.is_float and max(-lowest, high) > _EXACT_IN_FLOAT64:
        raise AscendError(f"found {brief(pair)}; expected whole numbers within ±2**53")
    return lowest, count


def _below(count: int, size: int, bits: np.random.PCG64) -> Array:
    raw: Array = bits.random_raw(size)
    is_power_of_two = count.bit_count() == 1
    return raw & np.uint64(count - 1) if is_power_of_two else raw % np.uint64(count)


def _counted_from(low: int, offsets: Array, dtype: DType) -> Array:
    values = (offsets + np.uint64(low % 2**_RAW_BITS)).view(np.int64)
    return cast(values.astype(np.float64), dtype) if dtype.is_float else values.astype(dtype.numpy)


def _integers(pair: Any, dtype: DType, bits: np.random.PCG64) -> Draw:
    low, count = _whole_range(pair, dtype)
    return lambda size: _counted_from(low, _below(count, size, bits), dtype)


def _require_exact(largest: int, dtype: DType) -> None:
    if dtype.is_float and largest > 2 ** (dtype.mantissa + 1):
        raise AscendError(f"{dtype.name} cannot hold every whole number up to {largest}; use an integer dtype")


def _distinct_below(count: int, rows: int, length: int, bits: np.random.PCG64) -> Array:
    if count <= _SPARSE * length:
        keys = bits.random_raw(rows * count).reshape(rows, count)
        return np.argsort(keys, kind="stable")[:, :length].astype(np.uint64)
    offsets = _below(count, rows * length, bits).reshape(rows, length)
    while True:
        order = np.argsort(offsets, kind="stable")
        row, place = np.nonzero(np.diff(np.take_along_axis(offsets, order, -1)) == 0)
        if not row.size:
            return offsets
        offsets[row, order[row, place + 1]] = _below(count, row.size, bits)


def _distinct(pair: Any, spec: TensorSpec, dtype: DType, bits: np.random.PCG64) -> Array:
    length = math.prod(spec.shape[-1:])
    if not length:
        return np.empty(0, dtype.numpy)
    low, count = _whole_range(pair, dtype)
    if count < length:
        raise AscendError(f"distinct needs {length} values for the last axis, and {brief(pair)} has {count}")
    _require_exact(max(-low, low + count - 1), dtype)
    return _counted_from(low, _distinct_below(count, math.prod(spec.shape[:-1]), length, bits), dtype)


def _cumulative(total: int, spec: TensorSpec, dtype: DType, bits: np.random.PCG64) -> Array:
    _require_exact(_number(total, dtype), dtype)
    if total > _EXACT_IN_FLOAT64:
        raise AscendError(f"found {total}; expected a total within 2**53")
    size = math.prod(spec.shape)
    if total and spec.shape[-1:] == (0,):
        raise AscendError(f"there are no groups to share {total} among; the last axis needs one or more")
    if not size:
        return np.empty(0, dtype.numpy)
    shares = np.maximum(_unit(bits, size) - _EMPTY_SHARE, 0).reshape(-1, math.prod(spec.shape[-1:]))
    shares[~shares.any(axis=-1), -1] = 1
    running = np.cumsum(shares, axis=-1)
    return cast(np.rint(running / running[:, -1:] * total), dtype)


def _uniform(pair: Any, dtype: DType, bits: np.random.PCG64) -> Draw:
    if not dtype.is_float:
        return _integers(pair, dtype, bits)
    low, high = map(float, _bounds(pair, dtype))
    # Halved, so that float64's whole range does not overflow.
    return lambda size: cast((low / 2 + (high / 2 - low / 2) * _unit(bits, size)) * 2, dtype)


def _normal(pair: Any, dtype: DType, bits: np.random.PCG64) -> Draw:
    mean, deviation = (_number(value, dtype) for value in pair)
    if deviation < 0:
        raise AscendError(f"found {brief(pair)}; expected [mean, standard deviation >= 0]")
    state = np.random.RandomState(bits)
    return lambda size: cast(state.normal(mean, deviation, size), dtype, saturate=True)


def _log_uniform(pair: Any, dtype: DType, bits: np.random.PCG64) -> Draw:
    low, high = _bounds(pair, dtype)
    if low <= 0 <= high:
        raise AscendError(f'found {brief(pair)}; expected bounds of one sign (add "signed": true for both)')
    start = math.log(abs(low))
    stop = math.log(abs(high))
    return lambda size: cast(np.copysign(np.exp(start + (stop - start) * _unit(bits, size)), low), dtype)


_RANDOM = {"uniform": _uniform, "normal": _normal, "integers": _integers, "log_uniform": _log_uniform}


def _flatten(values: Any) -> list[Any]:
    return [leaf for item in values for leaf in _flatten(item)] if isinstance(values, list) else [values]


def _listed(values: list[Any], spec: TensorSpec, dtype: DType) -> Array:
    flat = _flatten(values)
    nested = []
    level: Any = values
    while isinstance(level, list):
        nested.append(len(level))
        level = level[0] if level else None
    if len(flat) != math.prod(spec.shape) or (len(nested) > 1 and tuple(nested) != spec.shape):
        found = f"{len(flat)} values" + (f" as {shape_text(nested)}" if len(nested) > 1 else "")
        raise AscendError(f"found {found}; the shape is {shape_text(spec.shape)}")
    return _literals(flat, dtype)


def _default_range(dtype: DType) -> tuple[float, float]:
    if not dtype.has_zero:
        return _SCALE_RANGE
    # A 4-bit float has only five values from -1 to 1.
    return (-1, 1) if dtype.is_float and not dtype.words else (dtype.min, dtype.max)


def _identity(spec: TensorSpec, dtype: DType) -> Array:
    if len(spec.shape) < 2:
        raise AscendError(f"an identity needs two or more axes; found {shape_text(spec.shape)}")
    if not dtype.has_zero:
        raise AscendError(f"{dtype.name} has no zero, so it cannot hold an identity")
    eye = np.eye(spec.shape[-2], spec.shape[-1], dtype=np.uint8).astype(dtype.numpy)
    return np.broadcast_to(eye, spec.shape).flatten()


def _base(data: Mapping[str, Any], spec: TensorSpec, dtype: DType, seed: int) -> Array:
    size = math.prod(spec.shape)
    if "fill" in data:
        return np.repeat(_literals([data["fill"]], dtype), size)
    if "values" in data:
        return _listed(data["values"], spec, dtype)
    if "identity" in data:
        return _identity(spec, dtype)
    if "cumulative" in data:
        return _cumulative(data["cumulative"], spec, dtype, stream(seed, spec.name))
    if data.get("distinct"):
        return _distinct(data["integers"], spec, dtype, stream(seed, spec.name))
    kind = next((kind for kind in _RANDOM if kind in data), "uniform")
    draw = _RANDOM[kind](data.get(kind, _default_range(dtype)), dtype, stream(seed, spec.name))
    values = np.empty(size, dtype.numpy)
    for span in spans(size, CHUNK):
        values[span] = draw(span.stop - span.start)
    return values


def season(values: Array, spec: TensorSpec, seed: int) -> Array:
    """Applies `signed` and `sprinkle` to a tensor's values, in place."""
    data = spec.data or {}
    dtype = dtype_named(spec.dtype)
    flat = values.reshape(-1)
    if data.get("signed"):
        if not dtype.has_sign:
            raise AscendError(f"{dtype.name} has no sign")
        flipped = stream(seed, f"{spec.name}/signs").random_raw(flat.size) & np.uint64(1) == 1
        flat[flipped] = -flat[flipped]
    if data.get("sprinkle"):
        copies = min(1 + flat.size // _ELEMENTS_PER_SPRINKLE, _MOST_SPRINKLES)
        specials = np.tile(_literals(data["sprinkle"], dtype), copies)[: flat.size]
        bits = stream(seed, f"{spec.name}/sprinkle")
        # A set that keeps the order of the draws.
        places: dict[int, None] = {}
        while len(places) < specials.size:
            places[bits.random_raw() % flat.size] = None
        flat[list(places)] = specials
    return flat.reshape(spec.shape)


def generate(spec: TensorSpec, seed: int) -> Array:
    """The logical tensor that `spec.data` describes."""
    return season(_base(spec.data or {}, spec, dtype_named(spec.dtype), seed), spec, seed)
