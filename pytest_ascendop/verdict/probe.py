"""An array that computes in float32 and adds, at each step, the error that another kernel might make."""

from __future__ import annotations

import contextlib
import zlib
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..tensors.dtypes import FLOAT32, Array, DType, U
from .band import ACCUMULATORS
from .contractions import REWRITES, dot
from .matmul_noise import Product, narrow_sum

_CORRECTLY_ROUNDED = frozenset(
    "add subtract multiply divide true_divide negative positive absolute fabs sign copysign square sqrt "
    "reciprocal maximum minimum fmax fmin clip rint floor ceil trunc floor_divide remainder fmod divmod "
    "modf frexp ldexp heaviside conjugate nextafter spacing".split()
)
_MOVES_DATA = frozenset(
    "where concatenate stack hstack vstack dstack column_stack pad broadcast_to broadcast_arrays copy select "
    "take take_along_axis tril triu roll tile repeat diag append insert delete sliding_window_view choose "
    "zeros_like ones_like full_like empty_like nan_to_num sort unique resize".split()
)


@dataclass
class Run:
    """One pass through a reference. Two runs with one `seed` and opposite `sign` err in opposite ways."""

    seed: int
    sign: int
    accumulator: str | None
    matmul_errors: dict[Any, Array]
    """Shared between runs, since a matmul's error is costly to measure and barely changes."""
    matmuls: int = 0
    unseen: set[str] = field(default_factory=set)
    """NumPy functions whose arithmetic the probe could not follow."""
    outsiders: int = 0
    """A checksum of the plain float arrays met. If it varies between runs, they came from the inputs."""

    def __post_init__(self) -> None:
        self._bits = np.random.PCG64(self.seed)

    def signs(self, shape: tuple[int, ...]) -> Array:
        size = int(np.prod(shape))
        bits = np.unpackbits(self._bits.random_raw(size // 64 + 1).view(np.uint8))[:size]
        signs: Array = (bits.astype(np.float32) * (2 * self.sign) - self.sign).reshape(shape)
        return signs


CURRENT: ContextVar[Run] = ContextVar("probe_run")


def _unwrap(value: Any) -> Any:
    if isinstance(value, Probe):
        value = value.view(np.ndarray)
    elif isinstance(value, (np.ndarray, np.floating)) and value.dtype.kind == "f":
        run = CURRENT.get()
        run.outsiders = zlib.crc32(value.reshape(-1)[:4096].tobytes(), run.outsiders)
    return value.astype(np.float32) if getattr(value, "dtype", None) == np.float64 else value


def _wrap(value: Any) -> Any:
    if isinstance(value, (list, tuple)) and type(value) in (list, tuple):
        return type(value)(map(_wrap, value))
    return np.asarray(value).view(Probe) if isinstance(value, (np.ndarray, np.generic)) else value


def _narrow_accumulator(run: Run) -> DType | None:
    return ACCUMULATORS[run.accumulator] if run.accumulator in ("float16", "bfloat16") else None


def _sum_error(terms: Array, options: dict[str, Any], narrow: DType | None) -> Array:
    axis = options.get("axis", 0)
    axes = tuple(range(terms.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    if options.get("where", True) is not True:
        terms = np.where(np.asarray(options["where"]), terms, 0)
    rows = np.moveaxis(terms, axes, range(-len(axes), 0))
    rows = rows.reshape(*rows.shape[: rows.ndim - len(axes)], -1).astype(np.float32, copy=False)
    partial = np.cumsum(rows, axis=-1, dtype=np.float64)
    typical = np.sqrt(np.einsum("...k,...k->...", partial, partial)) / 2
    if narrow is None:
        return np.maximum(np.abs(np.cumsum(rows, axis=-1) - partial).max(axis=-1), U * typical)  # type: ignore[no-any-return]
    total = narrow_sum(np.zeros(rows.shape[:-1]), np.moveaxis(rows, -1, 0), narrow)
    return np.maximum(np.abs(total - partial[..., -1]), narrow.unit * typical) / 3  # type: ignore[no-any-return]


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


def _error(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any], result: Array) -> Any:
    """How far another honest implementation of this one step could land."""
    run, name = CURRENT.get(), ufunc.__name__
    if name == "add" and method == "reduce" and np.size(operands[0]):
        return _sum_error(operands[0], options, _narrow_accumulator(run)).reshape(result.shape)
    if name == "add" and method == "accumulate":
        return _running_sum_error(operands[0], result, options.get("axis", 0), _narrow_accumulator(run))
    if name == "matmul" and "axes" not in options:
        return _matmul_error(np.asarray(operands[0]), np.asarray(operands[1]), run).reshape(result.shape)
    if ufunc.signature or (method in ("reduceat", "reduce", "accumulate") and name in ("add", "multiply")):
        run.unseen.add(name if ufunc.signature else f"{name}.{method}")
    if name in _CORRECTLY_ROUNDED:
        return None
    size = np.abs(result)
    # Fast exponentials return 0 where the result would be subnormal.
    return np.where(size < FLOAT32.tiny, size, 2 * U * size) if name.startswith("exp") else 2 * U * size


def _disturb(result: Any, ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    result = np.asarray(result)
    if result.dtype == object and result.size and isinstance(result.flat[0], float):
        result = result.astype(np.float64)  # From np.vectorize, the usual way to reach math.erf.
    if result.dtype not in (np.float32, np.float64):
        return result
    error = _error(ufunc, method, operands, options, result)
    if error is not None:
        result = result + CURRENT.get().signs(result.shape) * np.where(np.isfinite(error), error, 0)
    return np.asarray(result, np.float32)


class Probe(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        operands = [_unwrap(value) for value in inputs]
        targets = options.pop("out", None)
        if options.get("dtype") == np.float64:
            options["dtype"] = np.float32
        if isinstance(options.get("where"), Probe):
            options["where"] = options["where"].view(np.ndarray)
        if method == "at":
            CURRENT.get().unseen.add(f"{ufunc.__name__}.at")
            return ufunc.at(np.asarray(inputs[0]), *operands[1:])
        mask = options.pop("where", True) if method == "__call__" else True
        computed = getattr(ufunc, method)(*operands, **options)
        results = [
            _disturb(result, ufunc, method, operands, options)
            for result in (computed if isinstance(computed, tuple) else (computed,))
        ]
        for place, target in enumerate(targets or ()):
            if target is not None:
                np.copyto(np.asarray(target), results[place], casting="unsafe", where=mask)
                results[place] = target
        return _wrap(tuple(results) if isinstance(computed, tuple) else results[0])

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func in REWRITES:
            with contextlib.suppress(TypeError, ValueError, AttributeError):
                return REWRITES[func](*args, **kwargs)
        result = super().__array_function__(func, types, args, kwargs)
        is_plain_float = type(result) in (np.ndarray, np.float32, np.float64) and result.dtype.kind == "f"
        if func in REWRITES or (is_plain_float and func.__name__ not in _MOVES_DATA):
            CURRENT.get().unseen.add(func.__name__)
        return _wrap(result)

    def dot(self, b: Any, /) -> Any:  # type: ignore[override]
        return dot(self, b)
