"""Blocks of a matrix: the elements at which some rows cross some columns. Both are given as sorted indices."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..tensors.dtypes import Array

OnBlock = Callable[[Array, Array], Array]
"""Takes row indices and column indices, and gives a value for each pair."""


def as_slice(indices: Array) -> slice | Array:
    """A slice where the indices are consecutive, since a slice copies nothing."""
    are_consecutive = indices[-1] - indices[0] + 1 == len(indices)
    return slice(indices[0], indices[-1] + 1) if are_consecutive else indices


def block_index(rows: Array, columns: Array) -> tuple[slice | Array, ...]:
    down = as_slice(rows)
    across = as_slice(columns)
    if isinstance(down, slice) or isinstance(across, slice):
        return down, across
    return np.ix_(rows, columns)


def take(matrix: Array, rows: Array, columns: Array) -> Array:
    block: Array = matrix[block_index(rows, columns)]
    return block
