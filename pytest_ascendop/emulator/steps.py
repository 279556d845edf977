"""The steps of a healthy kernel. A fault replaces one of them, and the rest of the emulator never asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ..model import TensorSpec
from ..tensors.arrays import spans
from ..tensors.dtypes import Array
from ..tensors.rounding import RoundMode
from .cube import mmad
from .memory import Block, Matrix
from .tiling import Tiling

T = TypeVar("T")


def _as_given(value: T) -> T:
    return value


def _own_block(block: Block, tiling: Tiling) -> tuple[int, int]:
    return block.row, block.column


def _tail(start: int, share: int, size: int) -> int:
    return min(share, size - start)


def _every_slice(depth: int, base: int) -> list[slice]:
    return list(spans(depth, base))


def _wait_for_copy(held: Array | None, arriving: Array, is_last: bool) -> Array:
    return arriving


def _bias_first(a: Array, b: Array, bias: Array, slices: list[slice]) -> Array:
    return mmad(a, b, bias)


@dataclass(frozen=True)
class Steps:
    output_origin: Callable[[Block, Tiling], tuple[int, int]] = _own_block
    """The row and column where a core starts to write."""
    extent: Callable[[int, int, int], int] = _tail
    """How much of an axis a core takes, given its start, the usual share and the axis's size."""
    input_layout: Callable[[TensorSpec], TensorSpec] = _as_given
    output_layout: Callable[[TensorSpec], TensorSpec] = _as_given
    k_slices: Callable[[int, int], list[slice]] = _every_slice
    copy_in_a: Callable[[Matrix, Block], Array] = Matrix.read
    fill_b_buffer: Callable[[Array | None, Array, bool], Array] = _wait_for_copy
    """What the Cube finds in a buffer, given what it held and what is being copied in."""
    accumulate: Callable[[Array, Array, Array, list[slice]], Array] = _bias_first
    round_mode: Callable[[RoundMode], RoundMode] = _as_given
    slope: Callable[[float], float] = _as_given
    cleared_bytes: Callable[[int], int] = _as_given
