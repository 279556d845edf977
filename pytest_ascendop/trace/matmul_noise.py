"""The rounding error of a matmul, relative to its scale |A|·|B| + |bias|.

It is measured by replaying sample elements term by term, so it does not depend on this machine's BLAS.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..tensors.arrays import ceil_to, spread
from ..tensors.dtypes import BFLOAT16, FLOAT16, HF32, TF32, Array, DType, U
from ..tensors.rounding import binade, round_to, widen

# HF32 has 11 fraction bits on A2 and A3, and 10 on later chips. The limit allows for both.
ACCUMULATORS = {"hf32": TF32, "float16": FLOAT16, "bfloat16": BFLOAT16}
SAMPLE = 64
MAX_NARROW_NOISE = 0.02
"""A narrow sum can stall, and lose most of its value. No limit is wide enough to call that right."""
_LEAN_SAMPLE = 256
_NARROW_STEP_WIDTHS = (1, 16)
_MAX_SAMPLE_TERMS = 1 << 22
_KEEP_FLOAT32_BITS = np.int64(-1 << 29)


def grouped(terms: Array, width: int) -> Array:
    """Sums of `width` neighbouring terms, with one row for each group."""
    padded = np.zeros((len(terms), ceil_to(terms.shape[1], width)))
    padded[:, : terms.shape[1]] = terms
    sums: Array = np.ascontiguousarray(padded.reshape(len(terms), -1, width).sum(axis=2).T)
    return sums


def narrow_sum(start: Array, groups: Iterable[Array], dtype: DType) -> Array:
    """A sum that rounds to `dtype`'s precision after every group, with unlimited range."""
    total = start.copy()
    splitter = 2.0 ** (52 - dtype.mantissa) + 1
    for group in groups:
        total += group
        # Veltkamp's split leaves the leading bits of `total`, rounded to nearest.
        spread_out = total * splitter
        total = spread_out - (spread_out - total)
    return total


def _sequential_error(terms: Array) -> Array:
    drift = np.abs(np.cumsum(terms.astype(np.float32), axis=1) - np.cumsum(terms, axis=1))
    # On constant data every element is the same sample, and its errors may cancel by luck at the end.
    worst: Array = np.maximum(drift[:, -1], drift.max(axis=1) / 2)
    return worst


def _truncating_sum(start: Array, products: Array) -> Array:
    total = start.copy()
    bits = total.view(np.int64)
    for group in grouped(products, 16):
        total += group
        bits &= _KEEP_FLOAT32_BITS
    return total


def _finite(values: Array) -> Array:
    wide = widen(values)
    return wide if np.isfinite(wide).all() else np.nan_to_num(wide, posinf=0, neginf=0)


def _magnitudes(values: Array) -> tuple[Array, bool]:
    """Finite absolute values, and whether their products are safe in float32."""
    magnitudes = np.abs(_finite(values))
    if values.dtype == np.float16 or not magnitudes.size:
        return magnitudes, True
    return magnitudes, magnitudes.max() < 2.0**40 and not ((magnitudes < 2.0**-40) & (magnitudes > 0)).any()


@dataclass(frozen=True)
class Product:
    """`a @ b + bias`, where both operands have two or more axes."""

    a: Array
    b: Array
    bias: Array | None = None

    @cached_property
    def scale(self) -> Array:
        """|A|·|B| + |bias| over the finite inputs, in float32 where that is safe, since it is faster."""
        (a, a_is_safe), (b, b_is_safe) = _magnitudes(self.a), _magnitudes(self.b)
        bias, bias_is_safe = (None, True) if self.bias is None else _magnitudes(self.bias)
        working = np.float32 if a_is_safe and b_is_safe and bias_is_safe else np.float64
        scale: Array = a.astype(working, copy=False) @ b.astype(working, copy=False)
        if bias is not None:
            scale += bias.astype(working)
        return scale

    def exact(self) -> Array:
        result: Array = widen(self.a) @ widen(self.b)
        return result if self.bias is None else result + widen(self.bias)

    def operands_at(self, flat: Array, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """For each flat index of the output: its row of A, its column of B and its bias."""
        *batch, row, column = index = np.unravel_index(flat, shape)
        a, b = (np.broadcast_to(x, shape[:-2] + x.shape[-2:]) if batch else x for x in (self.a, self.b))
        rows = a[(*batch, row)]
        columns = b.swapaxes(-1, -2)[(*batch, column)]
        bias = np.zeros(len(flat)) if self.bias is None else np.broadcast_to(self.bias, shape)[index]
        return widen(rows), widen(columns), widen(bias)

    def noise(self, accumulator: str | None = None, suspects: Array | None = None) -> float:
        """The relative error on fixed sample elements, or on `suspects`."""
        depth = self.a.shape[-1]
        if not depth or not self.scale.size:
            return U
        most = max(4, _MAX_SAMPLE_TERMS // depth)
        flat = spread(self.scale.size, min(SAMPLE, most)) if suspects is None else suspects[:most]
        rows, columns, bias = map(_finite, self.operands_at(flat, self.scale.shape))
        products = rows * columns
        scale = np.abs(products).sum(axis=1) + np.abs(bias)
        # Scaling by a power of two changes no rounding, and keeps underflow out of the measurement.
        size = np.maximum(binade(scale), 2.0**-1000)
        products = products / size[:, None]
        start = bias / size
        terms = np.concatenate([start[:, None], products], axis=1)
        errors = [
            _sequential_error(terms),
            _sequential_error(terms[:, ::-1]),
            np.abs(_truncating_sum(start, products) - (start + products.sum(axis=1))) / 5,
        ]
        # A third of a narrow type's error is enough: ten times it would hide whole missing terms.
        floor = U
        exact = terms.sum(axis=1)
        if accumulator == "hf32":
            for dtype in (HF32, TF32):
                narrow = (round_to(rows, dtype) * round_to(columns, dtype)).sum(axis=1) + bias
                errors.append(np.abs(narrow / size - exact) / 3)
        elif accumulator:
            dtype = ACCUMULATORS[accumulator]
            floor = dtype.unit / 5
            for width in _NARROW_STEP_WIDTHS:
                error = np.abs(narrow_sum(start, grouped(products, width), dtype) - exact) / 3
                errors.append(np.minimum(error, MAX_NARROW_NOISE * scale / size))
        relative = np.max(errors, axis=0) / np.maximum(scale / size, 1)
        return max(floor, float(relative[np.isfinite(relative)].max(initial=0)))

    def lean(self, accumulator: str | None, among: range | None = None) -> float:
        """How far an accumulator scales the results, all one way: over all of them, or some flat indices."""
        among = among or range(self.scale.size)
        depth = self.a.shape[-1]
        if not depth or not among:
            return 0.0
        flat = among.start + spread(len(among), min(_LEAN_SAMPLE, max(4, _MAX_SAMPLE_TERMS // depth)))
        rows, columns, bias = map(_finite, self.operands_at(flat, self.scale.shape))
        products = rows * columns
        exact = products.sum(axis=1) + bias
        if accumulator is None:
            sums = [_truncating_sum(bias, products)]
        elif accumulator == "hf32":
            sums = [(round_to(rows, dtype) * round_to(columns, dtype)).sum(axis=1) + bias for dtype in (HF32, TF32)]
        else:
            dtype = ACCUMULATORS[accumulator]
            sums = [narrow_sum(bias, grouped(products, width), dtype) for width in _NARROW_STEP_WIDTHS]
        energy = float(exact @ exact)
        return max(abs(float((total - exact) @ exact)) for total in sums) / energy if energy else 0.0
