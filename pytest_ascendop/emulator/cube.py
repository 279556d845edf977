"""The Cube's arithmetic."""

from __future__ import annotations

import numpy as np

from ..tensors.arrays import ceil_to, spans
from ..tensors.dtypes import DTYPES, EXACT_INT8_TERMS, FLOAT32, Array, DType
from ..tensors.layouts import FRACTAL, padded_to

GROUP = 16
"""How many products the Cube adds before it rounds."""


def _integer_mmad(a: Array, b: Array, start: Array) -> Array:
    # BLAS multiplies float32 far faster than integers.
    if a.shape[1] <= EXACT_INT8_TERMS and not start.any():
        return (a @ b).astype(np.int32)
    total = np.zeros((a.shape[0], b.shape[1])) + start
    for k in spans(a.shape[1], EXACT_INT8_TERMS):
        total += a[:, k] @ b[k]
    return np.clip(total, DTYPES["int32"].min, DTYPES["int32"].max).astype(np.int32)


def mmad(a: Array, b: Array, start: Array, accumulator: DType = FLOAT32) -> Array:
    """`start + a @ b`. Float operands arrive as float64, and int8 ones as float32.

    Sixteen products and the accumulator are added in float64 and rounded once, in ascending K. That
    reproduces a recorded float16 run bit for bit.
    """
    if a.dtype == np.float32:
        return _integer_mmad(a, b, start)
    rows, depth = a.shape
    columns = b.shape[1]
    # Whole fractals keep BLAS on one code path, so that an element's bits do not depend on its tile.
    a = padded_to(a, (ceil_to(rows, FRACTAL), depth))
    b = padded_to(b, (depth, ceil_to(columns, FRACTAL)))
    total = np.zeros((a.shape[0], b.shape[1]), accumulator.numpy)
    total[:rows, :columns] = start
    group = np.empty(total.shape)
    wide = np.empty(total.shape)
    for k in spans(depth, GROUP):
        np.matmul(a[:, k], b[k], out=group)
        wide[...] = total
        group += wide
        total[...] = group
    return total[:rows, :columns].astype(np.float32, copy=False)
