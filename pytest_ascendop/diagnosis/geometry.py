"""Puts boxes into a kernel writer's terms: rows, columns, tiles, cores and tails."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..model import Shape
from ..tensors.arrays import ceil_div
from ..tensors.dtypes import Array
from .boxes import Box, lines

_TILE_SIDES = (512, 256, 128, 64, 32, 16)


def per_axis(box: Box, shape: Shape, marked: Array | None = None) -> list[list[int]]:
    """A box of the flattened matrix as [start, stop) on each axis. Rows with no `marked` element are left out."""
    if len(shape) < 2:
        return [[box.left, box.right]][: len(shape)]
    rows = np.arange(box.top, box.bottom) if marked is None else lines(marked, box)[0]
    indices = np.unravel_index(rows if rows.size else [box.top], shape[:-1])
    return [*([int(axis.min()), int(axis.max()) + 1] for axis in indices), [box.left, box.right]]


def _span(noun: str, start: int, stop: int, size: int) -> str:
    if stop - start == 1:
        return f"{noun} {start}"
    return f"all {noun}s" if stop - start == size else f"{noun}s {start}–{stop - 1}"


def place_text(axes: Sequence[Sequence[int]], shape: Shape) -> str:
    if all(stop - start == size for (start, stop), size in zip(axes, shape, strict=True)):
        return "the whole output"
    if len(shape) > 2:
        return "[" + ", ".join(f"{start}:{stop}" for start, stop in axes) + "]"
    nouns = ("row", "column") if len(shape) == 2 else ("element",)
    return " × ".join(_span(noun, axis[0], axis[1], size) for noun, axis, size in zip(nouns, axes, shape, strict=True))


def _period(indices: Array) -> tuple[int, int] | None:
    """(width, period) if the indices are three or more equal runs at equal distances."""
    starts = indices[np.diff(indices, prepend=-2) > 1]
    widths = np.diff(np.searchsorted(indices, starts))
    if len(starts) < 3 or len(set(np.diff(starts))) > 1 or len(set(widths)) > 1:
        return None
    return int(widths[0]), int(starts[1] - starts[0])


def pattern_text(wrong: Array, boxes: Sequence[Box]) -> str | None:
    """A repeating pattern in the rows or columns that the boxes' wrong elements lie in."""
    phrases = []
    every = [lines(wrong, box) for box in boxes]
    for axis, noun in enumerate(("row", "column")):
        if found := _period(np.unique(np.concatenate([pair[axis] for pair in every]))):
            phrases.append(f"{found[0]} {noun}{'s' * (found[0] > 1)} in every {found[1]}")
    return " and ".join(phrases) or None


def inferred_tile(boxes: Sequence[Box], shape: Shape) -> tuple[int, int] | None:
    """The largest usual tile whose edges the boxes follow. An axis with no inner edge is left whole."""
    sides = []
    for size, edges in zip(shape, ([box[:2] for box in boxes], [box[2:] for box in boxes]), strict=True):
        inner = math.gcd(*(edge for pair in edges for edge in pair if edge < size))
        sides.append(next((side for side in _TILE_SIDES if inner % side == 0), 0) if inner else size)
    return (sides[0], sides[1]) if all(sides) and tuple(sides) != tuple(shape) else None


def _numbers(noun: str, numbers: Sequence[int]) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] + 1 == len(numbers):
        return f"{noun}s {numbers[0]}–{numbers[-1]}"
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:6]))}{', …' * (len(numbers) > 6)}"


def _tile_numbers(start: int, stop: int, base: int, share: int) -> range:
    """Base tiles start afresh at each core's block."""
    first, last = (x // share * ceil_div(share, base) + x % share // base for x in (start, stop - 1))
    return range(first, last + 1)


def tiles_text(
    boxes: Sequence[Box], shape: Shape, tiling: Mapping[str, int], guess: tuple[int, int] | None
) -> str | None:
    """The base tiles, cores and tails that the boxes touch."""
    is_known = tiling.get("baseM", 0) > 0 and tiling.get("baseN", 0) > 0
    bases = (tiling["baseM"], tiling["baseN"]) if is_known else guess
    if bases is None or sum(box.area for box in boxes) == shape[0] * shape[1]:
        return None
    shares = [
        max(0, tiling.get(key, 0)) or size for key, size in zip(("singleCoreM", "singleCoreN"), shape, strict=True)
    ]
    tiles = set()
    cores = set()
    for box in boxes:
        down = _tile_numbers(*box[:2], bases[0], shares[0])
        across = _tile_numbers(*box[2:], bases[1], shares[1])
        tiles |= {(i, j) for i in down for j in across}
        blocks = [
            range(start // n, (stop - 1) // n + 1) for start, stop, n in ((*box[:2], shares[0]), (*box[2:], shares[1]))
        ]
        cores |= {i + j * ceil_div(shape[0], shares[0]) for i in blocks[0] for j in blocks[1]}
    which = f"tile {min(tiles)}" if len(tiles) == 1 else f"{len(tiles)} tiles"
    parts = [f"{which} of {bases[0]}x{bases[1]}" + ("" if is_known else ", a size inferred from the edges")]
    if "singleCoreM" in tiling and "singleCoreN" in tiling:
        parts.append(_numbers("core", sorted(cores)))
    for axis, name in enumerate("MN"):
        tail = shape[axis] % shares[axis] % bases[axis] or shape[axis] % shares[axis] or shape[axis] % bases[axis]
        if 0 < tail < shape[axis] and all(box[2 * axis] >= shape[axis] - tail for box in boxes):
            parts.append(f"in the {name} tail")
    return "; ".join(parts)
