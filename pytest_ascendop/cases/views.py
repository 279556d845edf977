"""Where the elements of a tensor with `strides` lie in its buffer. Packed values count by the word."""

from __future__ import annotations

import math

import numpy as np

from ..model import TensorSpec
from ..tensors.dtypes import Array
from ..tensors.layouts import stored_shape, to_logical, to_stored

_COUNTED_ELEMENTS = 1 << 20
"""Axes that interleave are checked element by element up to this size, and taken to overlap beyond it."""


def buffer_elements(spec: TensorSpec) -> int:
    if spec.strides is None or 0 in spec.shape:
        return spec.offset + math.prod(spec.shape)
    return spec.offset + 1 + sum((size - 1) * step for size, step in zip(stored_shape(spec), spec.strides, strict=True))


def _places(spec: TensorSpec) -> Array:
    places = np.zeros((), np.int64)
    for size, step in zip(stored_shape(spec), spec.strides or (), strict=True):
        places = np.add.outer(places, np.arange(size) * step)
    return places.reshape(-1)


def _axes_nest(spec: TensorSpec) -> bool:
    reach = 0
    for step, size in sorted(zip(spec.strides or (), stored_shape(spec), strict=True)):
        if size > 1 and step <= reach:
            return False
        reach += (size - 1) * step
    return True


def overlaps(spec: TensorSpec) -> bool:
    """Whether two elements share their memory."""
    count = math.prod(stored_shape(spec))
    if spec.strides is None or not count or _axes_nest(spec):
        return False
    return count > _COUNTED_ELEMENTS or np.unique(_places(spec)).size < count


def as_viewed(values: Array, spec: TensorSpec) -> Array:
    """Elements that share their memory take the value of the first of them."""
    if not overlaps(spec):
        return values
    _, first, shared = np.unique(_places(spec), return_index=True, return_inverse=True)
    stored = to_stored(values, spec)
    return to_logical(stored.reshape(-1)[first[shared]].reshape(stored.shape), spec)
