"""Ways to read a matrix with the wrong layout, each as a map from where one looks to what one finds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..tensors.arrays import ceil_to
from ..tensors.dtypes import Array
from ..tensors.layouts import BLOCK_BYTES, FRACTAL

Place = tuple[Array, Array]


@dataclass(frozen=True)
class Layout:
    name: str
    offset: Callable[[Array, Array], Array]
    place: Callable[[Array], Place]


@dataclass(frozen=True)
class Reading:
    """A matrix stored in one layout and addressed in another."""

    stored: str
    read: str
    source: Callable[[Array, Array], Place]

    def gather(self, matrix: Array, rows: Array, columns: Array, outside: float = 0) -> Array:
        """What is found at these rows and columns of the last two axes."""
        (height, width), (i, j) = matrix.shape[-2:], self.source(rows[:, None], columns)
        inside = (i >= 0) & (i < height) & (j >= 0) & (j < width)
        flat = matrix.reshape(*matrix.shape[:-2], -1)
        found: Array = flat.take(np.where(inside, i * width + j, 0), axis=-1)
        found[..., ~np.broadcast_to(inside, found.shape[-2:])] = outside
        return found


def pitched(pitch: int, name: str) -> Layout:
    return Layout(name, lambda i, j: i * pitch + j, lambda offset: np.divmod(offset, pitch))


def _nz(rows: int, width: int) -> Layout:
    strip = ceil_to(rows, FRACTAL) * width

    def place(offset: Array) -> Place:
        return offset % strip // width, offset // strip * width + offset % width

    return Layout("NZ", lambda i, j: j // width * strip + i * width + j % width, place)


def _turned(layout: Layout, name: str) -> Layout:
    return Layout(name, lambda i, j: layout.offset(j, i), lambda offset: layout.place(offset)[::-1])


def confused(one: Layout, other: Layout) -> Iterator[Reading]:
    yield Reading(one.name, other.name, lambda i, j: one.place(other.offset(i, j)))
    yield Reading(other.name, one.name, lambda i, j: other.place(one.offset(i, j)))


def misreadings(rows: int, columns: int, itemsize: int) -> Iterator[Reading]:
    plain = pitched(columns, "ND")
    turned = _turned(pitched(rows, ""), "transposed")
    yield from confused(turned, plain)
    for width in sorted({BLOCK_BYTES // itemsize, FRACTAL}):
        yield from confused(_nz(rows, width), plain)
        yield from confused(_turned(_nz(columns, width), "transposed NZ"), turned)
    for pitch in sorted({ceil_to(columns, step) for step in (BLOCK_BYTES // itemsize, 16, 32)} - {columns}):
        yield from confused(pitched(pitch, f"rows of {pitch}"), pitched(columns, f"rows of {columns}"))


def unstrided(columns: int, height: int, width: int) -> Reading:
    def source(i: Array, j: Array) -> Place:
        top = i // height * height
        left = j // width * width
        return np.divmod(top * columns + left + (i - top) * np.minimum(width, columns - left) + j - left, columns)

    return Reading(f"rows of {columns}", f"unbroken {height}x{width} blocks, with no row stride", source)
