"""An array that computes in float32 and adds, at each step, the error that another kernel might make."""

from __future__ import annotations

import contextlib
import zlib
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..tensors.dtypes import Array
from .contractions import REWRITES, dot
from .step_errors import EXACT, Run, step_error

_MOVES_DATA = frozenset(
    "where concatenate stack hstack vstack dstack column_stack pad broadcast_to broadcast_arrays copy select "
    "take take_along_axis tril triu roll tile repeat diag append insert delete sliding_window_view choose "
    "zeros_like ones_like full_like empty_like nan_to_num sort unique resize".split()
)

CURRENT: ContextVar[Run] = ContextVar("probe_run")


def _narrowed(values: Any) -> Any:
    """As float32, unless that would overflow: a run that overflows says nothing about rounding."""
    if getattr(values, "dtype", None) != np.float64:
        return values
    single = values.astype(np.float32)
    return values if (np.isinf(single) & np.isfinite(values)).any() else single


def _operand(value: Any, run: Run, *, is_arithmetic: bool) -> Any:
    if isinstance(value, Probe):
        plain = _narrowed(value.view(np.ndarray))
        return run.nudged(plain) if is_arithmetic and value.is_exact and plain.dtype == np.float32 else plain
    if isinstance(value, (np.ndarray, np.floating)) and value.dtype.kind == "f":
        run.outsiders = zlib.crc32(value.reshape(-1)[:4096].tobytes(), run.outsiders)
        run.met_table |= value.dtype == np.float64 and value.size > 1
    return _narrowed(value)


def wrap(value: Any, *, is_exact: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(wrap(item, is_exact=is_exact) for item in value)
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    probe = np.asarray(value).view(Probe)
    probe.is_exact = is_exact
    return probe


def _all_exact(values: Any) -> bool:
    if isinstance(values, (list, tuple)):
        return all(map(_all_exact, values))
    return not isinstance(values, Probe) or values.is_exact


def _compute(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    result = getattr(ufunc, method)(*operands, **options)
    if getattr(result, "dtype", None) == np.float32 and np.isinf(result).any():
        wide = [x.astype(np.float64) if getattr(x, "dtype", None) == np.float32 else x for x in operands]
        return getattr(ufunc, method)(*wide, **options)
    return result


def _disturbed(result: Any, run: Run, *step: Any) -> Array:
    array = np.asarray(result)
    if array.dtype == object and array.size and isinstance(array.flat[0], float):
        array = array.astype(np.float64)  # From np.vectorize, the usual way to reach math.erf.
    if array.dtype not in (np.float32, np.float64):
        return array
    ufunc, method, operands, options = step
    error = step_error(run, ufunc, method, operands, options, array)
    if error is not None:
        array = array + run.signs(array.shape) * np.where(np.isfinite(error), error, 0)
    return np.asarray(_narrowed(np.asarray(array)))


class Probe(np.ndarray[Any, Any]):
    is_exact: bool
    """No arithmetic lies between the inputs and these values, so `floor` or `<` on them has one right answer."""

    def __array_finalize__(self, source: Any, /) -> None:
        self.is_exact = getattr(source, "is_exact", False)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        run, is_arithmetic = CURRENT.get(), ufunc.__name__ not in EXACT
        operands = [_operand(value, run, is_arithmetic=is_arithmetic) for value in inputs]
        targets = options.pop("out", None)
        if options.get("dtype") == np.float64:
            options["dtype"] = None if any(getattr(x, "dtype", None) == np.float32 for x in operands) else np.float32
        if isinstance(options.get("where"), Probe):
            options["where"] = options["where"].view(np.ndarray)
        if method == "at":
            run.unseen.add(f"{ufunc.__name__}.at")
            return ufunc.at(np.asarray(inputs[0]), *operands[1:])
        mask = options.pop("where", True) if method == "__call__" else True
        computed = _compute(ufunc, method, operands, options)
        results = [
            _disturbed(result, run, ufunc, method, operands, options)
            for result in (computed if isinstance(computed, tuple) else (computed,))
        ]
        is_exact = (not is_arithmetic or results[0].dtype.kind in "iub") and _all_exact(inputs)
        for place, target in enumerate(targets or ()):
            if target is not None:
                np.copyto(np.asarray(target), results[place], casting="unsafe", where=mask)
                results[place] = target
        return wrap(tuple(results) if isinstance(computed, tuple) else results[0], is_exact=is_exact)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func in REWRITES:
            with contextlib.suppress(TypeError, ValueError, AttributeError):
                return REWRITES[func](*args, **kwargs)
        result = super().__array_function__(func, types, args, kwargs)
        if isinstance(result, Probe) and func not in REWRITES:
            return result
        is_plain_float = type(result) in (np.ndarray, np.float32, np.float64) and result.dtype.kind == "f"
        if func in REWRITES or (is_plain_float and func.__name__ not in _MOVES_DATA):
            CURRENT.get().unseen.add(func.__name__)
        is_moved = func.__name__ in _MOVES_DATA or func.__name__.endswith("split")
        return wrap(result, is_exact=is_moved and _all_exact(args))

    def _untied(self) -> Array:
        """With ties broken at random, since a kernel may pick any of the equal elements."""
        plain, run = self.view(np.ndarray), CURRENT.get()
        return np.asarray(plain * (1 + run.signs(self.shape) * run.nudge)) if self.dtype.kind == "f" else plain

    def argmax(self, *arguments: Any, **named: Any) -> Any:
        return wrap(self._untied().argmax(*arguments, **named), is_exact=False)

    def argmin(self, *arguments: Any, **named: Any) -> Any:
        return wrap(self._untied().argmin(*arguments, **named), is_exact=False)

    def argsort(self, *arguments: Any, **named: Any) -> Any:
        return wrap(self._untied().argsort(*arguments, **named), is_exact=False)

    def dot(self, b: Any, /) -> Any:  # type: ignore[override]
        return dot(self, b)
