"""The figures that a report keeps for one output."""

from __future__ import annotations

import math

import numpy as np

from ..model import Json
from ..tensors.arrays import chunks, rms, spread
from ..tensors.dtypes import Array, U
from ..tensors.rounding import widen
from .comparison import Comparison
from .ruling import Ruling

_FEW_ELEMENTS = 16
_SHOWN_VALUES = 8


def _chunk_figures(actual: Array, expected: Array) -> list[float]:
    error = np.abs(actual - expected)
    if not math.isfinite(total := error.sum()):
        finite = np.isfinite(actual) & np.isfinite(expected)
        actual = actual[finite]
        expected = expected[finite]
        error = error[finite]
        total = error.sum()
    if not error.size:
        return [0] * 10 + [-math.inf] * 6
    relative = error / np.abs(expected)
    if not math.isfinite(relative_total := relative.sum()):
        relative = relative[expected != 0]
        relative_total = relative.sum()
    sums = [error.size, relative.size, actual.sum(), expected.sum(), total, relative_total]
    # einsum, since a BLAS dot product's bits depend on the thread count.
    pairs = ((error, error), (actual, actual), (expected, expected), (actual, expected))
    greatest = [actual.max(), -actual.min(), expected.max(), -expected.min(), error.max(), relative.max(initial=0)]
    return [*sums, *(np.einsum("i,i", x, y) for x, y in pairs), *greatest]


def _statistics(actual: Array, expected: Array) -> Json:
    """Over the elements that are finite on both sides. Relative errors leave out those expected to be 0."""
    rows = np.array([_chunk_figures(widen(x), y) for x, y in chunks(actual, expected)])
    count, nonzero, a_sum, e_sum, total, relative, squared, a_norm, e_norm, dot = rows[:, :10].sum(axis=0).tolist()
    a_max, a_low, e_max, e_low, worst, worst_relative = rows[:, 10:].max(axis=0).tolist()
    divisor = max(count, 1)
    norms = math.sqrt(a_norm) * math.sqrt(e_norm)
    figures = {
        "actual": {"min": -a_low, "max": a_max, "mean": a_sum / divisor},
        "expected": {"min": -e_low, "max": e_max, "mean": e_sum / divisor, "rms": math.sqrt(e_norm / divisor)},
        "max_abs_error": worst,
        "mean_abs_error": total / divisor,
        "max_rel_error": worst_relative,
        "mean_rel_error": relative / max(nonzero, 1),
        "rmse": math.sqrt(squared / divisor),
        "cosine": max(-1.0, min(1.0, dot / norms)) if norms else float(a_norm == e_norm),
    }
    if count:
        return figures
    return {key: dict.fromkeys(value) if isinstance(value, dict) else None for key, value in figures.items()}


def _vector(values: Array) -> Json:
    wide = widen(values).reshape(-1)
    if not wide.size:
        return {"size": 0}
    return {
        "size": wide.size,
        "min": float(wide.min()),
        "max": float(wide.max()),
        "first": wide[:_SHOWN_VALUES].tolist(),
    }


def _inputs_behind(comparison: Comparison, place: int) -> Json:
    """A matmul's row and column, or the same element of each input that broadcasts to the output."""
    oracle = comparison.oracle
    shape = comparison.actual.shape
    if oracle.structure is not None:
        behind = oracle.structure.inputs_behind(place, shape)
        return {name: x if isinstance(x, float) else _vector(x) for name, x in behind.items()}
    index = np.unravel_index(place, shape)
    return {
        name: float(np.broadcast_to(array, shape)[index])
        for name, array in oracle.inputs.items()
        if array.ndim <= len(shape) and all(n in (1, m) for n, m in zip(array.shape[::-1], shape[::-1], strict=False))
    }


def _rmse_floor(comparison: Comparison, ruling: Ruling, expected_rms: float) -> float:
    """An RMSE that says nothing about the kernel: one float32 rounding, or the luck of an order."""
    floor = max(ruling.rmse_floor, 0.3 * U * expected_rms if comparison.dtype.is_float else 0)
    if ruling.band is None or ruling.rmse_floor:
        return floor
    limits = ruling.band.limit.reshape(-1)
    if comparison.oracle.is_unordered:
        return max(floor, ruling.limit_factor / 2 * rms(widen(limits[spread(limits.size, 4096)])))
    return max(floor, rms(widen(limits))) if limits.size < _FEW_ELEMENTS else floor


def measure(comparison: Comparison, ruling: Ruling, by_float_limit: Ruling | None) -> Json:
    actual = comparison.actual.reshape(-1)
    expected = comparison.expected.reshape(-1)
    figures = _statistics(actual, expected)
    place = ruling.worst
    at = slice(ruling.worst, ruling.worst + 1)
    worst = None
    if actual.size:
        shape = comparison.oracle.expected[comparison.name].shape
        worst = {
            "index": [int(i) for i in np.unravel_index(place, shape)],
            "actual": float(actual[place]),
            "expected": float(expected[place]),
            "limit": float(ruling.tolerances.piece(at)[0]),
            "inputs": _inputs_behind(comparison, place),
        }
        if math.isinf(ruling.errors.piece(at)[0]):
            figures["max_abs_error"] = math.inf
    measured = by_float_limit or ruling
    unmeasured = None if by_float_limit is None else 0.0
    return {
        **figures,
        "float_limit": unmeasured if measured.band is None else float(measured.band.limit.max(initial=0)),
        "mismatches": int(np.count_nonzero(ruling.wrong)),
        "skipped": ruling.skipped + comparison.undefined,
        "worst": worst,
        "limit_used": ruling.limit_used,
        "rmse_floor": _rmse_floor(comparison, measured, figures["expected"]["rms"] or 0),
    }
