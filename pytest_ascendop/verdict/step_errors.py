"""How far another honest implementation of one NumPy step could land from ours."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..tensors.dtypes import FLOAT32, Array, DType, U
from ..tensors.rounding import binade, widen
from .band import ACCUMULATORS
from .matmul_noise import MAX_NARROW_NOISE, Product, narrow_sum

EXACT = frozenset(
    "negative positive absolute fabs sign copysign maximum minimum fmax fmin clip rint floor ceil trunc "
    "floor_divide remainder fmod divmod modf frexp ldexp heaviside conjugate nextafter spacing "
    "greater greater_equal less less_equal equal not_equal isnan isinf isfinite signbit".split()
)
"""Ufuncs that round nothing, so give every kernel the same answer from the same operands."""
_CORRECTLY_ROUNDED = frozenset("add subtract multiply divide true_divide square sqrt reciprocal".split())


@dataclass
class Run:
    """One pass through a reference. Two runs with one `seed` and opposite `sign` err in opposite ways."""

    seed: int
    sign: int = 1
    nudge: float = 0.0
    """The relative change made to an input's value where arithmetic first uses it."""
    accumulator: str | None = None
    matmul_errors: dict[Any, Array] = field(default_factory=dict)
    """Shared between runs, since a matmul's error is costly to measure and barely changes."""
    matmuls: int = 0
    unseen: set[str] = field(default_factory=set)
    """NumPy functions whose arithmetic the probe could not follow."""
    outsiders: int = 0
    """A checksum of the plain float arrays met. If it varies with the inputs, they came from the inputs."""
    met_table: bool = False
    """Whether one of those was a float64 array, and not a lone constant."""

    def __post_init__(self) -> None:
        self._bits = np.random.PCG64(self.seed)
        self._key = np.uint64(self._bits.random_raw() | 1)

    def signs(self, shape: tuple[int, ...]) -> Array:
        size = int(np.prod(shape))
        bits = np.unpackbits(self._bits.random_raw(size // 64 + 1).view(np.uint8))[:size]
        return np.asarray((bits.astype(np.float32) * (2 * self.sign) - self.sign).reshape(shape))

    def nudged(self, values: Array) -> Array:
        """Equal values move alike, so that `x - x.max()` stays zero where every kernel has it so."""
        hashed = np.abs(values).view(f"u{values.itemsize}").astype(np.uint64) * self._key
        upward = (hashed ^ (hashed >> np.uint64(29))) * self._key >> np.uint64(63) == 1
        step = self.nudge * self.sign
        return np.asarray(values * np.where(upward, 1 + step, 1 - step).astype(values.dtype))

    @property
    def narrow(self) -> DType | None:
        return ACCUMULATORS[self.accumulator] if self.accumulator in ("float16", "bfloat16") else None


def _sum_error(terms: Array, options: dict[str, Any], narrow: DType | None) -> Array:
    axis = options.get("axis", 0)
    axes = tuple(range(terms.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    if options.get("where", True) is not True:
        terms = np.where(np.asarray(options["where"]), terms, 0)
    rows = np.moveaxis(widen(terms), axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: rows.ndim - len(axes)], -1)
    # Scaling by a power of two changes no rounding, and keeps overflow out of the measurement.
    size = np.maximum(binade(np.abs(rows).max(axis=-1, keepdims=True)), 2.0**-1000)
    rows = rows / size
    partial = np.cumsum(rows, axis=-1)
    typical = np.sqrt(np.einsum("...k,...k->...", partial, partial)) / 2
    if narrow is None:
        error = np.maximum(np.abs(np.cumsum(rows.astype(np.float32), axis=-1) - partial).max(axis=-1), U * typical)
    else:
        total = narrow_sum(np.zeros(rows.shape[:-1]), np.moveaxis(rows, -1, 0), narrow)
        error = np.maximum(np.abs(total - partial[..., -1]), narrow.unit * typical) / 3
        error = np.minimum(error, MAX_NARROW_NOISE * np.abs(rows).sum(axis=-1))
    return np.asarray(error * size[..., 0])


def _running_sum_error(terms: Array, result: Array, axis: int, narrow: DType | None) -> Array:
    partial = np.cumsum(terms, axis=axis, dtype=np.float64)
    typical = (narrow.unit if narrow else U) / 2 * np.sqrt(np.cumsum(partial * partial, axis=axis))
    return np.maximum(np.maximum.accumulate(np.abs(result - partial), axis=axis), typical)


def _matmul_error(a: Array, b: Array, run: Run) -> Array:
    run.matmuls += 1
    key = (run.matmuls, a.shape, b.shape)
    if key not in run.matmul_errors:
        product = Product(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
        underflow = a.shape[-1] * 2.0**-149 / 10
        run.matmul_errors[key] = product.scale * product.noise(run.accumulator) + underflow
    return run.matmul_errors[key]


def step_error(run: Run, ufunc: Any, method: str, operands: list[Any], options: dict[str, Any], result: Array) -> Any:
    """None where every kernel would round this step as we do."""
    name = ufunc.__name__
    if name == "add" and method == "reduce" and np.size(operands[0]):
        return _sum_error(operands[0], options, run.narrow).reshape(result.shape)
    if name == "add" and method == "accumulate":
        return _running_sum_error(operands[0], result, options.get("axis", 0), run.narrow)
    if name == "matmul" and "axes" not in options:
        return _matmul_error(np.asarray(operands[0]), np.asarray(operands[1]), run).reshape(result.shape)
    if ufunc.signature or (method in ("reduceat", "reduce", "accumulate") and name in ("add", "multiply")):
        run.unseen.add(name if ufunc.signature else f"{name}.{method}")
    if name in EXACT or name in _CORRECTLY_ROUNDED:
        return None
    size = np.abs(result)
    if name == "ndtr":
        return np.maximum(2 * U * size, U)  # Kernels compute it as (1 + erf) / 2.
    # Fast exponentials return 0 where the result would be subnormal.
    return np.where(size < FLOAT32.tiny, size, 2 * U * size) if name.startswith("exp") else 2 * U * size
