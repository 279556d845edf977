"""Puts an array inside a larger buffer of poison, and finds out afterwards what was written where."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..model import AscendError, Shape
from ..text.wording import counted
from .arrays import bits_of, ceil_to, octets_of
from .dtypes import Array, dtype_of

ALIGNMENT = 512
"""In bytes, as a device's allocator gives."""
_MARGIN_ROWS = 2
_LEAST_MARGIN_BYTES = 4 << 10
_MOST_MARGIN_BYTES = 4 << 20
_FLOAT8_NANS = (0xFF, 0x7F)
_INTEGER_POISONS = 32
"""How many variants of an integer's poison there are."""


@dataclass(frozen=True)
class Window:
    """Where a tensor lies in a flat buffer of `size`. All is in elements."""

    shape: Shape
    strides: Shape
    start: int
    size: int

    def of(self, buffer: Array) -> Array:
        step = buffer.itemsize
        strides = tuple(stride * step for stride in self.strides)
        return np.ndarray(self.shape, buffer.dtype, buffer.view(np.uint8), self.start * step, strides)


def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """[start, stop) of a tensor's memory, counted from its first element."""
    if 0 in shape:
        return 0, 0
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + 1


@lru_cache(maxsize=256)
def window_for(shape: Shape, strides: Shape | None, offset: int, margin: int = 0) -> Window:
    """The buffer ends with a whole row, as the one that a view was cut from does."""
    if strides is None:
        strides = tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
    if len(strides) != len(shape):
        raise AscendError(f"found {counted(len(strides), 'stride')}; expected {len(shape)}, one for each stored axis")
    low, high = _reach(shape, strides)
    rows = [size * stride for size, stride in zip(shape, strides, strict=True) if size > 1 and high]
    size = max([offset + high - low, *rows])
    return Window(shape, strides, margin + offset - low, size + 2 * margin)


def aligned_copy(buffer: Array) -> Array:
    spare = np.empty(buffer.nbytes + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    octets = spare[start : start + buffer.nbytes]
    octets[:] = octets_of(buffer)
    return octets.view(buffer.dtype)


def _poison_bits(array: Array, variant: int) -> int:
    dtype = dtype_of(array)
    if dtype.name == "float8_e8m0fnu":
        return _FLOAT8_NANS[0]
    if dtype.name.startswith("float8"):
        return _FLOAT8_NANS[variant % len(_FLOAT8_NANS)]
    if not dtype.is_float or array.itemsize == 1:
        # Far from 0, -1 and the ends of the range, which kernels often write.
        alternating_bits = int.from_bytes(b"\x55" * array.itemsize, "little")
        return alternating_bits + variant % _INTEGER_POISONS
    # A signalling NaN, since adding to a quiet one would leave its bits as they were.
    ones = (1 << dtype.bits) - 1
    infinity = ones >> (dtype.mantissa + 1) << dtype.mantissa
    payloads = (1 << (dtype.mantissa - 1)) - 1
    return infinity + 1 + variant % payloads


def _margin(array: Array, strides: Shape | None) -> int:
    row = max(map(abs, window_for(array.shape, strides, 0).strides), default=1)
    wanted = max(_MARGIN_ROWS * row * array.itemsize, _LEAST_MARGIN_BYTES)
    return ceil_to(min(wanted, _MOST_MARGIN_BYTES), ALIGNMENT) // array.itemsize


@dataclass(frozen=True)
class Placed:
    """A tensor in its buffer, before the kernel runs. The kernel gets a copy."""

    window: Window
    buffer: Array

    def is_intact(self, after: Array) -> bool:
        return bool((bits_of(self.buffer) == bits_of(after)).all())

    def changed_bytes(self, after: Array) -> int:
        """Within the tensor itself."""
        old = octets_of(self.window.of(self.buffer))
        return int(np.count_nonzero(old != octets_of(self.window.of(after))))

    def stray_writes(self, after: Array) -> Iterator[str]:
        """Describes what changed before the tensor, in its gaps and after it."""
        window = self.window
        changed = bits_of(self.buffer) != bits_of(after)
        window.of(changed)[...] = False
        places = np.flatnonzero(changed) - window.start
        low, high = _reach(window.shape, window.strides)
        regions = {
            "before its start": low - places[places < low],
            "past its start, in the gaps between its elements": places[(places >= low) & (places < high)] - low,
            "past its end": places[places >= high] - high + 1,
        }
        for where, distances in regions.items():
            if distances.size:
                nearest = f"{distances.min():,} to " if distances.size > 1 else ""
                yield f"{counted(distances.size, 'element')}, {nearest}{distances.max():,} {where}"


def place(
    array: Array, strides: Shape | None = None, offset: int = 0, *, margins: bool = True, variant: int = 0
) -> Placed:
    """Give each tensor its own `variant` of poison, so that a copy from one margin to another shows."""
    window = window_for(array.shape, strides, offset, _margin(array, strides) if margins else 0)
    bits = np.full(window.size, _poison_bits(array, variant), bits_of(array).dtype)
    window.of(bits)[...] = bits_of(array)
    if strides is not None and not np.array_equal(window.of(bits), bits_of(array)):
        raise AscendError(f"strides {list(strides)} put elements with different values in one place")
    return Placed(window, bits.view(array.dtype))
