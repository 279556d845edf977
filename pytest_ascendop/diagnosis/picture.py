"""Where the errors are, at a glance: a map for the terminal, and the data for the HTML report's."""

from __future__ import annotations

import numpy as np

from ..model import Json
from ..tensors.arrays import ceil_div, chunks, in_chunks
from ..tensors.dtypes import Array
from ..verdict.ruling import limit_shares
from .evidence import Evidence

_TEXT_CELLS = (6, 64)
_HEAT_CELLS = (64, 64)
_DECADES = (-4, 5)
_BINS = _DECADES[1] - _DECADES[0] + 1


def _cell(size: int, most: int) -> int:
    """A power of two, so that cells line up with tiles."""
    return 1 << (ceil_div(size, most) - 1).bit_length()


def _pooled(matrix: Array, combine: np.ufunc, height: int, width: int, dtype: type) -> Array:
    bands = [combine.reduce(matrix[top : top + height], axis=0, dtype=dtype) for top in range(0, len(matrix), height)]
    return np.asarray(combine.reduceat(np.array(bands), np.arange(0, matrix.shape[1], width), axis=1))


def text_map(wrong: Array) -> list[str]:
    height, width = map(_cell, wrong.shape, _TEXT_CELLS)
    counts = _pooled(wrong, np.add, height, width, np.int64)
    sizes = np.outer(*(np.diff([*range(0, n, step), n]) for n, step in zip(wrong.shape, (height, width), strict=True)))
    marks = np.where(counts == 0, ".", np.where(counts >= 0.9 * sizes, "#", "+"))
    legend = f"map, {height}x{width} to a character ('.' right, '+' some wrong, '#' all wrong):"
    return [legend, *(f"{row * height:>7} {''.join(line)}" for row, line in enumerate(marks))]


def heat_map(evidence: Evidence, tile: tuple[int, int] | None) -> Json:
    """Each cell's worst share of the limit, as a digit: 0 is at most 10**-4, 5 just past 1, and 9 over 10**4."""
    shares = evidence.matrix(in_chunks(limit_shares, evidence.ruling.error, evidence.ruling.tolerance))

    def decade(values: Array) -> Array:
        return np.clip(np.ceil(np.log10(values)), *_DECADES).astype(np.int64) - _DECADES[0]

    cell = [_cell(size, most) for size, most in zip(shares.shape, _HEAT_CELLS, strict=True)]
    worst = decade(_pooled(shares, np.maximum, cell[0], cell[1], np.float64))
    counts = [np.bincount(decade(piece), minlength=_BINS) for (piece,) in chunks(shares)]
    return {
        "size": list(shares.shape),
        "cell": cell,
        "rows": ["".join(map(str, row)) for row in worst.tolist()],
        "histogram": np.sum(counts, axis=0).tolist(),
        "tile": list(tile) if tile else None,
        "block": [evidence.tiling.get("singleCoreM"), evidence.tiling.get("singleCoreN")],
    }
