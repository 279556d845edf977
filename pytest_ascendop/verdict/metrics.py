"""The figures that a report keeps for one output."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..model import Json
from ..tensors.arrays import rms, spread
from ..tensors.dtypes import Array, U
from ..tensors.rounding import widen
from .comparison import Comparison
from .ruling import Ruling
from .statistics import Statistics, statistics_of

_FEW_ELEMENTS = 16
"""With fewer, the RMSE is mostly luck."""
_SHOWN_VALUES = 8
_SAMPLED_LIMITS = 4096
_RMS_OF_A_ROUNDING = 0.3 * U
"""As a share of the value: about that of an error spread evenly over a width of U."""


@dataclass(frozen=True)
class Worst:
    """The element whose error is the greatest share of its limit."""

    index: list[int]
    actual: float
    expected: float
    limit: float
    inputs: Json


@dataclass(frozen=True)
class Measurements:
    statistics: Statistics
    float_limit: float | None
    mismatches: int
    skipped: int
    worst: Worst | None
    limit_used: float
    rmse_floor: float

    def described(self) -> Json:
        figures = vars(self) | {"worst": self.worst and dict(vars(self.worst))}
        del figures["statistics"]
        return self.statistics.described() | figures


def unmeasured() -> Json:
    """The figures of an output that could not be compared."""
    described = Statistics().described()
    del described["expected"]["rms"]
    return described | dict.fromkeys(("float_limit", "mismatches", "worst", "limit_used"))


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
    floor = max(ruling.rmse_floor, _RMS_OF_A_ROUNDING * expected_rms if comparison.dtype.is_float else 0)
    if ruling.band is None or ruling.rmse_floor:
        return floor
    limits = ruling.band.limit.reshape(-1)
    if comparison.oracle.is_unordered:
        return max(floor, ruling.limit_factor / 2 * rms(widen(limits[spread(limits.size, _SAMPLED_LIMITS)])))
    return max(floor, rms(widen(limits))) if limits.size < _FEW_ELEMENTS else floor


def _worst(comparison: Comparison, ruling: Ruling) -> Worst:
    place = ruling.worst
    shape = comparison.oracle.expected[comparison.name].shape
    return Worst(
        index=[int(i) for i in np.unravel_index(place, shape)],
        actual=float(comparison.actual.reshape(-1)[place]),
        expected=float(comparison.expected.reshape(-1)[place]),
        limit=float(ruling.tolerances.piece(slice(place, place + 1))[0]),
        inputs=_inputs_behind(comparison, place),
    )


def _greatest_float_limit(ruling: Ruling, by_float_limit: Ruling | None) -> float | None:
    band = (by_float_limit or ruling).band
    if band is not None:
        return float(band.limit.max(initial=0))
    return None if by_float_limit is None else 0.0


def measure(comparison: Comparison, ruling: Ruling, by_float_limit: Ruling | None) -> Measurements:
    statistics = statistics_of(comparison.actual.reshape(-1), comparison.expected.reshape(-1))
    has_elements = comparison.actual.size > 0
    if has_elements and math.isinf(ruling.errors.piece(slice(ruling.worst, ruling.worst + 1))[0]):
        statistics = replace(statistics, max_abs_error=math.inf)
    return Measurements(
        statistics=statistics,
        float_limit=_greatest_float_limit(ruling, by_float_limit),
        mismatches=int(np.count_nonzero(ruling.wrong)),
        skipped=ruling.skipped + comparison.undefined,
        worst=_worst(comparison, ruling) if has_elements else None,
        limit_used=ruling.limit_used,
        rmse_floor=_rmse_floor(comparison, by_float_limit or ruling, statistics.expected_rms or 0),
    )
