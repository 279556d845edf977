"""The data that the parts of the float-limit rule hand to each other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..tensors.dtypes import BFLOAT16, FLOAT16, TF32, Array

# HF32 has 11 fraction bits on A2 and A3, and 10 on later chips. The limit allows for both.
ACCUMULATORS = {"hf32": TF32, "float16": FLOAT16, "bfloat16": BFLOAT16}


@dataclass(frozen=True)
class Precision:
    """The parameters of the float-limit rule."""

    factor: float = 10.0
    roundings: int = 1
    accumulator: str | None = None
    subnormals: str | None = None


@dataclass(frozen=True)
class Band:
    """How far from the float64 reference an honest kernel may land, element by element."""

    limit: Array
    refine: Callable[[Array], Band | None] | None = None
    """Measures again, given the flat indices of suspect elements. None means that nothing changed."""
    linear_limit: Array | None = None
    """The limit before an activation shrinks it."""
    intermediate: Array | None = None
    """The size of what a kernel with several `roundings` rounds on the way."""
    overflows: Array | None = None
    """Where a partial sum could overflow, depending on the order."""
    note: str | None = None
    hint: str | None = None
    """A note that matters only if the output fails."""
