"""The float limit of a reference that declares nothing, measured by running it with errors injected."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..model import AscendError
from ..tensors.arrays import as_array, in_chunks
from ..tensors.dtypes import Array, U
from ..tensors.rounding import widen
from .band import Band, Precision
from .oracle import Oracle
from .probe import CURRENT, Probe, wrap
from .step_errors import Run

PAIRS = 8
_TABLE_HINT = (
    "the reference builds float64 arrays of its own, such as angles or a table, and their rounding in a kernel "
    "is not allowed for; if the kernel computes them too, derive them from an input"
)


def _jittered(inputs: dict[str, Array], run: Run, step: float) -> dict[str, Array]:
    return {
        name: np.asarray(x * (1 + run.signs(x.shape).astype(x.dtype) * step)) if x.dtype.kind == "f" else x
        for name, x in inputs.items()
    }


def _probed(oracle: Oracle, run: Run, jitter: float = 0.0) -> dict[str, Any]:
    """One run on probes. `jitter` moves the inputs beforehand, which reaches arithmetic that they cannot see."""
    inputs = _jittered(oracle.widened(np.float32), run, jitter)
    token = CURRENT.set(run)
    try:
        return oracle.run({name: wrap(array.copy(), is_exact=True) for name, array in inputs.items()})
    except AscendError:
        # Code that insists on a plain array, or on float64, still shows its sensitivity.
        return oracle.run(oracle.widened(np.float64, inputs))
    finally:
        CURRENT.reset(token)


def _survey(oracle: Oracle) -> tuple[list[str], bool]:
    """What hides arithmetic from the probe, and whether the reference makes float64 arrays of its own."""
    if "survey" not in oracle.memo:
        shared: dict[Any, Array] = {}
        runs = [Run(0, sign, matmul_errors=shared) for sign in (1, -1)]
        outputs = [value for run in runs for value in _probed(oracle, run, 2.0**-12).values()]
        unseen = runs[0].unseen | runs[1].unseen
        if runs[0].outsiders != runs[1].outsiders or not all(isinstance(value, Probe) for value in outputs):
            unseen.add("a conversion such as np.asarray")
        oracle.memo["survey"] = (sorted(unseen), runs[0].met_table)
    return oracle.memo["survey"]  # type: ignore[no-any-return]


def _trials(oracle: Oracle, accumulator: str | None) -> Iterator[dict[str, Any]]:
    matmul_errors: dict[Any, Array] = {}
    is_followed = not _survey(oracle)[0]
    for pair in range(PAIRS):
        step = 2 * U if pair else 0
        for sign in (1, -1):
            run = Run(pair, sign, step * is_followed, accumulator, matmul_errors)
            yield _probed(oracle, run, step * (not is_followed))


def _distance(value: Any, expected: Array) -> Array:
    """Where a run overflows and float64 does not, it says nothing about rounding."""
    found = widen(as_array(value, "the reference's result", "reference"))
    if found.shape != expected.shape:
        return np.zeros(expected.shape)
    distance = np.abs(found - expected)
    return np.where(np.isfinite(distance), distance, 0)


def _elementwise_input(oracle: Oracle, name: str) -> Array | None:
    """An input whose every element reaches the output at its own place alone, if all of that shape do."""
    expected, inputs = oracle.expected[name], oracle.widened(np.float64)
    floats = {key: array for key, array in inputs.items() if array.dtype.kind == "f"}
    alike = [key for key, array in floats.items() if array.shape == expected.shape]
    if not alike or any(array.size > expected.size for array in floats.values()):
        return None
    moved = Run(0).signs(expected.shape) > 0
    changed = {key: np.where(moved, inputs[key] * 1.5 + 0.25, inputs[key]) for key in alike}
    result = oracle.evaluate(np.float64, {**inputs, **changed})[name]
    return None if _distance(result, expected)[~moved].any() else inputs[alike[0]]


def _loosened(limit: Array, oracle: Oracle, name: str) -> tuple[Array, str]:
    """For arithmetic that the probe could not see: allow for the longest sum that it could hold."""
    expected = np.abs(np.nan_to_num(widen(oracle.expected[name]), posinf=0, neginf=0))
    source = _elementwise_input(oracle, name)
    if source is not None:
        cancelled = U * np.fmin(np.abs(source), expected.max(initial=0))
        return np.maximum(2 * limit, cancelled), "doubled"
    arrays = oracle.inputs.values()
    depth = max((max(*x.shape, 1, x.size // max(expected.size, 1)) for x in arrays), default=1)
    # Equal terms round the same way every time, so their errors add up instead of averaging out.
    is_constant = any(x.size >= depth and len(np.unique(widen(x.reshape(-1)[:64]))) == 1 for x in arrays)
    growth = max(2, math.sqrt(depth) / 4, depth / 40 if is_constant else 0)
    return limit * growth, f"multiplied by {growth:.3g}"


def _measure(oracle: Oracle, accumulator: str | None) -> dict[str, Band]:
    limits = {name: _first_limit(oracle, name) for name in oracle.names}
    for outputs in _trials(oracle, accumulator):
        for name, value in outputs.items():
            limits[name] = np.maximum(limits[name], _distance(value, widen(oracle.expected[name])))
    (unseen, has_table), bands = _survey(oracle), {}
    for name, limit in limits.items():
        note = None
        if unseen:
            limit, how = _loosened(limit, oracle, name)
            note = (
                f"the float limit of {name} is a looser fallback ({how}): the reference's arithmetic "
                f"cannot be followed through {', '.join(unseen)}"
            )
        bands[name] = Band(np.asarray(limit), note=note, hint=_TABLE_HINT if has_table and not unseen else None)
    return bands


def _first_limit(oracle: Oracle, name: str) -> Array:
    def limit(expected: Array, single: Array) -> Array:
        size, distance = np.abs(np.where(np.isfinite(expected), expected, 0)), _distance(single, expected)
        # A large distance may come from an overflow, as in x / inf, which only the probe can tell from rounding.
        return np.maximum(U * size, np.where(distance <= np.maximum(2.0**-14 * size, 2.0**-110), distance, 0))

    expected, single = widen(oracle.expected[name]), oracle.in_float32[name]
    return in_chunks(limit, expected, single if single.shape == expected.shape else expected)


def _intermediate(oracle: Oracle, name: str) -> Array:
    """How large the values behind each element are, from how far it moves when the inputs do."""
    expected, step = widen(oracle.expected[name]), 2.0**-30
    size = np.abs(np.where(np.isfinite(expected), expected, 0))
    for seed in range(2 * PAIRS):
        moved = oracle.run(_jittered(oracle.widened(np.float64), Run(seed), step))[name]
        # A jump, as at a rounding boundary, is no measure of size.
        response = _distance(moved, expected) / step / 2
        size = np.maximum(size, np.where(response < 2.0**20 * np.abs(expected).max(), response, 0))
    return np.asarray(size)


def measured_band(oracle: Oracle, name: str, precision: Precision) -> Band:
    """Starts from one float32 run. The sixteen others wait until an output fails against that."""
    intermediate = _intermediate(oracle, name) if precision.roundings > 1 else None

    def refine(suspects: Array) -> Band:
        key = ("measured", precision.accumulator)
        if key not in oracle.memo:
            oracle.memo[key] = _measure(oracle, precision.accumulator)
        return replace(oracle.memo[key][name], intermediate=intermediate)  # type: ignore[no-any-return]

    return Band(_first_limit(oracle, name), refine, intermediate=intermediate)


def honest_integers(oracle: Oracle, name: str, actual: Array) -> Array:
    """Where an integer output has a value that some honest float32 run gave."""
    seen = np.zeros(actual.shape, bool)
    for outputs in _trials(oracle, None):
        value = as_array(outputs[name], "the reference's result", "reference")
        if value.shape == actual.shape:
            seen |= value == actual
    return seen
