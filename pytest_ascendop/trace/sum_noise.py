"""How far another honest order of additions could land from the exact sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tensors.arrays import CHUNK, spans
from ..tensors.dtypes import DTYPES, Array, DType, U
from ..tensors.rounding import binade
from .matmul_noise import ACCUMULATORS, MAX_NARROW_NOISE, Product, narrow_sum
from .replay import Results, computed
from .steps import Step

KNOWN_ERROR_SHARE = 1 / 3
"""An error that is known, and not random, enters a replay at this share. Six deviations then allow twice it."""

_DEVIATIONS_PER_MEASURED_ERROR = 1.5
"""So that six deviations come to about ten times a measured error, as on the matmul path."""
_SMALLEST_FLOAT32 = 2.0**-149
_EXACT_WHOLE_NUMBERS = 2.0**24
_EQUAL_TERMS_GROWTH = 1 / 24
"""Equal terms round the same way each time, so their errors grow as n and not as its root: by up to n·u/4."""


@dataclass(frozen=True)
class Deviation:
    """The error of one result of a step."""

    size: Array
    """Its standard deviation."""
    lean: Array | None = None
    """A part that is not random, but for its sign."""
    scale: float = 0.0
    """Another such part, as a share of the result."""


def _narrow(accumulator: str | None) -> DType | None:
    return ACCUMULATORS[accumulator] if accumulator in ("float16", "bfloat16") else None


def _row_errors(rows: Array, narrow: DType | None) -> tuple[Array, Array]:
    # Scaling by a power of two changes no rounding, and keeps overflow out of the measurement.
    size = np.maximum(binade(np.abs(rows).max(axis=-1)), 2.0**-1000)
    rows = rows / size[:, None]
    partial = np.cumsum(rows, axis=-1)
    typical = np.sqrt(np.einsum("rk,rk->r", partial, partial)) / 2
    if narrow is None:
        sequential = np.cumsum(rows.astype(np.float32), axis=-1) - partial
        return np.maximum(np.abs(sequential).max(axis=-1), U * typical) * size, sequential[:, -1] * size
    most = MAX_NARROW_NOISE * np.abs(rows).sum(axis=-1)
    error = narrow_sum(np.zeros(len(rows)), rows.T, narrow) - partial[:, -1]
    # A third of a narrow type's error is enough: ten times it would hide whole missing terms.
    deviation = np.minimum(np.maximum(np.abs(error), narrow.unit * typical) / 3, most)
    return deviation * size, np.clip(error, -most, most) * size


def of_sum(step: Step, operands: Sequence[Any], accumulator: str | None) -> list[Deviation]:
    terms = np.moveaxis(operands[0], step.axes, range(-len(step.axes), 0))
    shape = step.results[0].shape
    if terms.size <= math.prod(shape):
        return [Deviation(np.zeros(shape))]
    rows = terms.reshape(math.prod(shape), -1)
    narrow = _narrow(accumulator)
    # A narrow sum is a Python loop over the terms, so it takes all the rows at once.
    height = len(rows) if narrow else max(1, CHUNK // rows.shape[1])
    errors, leans = zip(*(_row_errors(rows[span], narrow) for span in spans(len(rows), height)), strict=True)
    size = _DEVIATIONS_PER_MEASURED_ERROR * np.concatenate(errors).reshape(shape)
    return [Deviation(size, KNOWN_ERROR_SHARE * np.concatenate(leans).reshape(shape))]


def of_running_sum(step: Step, operands: Sequence[Any], accumulator: str | None) -> list[Deviation]:
    terms = np.atleast_1d(operands[0])
    axis = step.axes[0] if step.axes else 0
    narrow = _narrow(accumulator)
    partial = np.cumsum(terms, axis=axis)
    sequential = np.cumsum(terms.astype(np.float32), axis=axis) - partial
    typical = (narrow.unit if narrow else U) / 2 * np.sqrt(np.cumsum(partial * partial, axis=axis))
    error = np.maximum(np.maximum.accumulate(np.abs(sequential), axis=axis), typical)
    return [Deviation(_DEVIATIONS_PER_MEASURED_ERROR * error.reshape(step.results[0].shape))]


def of_matmul(step: Step, operands: Sequence[Any], accumulator: str | None) -> list[Deviation]:
    a, b = operands
    product = Product(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    narrow = accumulator if _narrow(accumulator) else None
    size = product.scale.reshape(step.results[0].shape) * (_DEVIATIONS_PER_MEASURED_ERROR * product.noise(narrow))
    size += a.shape[-1] * _SMALLEST_FLOAT32
    return [Deviation(size, scale=KNOWN_ERROR_SHARE * min(product.lean(narrow), MAX_NARROW_NOISE))]


def _is_floats(operand: Any) -> bool:
    return isinstance(operand, np.ndarray) and operand.dtype == np.float64


def is_constant_data(operands: Sequence[Any]) -> bool:
    """Whether a sum of their products has equal terms. One operand that varies is enough to prevent that."""
    floats = [operand for operand in operands if _is_floats(operand) and operand.size > 1]
    return bool(floats) and all(operand.min() == operand.max() for operand in floats)


def of_weighted_sum(step: Step, operands: Sequence[Any], accumulator: str | None) -> list[Deviation]:
    """The step itself adds up the squares of its terms, and counts them, when it is given squares and ones."""

    def on(change: Any) -> Results:
        return computed(step, [change(operand) if _is_floats(operand) else operand for operand in operands])

    deviations = []
    is_scatter = step.name in ("scatter_add", "index_add")
    for view, total, energy, ones in zip(step.results, on(np.copy), on(np.square), on(np.ones_like), strict=True):
        # A mean of ones is 1 however many it takes.
        count = np.maximum(np.abs(ones), 0 if is_scatter else np.size(operands[0]) / max(total.size, 1))
        unit = U * np.maximum(2, 0.7 * np.sqrt(count))
        if is_constant_data(operands):
            unit = np.maximum(unit, U * _EQUAL_TERMS_GROWTH * count)
        # A scatter adds into its result, so it rounds to that type at each term.
        narrow = DTYPES.get(view.buffer.dtype) if is_scatter and view.buffer.dtype.endswith("16") else None
        if narrow := narrow or _narrow(accumulator):
            unit = np.maximum(unit, np.minimum(0.3 * narrow.unit * np.sqrt(np.maximum(count - 2, 0)), MAX_NARROW_NOISE))
        deviations.append(Deviation(unit * np.sqrt(np.square(total) + np.abs(energy))))
    return deviations


def adds_whole_numbers(step: Step, operands: Sequence[Any]) -> bool:
    """Whether every order gives the exact sum, as in counting."""
    floats = [operand for operand in operands if _is_floats(operand)]
    if not all((operand == np.rint(operand)).all() for operand in floats):
        return False
    sizes = computed(step, [np.abs(operand) if _is_floats(operand) else operand for operand in operands])
    return all(size.max(initial=0) <= _EXACT_WHOLE_NUMBERS for size in sizes)
