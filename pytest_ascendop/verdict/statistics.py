"""Summary figures of an output beside its expected values, taken a chunk at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model import Json
from ..tensors.arrays import chunks
from ..tensors.dtypes import Array
from ..tensors.rounding import widen


@dataclass(frozen=True)
class Values:
    min: float | None = None
    max: float | None = None
    mean: float | None = None


@dataclass(frozen=True)
class Statistics:
    """Over the elements that are finite on both sides, and None if there are none.

    Relative errors leave out the elements that are expected to be 0.
    """

    actual: Values = Values()
    expected: Values = Values()
    expected_rms: float | None = None
    max_abs_error: float | None = None
    mean_abs_error: float | None = None
    max_rel_error: float | None = None
    mean_rel_error: float | None = None
    rmse: float | None = None
    cosine: float | None = None

    def described(self) -> Json:
        described = dict(vars(self))
        described["actual"] = dict(vars(self.actual))
        described["expected"] = vars(self.expected) | {"rms": described.pop("expected_rms")}
        return described


class _Sums(NamedTuple):
    elements: float
    nonzero: float
    actual: float
    expected: float
    error: float
    relative_error: float
    error_squared: float
    actual_squared: float
    expected_squared: float
    product: float


class _Greatest(NamedTuple):
    actual: float
    negated_actual: float
    expected: float
    negated_expected: float
    error: float
    relative_error: float


def _dot(x: Array, y: Array) -> float:
    # einsum, since a BLAS dot product's bits depend on the thread count.
    return float(np.einsum("i,i", x, y))


def _of_chunk(actual: Array, expected: Array) -> tuple[_Sums, _Greatest] | None:
    error = np.abs(actual - expected)
    if not math.isfinite(total := error.sum()):
        finite = np.isfinite(actual) & np.isfinite(expected)
        actual = actual[finite]
        expected = expected[finite]
        error = error[finite]
        total = error.sum()
    if not error.size:
        return None
    relative = error / np.abs(expected)
    if not math.isfinite(relative_total := relative.sum()):
        relative = relative[expected != 0]
        relative_total = relative.sum()
    sums = _Sums(
        elements=error.size,
        nonzero=relative.size,
        actual=actual.sum(),
        expected=expected.sum(),
        error=total,
        relative_error=relative_total,
        error_squared=_dot(error, error),
        actual_squared=_dot(actual, actual),
        expected_squared=_dot(expected, expected),
        product=_dot(actual, expected),
    )
    greatest = _Greatest(
        actual=actual.max(),
        negated_actual=-actual.min(),
        expected=expected.max(),
        negated_expected=-expected.min(),
        error=error.max(),
        relative_error=relative.max(initial=0),
    )
    return sums, greatest


def _cosine(sums: _Sums) -> float:
    norms = math.sqrt(sums.actual_squared) * math.sqrt(sums.expected_squared)
    if norms:
        return max(-1.0, min(1.0, sums.product / norms))
    return 1.0 if sums.actual_squared == sums.expected_squared else 0.0


def statistics_of(actual: Array, expected: Array) -> Statistics:
    parts = [part for x, y in chunks(actual, expected) if (part := _of_chunk(widen(x), y))]
    if not parts:
        return Statistics()
    sums = _Sums(*np.array([part[0] for part in parts]).sum(axis=0).tolist())
    greatest = _Greatest(*np.array([part[1] for part in parts]).max(axis=0).tolist())
    return Statistics(
        actual=Values(-greatest.negated_actual, greatest.actual, sums.actual / sums.elements),
        expected=Values(-greatest.negated_expected, greatest.expected, sums.expected / sums.elements),
        expected_rms=math.sqrt(sums.expected_squared / sums.elements),
        max_abs_error=greatest.error,
        mean_abs_error=sums.error / sums.elements,
        max_rel_error=greatest.relative_error,
        mean_rel_error=sums.relative_error / max(sums.nonzero, 1),
        rmse=math.sqrt(sums.error_squared / sums.elements),
        cosine=_cosine(sums),
    )
