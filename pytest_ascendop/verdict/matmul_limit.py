"""The float limit of a reference that declares itself a matmul."""

from __future__ import annotations

import numpy as np

from ..tensors.arrays import in_chunks
from ..tensors.dtypes import FLOAT32, Array
from ..tensors.rounding import widen
from .band import Band, Precision
from .matmul_noise import Product

_SMALLEST_FLOAT32 = 2.0**-149


def before_activation(product: Product, slope: float | None, expected: Array) -> Array:
    if slope is None:
        return expected
    return in_chunks(lambda y: np.minimum(y, 0) / slope + np.maximum(y, 0), expected) if slope > 0 else product.exact()


def _overflows(product: Product, linear: Array, slope: float | None) -> Array | None:
    """Where a correct kernel may or may not give a non-finite value."""
    edge = FLOAT32.max * (1 - 2.0**-10)
    # Zero times -inf is NaN, where a true ReLU gives 0.
    undefined = np.isneginf(linear) if slope == 0 else np.False_
    if product.scale.dtype == np.float32 or product.scale.max(initial=0) < edge:
        return undefined if undefined.any() else None  # type: ignore[return-value]
    total = np.abs(np.nan_to_num(linear, posinf=0, neginf=0))
    greater, lesser = (product.scale + total) / 2, (product.scale - total) / 2
    certain = (total > FLOAT32.max) & (lesser < edge) & ((linear > 0) | (slope is None))
    overflows: Array = ((greater >= edge) & ~certain) | undefined
    return overflows


def matmul_band(product: Product, slope: float | None, expected: Array, precision: Precision) -> Band:
    linear = before_activation(product, slope, expected)
    overflows = _overflows(product, linear, slope)
    subnormals = product.a.shape[-1] * _SMALLEST_FLOAT32 / precision.factor
    if precision.accumulator == "float16":
        subnormals *= 2.0**-25 / _SMALLEST_FLOAT32

    def activated(size: Array, before: Array, doubt: float) -> Array:
        """What the activation makes of an error of `size`. Near zero the kernel may take either branch."""
        assert slope is not None
        return size * np.where(before < -doubt * size, abs(slope), max(1.0, abs(slope)))

    intermediate = None
    if precision.roundings > 1:
        bias = 0 if product.bias is None else widen(product.bias)
        intermediate = np.nan_to_num(np.maximum(np.abs(linear), np.abs(linear - bias)), posinf=0)
        if slope is not None:
            intermediate = activated(intermediate, linear, 2.0**-7)

    def band_at(noise: float) -> Band:
        def refine(suspects: Array) -> Band | None:
            again = product.noise(precision.accumulator, suspects)
            return band_at(again) if again > noise else None

        limit = linear_limit = in_chunks(lambda scale: scale * noise + subnormals, product.scale)
        if slope is not None:
            limit = in_chunks(lambda size, x: activated(widen(size), x, max(10, precision.factor)), limit, linear)
        return Band(limit, refine, linear_limit, intermediate, overflows)

    return band_at(product.noise(precision.accumulator))
