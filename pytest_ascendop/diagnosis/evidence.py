"""What the explanations work from, and the form that each one takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..tensors.arrays import in_chunks
from ..tensors.dtypes import Array, U
from ..tensors.rounding import ulp, widen
from ..verdict.comparison import Comparison, float_distance
from ..verdict.ruling import Ruling
from .terms import Terms, take, terms_of

OnBlock = Callable[[Array, Array], Array]
"""Takes row indices and column indices, and gives a value for each pair."""


@dataclass(frozen=True)
class Hypothesis:
    kind: str
    message: str
    misfit: OnBlock
    """How far the output is from this cause's replay, in tolerances. NaN where it predicts nothing."""
    needs: int = 4
    """The wrong elements that it must reproduce before chance is ruled out."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """One failing output as a matrix: its last axis across, and all the others down."""

    comparison: Comparison
    ruling: Ruling
    tiling: Mapping[str, int]
    memo: dict[Any, Any] = field(default_factory=dict)

    def matrix(self, array: Array) -> Array:
        return array.reshape(-1, self.comparison.actual.shape[-1])

    @cached_property
    def actual(self) -> Array:
        return self.matrix(self.comparison.wide_actual)

    @cached_property
    def expected(self) -> Array:
        return self.matrix(self.comparison.expected)

    @cached_property
    def wrong(self) -> Array:
        return self.matrix(self.ruling.wrong)

    @cached_property
    def terms(self) -> Terms | None:
        return terms_of(self.comparison.oracle.structure, self.expected)

    @property
    def has_edits(self) -> bool:
        return self.terms is None and self.comparison.oracle.function is not None

    @property
    def is_batch_sum(self) -> bool:
        return self.terms is not None and self.terms.batches is not None

    def slack(self, rows: Array, columns: Array) -> Array:
        """What the rule allows besides the output's own rounding."""
        band = self.ruling.band
        if band is None:
            return take(self.matrix(self.ruling.tolerance), rows, columns)
        limit = band.limit if band.linear_limit is None else band.linear_limit
        return widen(take(self.matrix(limit), rows, columns)) * self.ruling.limit_factor

    def tolerance(self, predicted: Array, expected: Array, slack: Array, stretch: float = 1.0) -> Array:
        """The fault may have acted on a result that was already rounded, so both roundings count."""
        dtype = self.comparison.dtype
        if not dtype.is_float:
            return slack + 0.5
        roundings = (ulp(predicted, dtype) + stretch * ulp(expected, dtype)) / 2
        return np.asarray(slack + roundings + 8 * U * np.abs(predicted))

    def replay(
        self, predict: OnBlock, *, gain: float = 1.0, stretch: float = 1.0, may_abstain: bool = False
    ) -> OnBlock:
        """The misfit of a prediction. The cause magnifies the float limit by `gain`, and a rounding by `stretch`."""

        def compare(actual: Array, predicted: Array, expected: Array, slack: Array) -> Array:
            dtype = self.comparison.dtype
            distance = np.abs(actual - predicted)
            if dtype.is_float:
                distance = float_distance(actual, predicted, dtype, self.comparison.overflow).whole
            tolerance = self.tolerance(predicted, expected, slack * gain, stretch)
            if gain > 1:
                # A replay that changes nothing must not fit merely by being given more room.
                is_idle = np.abs(predicted - expected) < distance / 4
                tolerance = np.where(is_idle, self.tolerance(predicted, expected, slack), tolerance)
            if not np.isfinite(tolerance).all():
                tolerance = np.where(np.isfinite(tolerance), tolerance, dtype.tiny)
            misfit = np.minimum(distance / tolerance, 1e30).astype(np.float32)
            return np.where(np.isnan(predicted), np.nan, misfit) if may_abstain else misfit

        def misfit(rows: Array, columns: Array) -> Array:
            actual = take(self.actual, rows, columns)
            expected = take(self.expected, rows, columns)
            return in_chunks(compare, actual, predict(rows, columns), expected, self.slack(rows, columns))

        return misfit


@dataclass(frozen=True, eq=False)
class Patch:
    """A few rows and columns of a wrong region, small enough to fit every explanation to."""

    evidence: Evidence
    rows: Array
    columns: Array
    is_spread: bool = False
    """It samples a whole box, and not one corner."""

    def of(self, matrix: Array) -> Array:
        return take(matrix, self.rows, self.columns)

    @cached_property
    def actual(self) -> Array:
        return self.of(self.evidence.actual)

    @cached_property
    def expected(self) -> Array:
        return self.of(self.evidence.expected)

    @cached_property
    def wrong(self) -> Array:
        return self.of(self.evidence.wrong)

    @cached_property
    def finite(self) -> Array:
        finite: Array = np.isfinite(self.actual) & np.isfinite(self.expected)
        return finite

    @cached_property
    def tolerance(self) -> Array:
        return self.evidence.tolerance(self.actual, self.expected, self.evidence.slack(self.rows, self.columns))


def fit_ratio(values: Array, basis: Array, weights: Array) -> float:
    """The r for which `r * basis` is nearest to `values`, or NaN if nothing decides it."""
    weighted = basis * weights
    size = np.abs(weighted).max(initial=0)
    return float(np.sum(values * weights / size * weighted / size) / np.sum(np.square(weighted / size)))
