"""How a logical tensor is stored: ND, FRACTAL_NZ or ND_ALIGN, perhaps transposed, and packed if it has 4 bits."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

import numpy as np

from ..model import AscendError, Role, Shape, TensorSpec
from ..text.wording import shape_text, suggestion
from .arrays import ceil_div, ceil_to
from .dtypes import Array, DType, dtype_named
from .packing import pack, unpack

FRACTAL = 16
"""The rows of a fractal, the smallest piece of a matrix that the Cube works on."""
BLOCK_BYTES = 32
"""The unit in which the chip moves and aligns data."""
BLOCK_BITS = 8 * BLOCK_BYTES

_FORMATS = {"ND": "ND", "NZ": "NZ", "FRACTAL_NZ": "NZ", "ND_ALIGN": "ND_ALIGN"}
_LEAST_AXES = {"NZ": 2, "ND_ALIGN": 1}


def format_named(name: str) -> str:
    canonical = _FORMATS.get(name.strip().upper())
    if canonical is None:
        raise AscendError(f"unknown format {name!r}; {suggestion(name, _FORMATS)}")
    return canonical


def stored_dtype(spec: TensorSpec) -> DType:
    """The type of the stored array's elements: the tensor's own, or the word that its values are packed into."""
    dtype = dtype_named(spec.dtype)
    if spec.packed is None:
        return dtype_named(dtype.words[0]) if dtype.words else dtype
    if not dtype.words:
        raise AscendError(f"only a 4-bit type is packed, and the dtype is {dtype.name}")
    if spec.packed not in dtype.words:
        raise AscendError(f"packed is {spec.packed!r}; expected one of {', '.join(dtype.words)}")
    return dtype_named(spec.packed)


def _block_elements(spec: TensorSpec) -> int:
    return BLOCK_BITS // dtype_named(spec.dtype).bits


def fractal_width(spec: TensorSpec) -> int:
    """C0: by default 32 bytes of elements, except that the Cube writes 4-byte outputs 16 to a row."""
    if spec.c0 is not None:
        return spec.c0
    return FRACTAL if spec.role == "output" and dtype_named(spec.dtype).bits == 32 else _block_elements(spec)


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
    needed = 2 if spec.transposed else _LEAST_AXES.get(spec.format, 0)
    if len(spec.shape) < needed:
        layout = "a transposed" if spec.transposed else f"an {spec.format}"
        raise AscendError(f"{layout} tensor needs {needed} or more axes; found {shape_text(spec.shape)}")
    return (*spec.shape[:-2], spec.shape[-1], spec.shape[-2]) if spec.transposed else spec.shape


def _padded_shape(spec: TensorSpec) -> Shape:
    """The stored shape, counted in values."""
    shape = matrix_shape(spec)
    if spec.format == "NZ":
        width = fractal_width(spec)
        return (*shape[:-2], ceil_div(shape[-1], width), ceil_div(shape[-2], FRACTAL), FRACTAL, width)
    if spec.format == "ND_ALIGN":
        return (*shape[:-1], ceil_to(shape[-1], _block_elements(spec)))
    return shape


def stored_shape(spec: TensorSpec) -> Shape:
    """Counted in elements of `stored_dtype(spec)`."""
    shape = _padded_shape(spec)
    word = stored_dtype(spec)
    per_word = word.bits // dtype_named(spec.dtype).bits
    if per_word == 1:
        return shape
    if not shape or shape[-1] % per_word:
        found = f"{shape_text(shape)} once transposed" if spec.transposed else shape_text(shape)
        raise AscendError(
            f"{spec.dtype} is packed {per_word} to each {word.name}, "
            f"so the last axis must be a multiple of {per_word}; the shape is {found}"
        )
    return (*shape[:-1], shape[-1] // per_word)


def padded_to(array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    padded = np.zeros(shape, array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded


def _laid_out(logical: Array, spec: TensorSpec) -> Array:
    shape = _padded_shape(spec)
    matrix = logical.swapaxes(-1, -2) if spec.transposed else logical
    if spec.format != "NZ":
        return padded_to(matrix, shape).copy(order="C")
    *batch, strips, fractals, _, width = shape
    padded = padded_to(matrix, (*batch, fractals * FRACTAL, strips * width))
    by_strip = padded.reshape(*batch, fractals * FRACTAL, strips, width).swapaxes(-3, -2)
    return by_strip.copy(order="C").reshape(shape)


def to_stored(logical: Array, spec: TensorSpec) -> Array:
    """A new contiguous array in `spec`'s layout, padded with zero bits."""
    shape = stored_shape(spec)
    dtype = dtype_named(spec.dtype)
    values = _laid_out(logical, spec)
    if not dtype.words:
        return values
    return pack(values.astype(dtype.numpy, copy=False), stored_dtype(spec)).reshape(shape)


def to_logical(stored: Array, spec: TensorSpec) -> Array:
    """The logical tensor, without padding. `stored` has `stored_shape(spec)`."""
    dtype = dtype_named(spec.dtype)
    matrix = unpack(stored, dtype) if dtype.words else stored
    if spec.format == "NZ":
        *batch, strips, fractals, _, width = matrix.shape
        by_row = matrix.reshape(*batch, strips, fractals * FRACTAL, width).swapaxes(-3, -2)
        matrix = by_row.reshape(*batch, fractals * FRACTAL, strips * width)
    if spec.format != "ND":
        matrix = matrix[tuple(slice(size) for size in matrix_shape(spec))]
    return np.asarray(matrix.swapaxes(-1, -2) if spec.transposed else matrix, order="C")
