"""How a logical tensor is stored: ND, FRACTAL_NZ or ND_ALIGN, perhaps transposed."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

import numpy as np

from ..model import AscendError, Role, Shape, TensorSpec
from ..text.wording import shape_text, suggestion
from .arrays import ceil_div, ceil_to
from .dtypes import Array, dtype_named

FRACTAL = 16
BLOCK_BYTES = 32

_FORMATS = {"ND": "ND", "NZ": "NZ", "FRACTAL_NZ": "NZ", "ND_ALIGN": "ND_ALIGN"}


def format_named(name: str) -> str:
    canonical = _FORMATS.get(name.strip().upper())
    if canonical is None:
        raise AscendError(f"unknown format {name!r}; {suggestion(name, _FORMATS)}")
    return canonical


def fractal_width(spec: TensorSpec) -> int:
    """C0: by default 32 bytes of elements, except that the Cube writes 4-byte outputs 16 to a row."""
    if spec.c0 is not None:
        return spec.c0
    itemsize = dtype_named(spec.dtype).itemsize
    return FRACTAL if spec.role == "output" and itemsize == 4 else BLOCK_BYTES // itemsize


def check_c0(spec: TensorSpec) -> None:
    if spec.c0 is None:
        return
    if spec.format != "NZ":
        raise AscendError(f"only NZ has a c0, and the format is {spec.format}")
    widths = sorted({fractal_width(replace(spec, c0=None, role=role)) for role in get_args(Role)})
    if spec.c0 not in widths:
        raise AscendError(f"c0 is {spec.c0!r}; expected {' or '.join(map(str, widths))} for {spec.dtype}")


def matrix_shape(spec: TensorSpec) -> Shape:
    """The shape after any transposition, before any padding."""
    needed = 2 if spec.transposed or spec.format == "NZ" else int(spec.format == "ND_ALIGN")
    if len(spec.shape) < needed:
        layout = "a transposed" if spec.transposed else f"an {spec.format}"
        raise AscendError(f"{layout} tensor needs {needed} or more axes; found {shape_text(spec.shape)}")
    return (*spec.shape[:-2], spec.shape[-1], spec.shape[-2]) if spec.transposed else spec.shape


def stored_shape(spec: TensorSpec) -> Shape:
    shape = matrix_shape(spec)
    if spec.format == "NZ":
        width = fractal_width(spec)
        return (*shape[:-2], ceil_div(shape[-1], width), ceil_div(shape[-2], FRACTAL), FRACTAL, width)
    if spec.format == "ND_ALIGN":
        return (*shape[:-1], ceil_to(shape[-1], BLOCK_BYTES // dtype_named(spec.dtype).itemsize))
    return shape


def _pad(array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    padded = np.zeros(shape, array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded


def to_stored(logical: Array, spec: TensorSpec) -> Array:
    """A new contiguous array in `spec`'s layout, padded with zeros."""
    shape = stored_shape(spec)
    matrix = logical.swapaxes(-1, -2) if spec.transposed else logical
    if spec.format != "NZ":
        return _pad(matrix, shape).copy(order="C")
    *batch, strips, fractals, _, width = shape
    padded = _pad(matrix, (*batch, fractals * FRACTAL, strips * width))
    by_strip = padded.reshape(*batch, fractals * FRACTAL, strips, width).swapaxes(-3, -2)
    return by_strip.copy(order="C").reshape(shape)


def to_logical(stored: Array, spec: TensorSpec) -> Array:
    """The logical tensor, without padding. `stored` has `stored_shape(spec)`."""
    matrix = stored
    if spec.format == "NZ":
        *batch, strips, fractals, _, width = stored.shape
        by_row = stored.reshape(*batch, strips, fractals * FRACTAL, width).swapaxes(-3, -2)
        matrix = by_row.reshape(*batch, fractals * FRACTAL, strips * width)
    if spec.format != "ND":
        matrix = matrix[tuple(slice(size) for size in matrix_shape(spec))]
    return np.asarray(matrix.swapaxes(-1, -2) if spec.transposed else matrix, order="C")
