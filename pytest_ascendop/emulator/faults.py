"""Mistakes that real kernels have made, each as a replacement for one step of the healthy kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..functions.calling import defaults_of
from ..model import AscendError, TensorSpec
from ..tensors.arrays import spans
from ..tensors.dtypes import FLOAT16, Array
from ..tensors.layouts import BLOCK_BYTES
from ..tensors.rounding import RoundMode
from ..text.wording import brief, suggestion
from .cube import mmad
from .memory import Block
from .steps import Steps
from .tiling import Tiling


def output_offset() -> Steps:
    """A core's output offset uses singleCoreN where it needs N."""

    def origin(block: Block, tiling: Tiling) -> tuple[int, int]:
        return divmod(block.row * tiling["singleCoreN"] + block.column, tiling["N"])

    return Steps(output_origin=origin)


def no_set_tail() -> Steps:
    """The last cores take a full share, since SetTail is never called."""
    return Steps(extent=lambda start, share, size: share)


def undeclared_transpose() -> Steps:
    """A transposed input is read as a plain one, since its MatmulType lacks ISTRANS."""
    return Steps(input_layout=lambda spec: replace(spec, transposed=False))


def wrong_alpha(alpha: float = 0.1) -> Steps:
    """LeakyRelu's slope is a constant in the kernel, and ignores the attribute."""
    return Steps(slope=lambda requested: alpha)


def k_tail_dropped() -> Steps:
    """The K loop divides by baseK and rounds down."""
    return Steps(k_slices=lambda depth, base: list(spans(depth // base * base, base)))


def stale_buffer() -> Steps:
    """The Cube does not wait for B's last K slice, and multiplies what the buffer held before."""

    def fill(held: Array | None, arriving: Array, is_last: bool) -> Array:
        if not is_last:
            return arriving
        if held is not None:
            return held[: len(arriving)]
        left_by_another_kernel = np.random.RandomState(0).randint(-2, 3, arriving.shape)
        return left_by_another_kernel.astype(np.float32).astype(arriving.dtype)

    return Steps(fill_b_buffer=fill)


def unstrided_copy() -> Steps:
    """Each block of A is copied as one run of memory, ignoring the row pitch."""
    return Steps(copy_in_a=lambda matrix, block: matrix.read(block, contiguously=True))


def bias_dropped() -> Steps:
    """The accumulator starts from zero instead of the bias."""
    return Steps(accumulate=lambda a, b, bias, slices: mmad(a, b, np.zeros_like(bias)))


def bias_per_slice() -> Steps:
    """The bias is added with every K slice instead of the first alone."""

    def accumulate(a: Array, b: Array, bias: Array, slices: list[slice]) -> Array:
        total = np.zeros_like(bias)
        for k in slices:
            total = mmad(a[:, k], b[k], total + bias)
        return total

    return Steps(accumulate=accumulate)


def half_accumulator() -> Steps:
    """Partial sums are kept in float16."""
    return Steps(accumulate=lambda a, b, bias, slices: mmad(a, b, bias, FLOAT16))


def truncating_cast() -> Steps:
    """The cast to the output type rounds toward zero."""
    return Steps(round_mode=lambda requested: RoundMode.TRUNC)


def _as_nd(mistaken: str) -> Callable[[TensorSpec], TensorSpec]:
    return lambda spec: replace(spec, format="ND") if spec.format == mistaken else spec


def nz_as_nd() -> Steps:
    """An NZ tensor is addressed as if it were ND."""
    return Steps(input_layout=_as_nd("NZ"), output_layout=_as_nd("NZ"))


def nd_align_pitch() -> Steps:
    """An ND_ALIGN output is written N elements to a row, without its padding."""
    return Steps(output_layout=_as_nd("ND_ALIGN"))


def output_not_cleared() -> Steps:
    """Atomic additions start from whatever the output held."""
    return Steps(cleared_bytes=lambda size: 0)


def clear_overrun() -> Steps:
    """Clearing the output always writes at least 32 bytes."""
    return Steps(cleared_bytes=lambda size: max(size, BLOCK_BYTES))


_FAULT_FUNCTIONS: tuple[Callable[..., Steps], ...] = (
    output_offset,
    no_set_tail,
    undeclared_transpose,
    wrong_alpha,
    k_tail_dropped,
    stale_buffer,
    unstrided_copy,
    bias_dropped,
    bias_per_slice,
    half_accumulator,
    truncating_cast,
    nz_as_nd,
    nd_align_pitch,
    output_not_cleared,
    clear_overrun,
)
FAULTS = {fault.__name__: fault for fault in _FAULT_FUNCTIONS}

MATMUL_FAULTS = tuple(name for name in FAULTS if name not in ("wrong_alpha", "output_not_cleared", "clear_overrun"))
"""Those that any kernel built on the Matmul API can have."""


@dataclass(frozen=True)
class Fault:
    name: str | None
    steps: Steps


def parse_fault(spec: Any) -> Fault:
    """From None, a name, or {"name": …, parameters}."""
    if spec is None:
        return Fault(None, Steps())
    given = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name = str(given.pop("name", None))
    if name not in FAULTS:
        raise AscendError(f"unknown fault {name!r}; {suggestion(name, FAULTS)}")
    known = defaults_of(FAULTS[name])
    for key, value in given.items():
        if key not in known:
            raise AscendError(f"fault {name} has no parameter {key!r}; {suggestion(key, known)}")
        if not isinstance(value, (int, float)):
            raise AscendError(f"fault {name}: {key} is {brief(value)}; expected a number")
    return Fault(name, FAULTS[name](**given))
