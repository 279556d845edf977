"""How well predicted values reproduce a failing output, and where."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..model import Overflow
from ..tensors.arrays import in_chunks, spread
from ..tensors.dtypes import Array, DType, U
from ..tensors.rounding import ulp, widen
from ..verdict.comparison import float_distance

_SAMPLE = 2048
_SLACK_GAIN = 2
_BLATANT_SHARE = 0.02
_BLATANT_GAIN = 8
"""A mistake that changes the values much changes their honest errors too: by up to this, at `_BLATANT_SHARE` of it."""
_LEAST_SHARE = 0.15
_HONEST_RESIDUAL = 0.4
"""The RMS of the errors as shares of the tolerance. Rounding to nearest gives 0.29."""
_LEAST_RESIDUAL = 0.05
_LEAST_IMPROVEMENT = 4
_LEAST_DRIFT_IMPROVEMENT = 1.25
_LEAST_EVIDENCE = 12
"""In nats. One in e¹² of wrong edits would fit as well by chance, and some hundreds are tried."""
_STRAY_SHARE = 0.01
_CLIPPED = 3


@dataclass(frozen=True)
class Fit:
    share: float
    """Of the wrong elements, those that are reproduced."""
    squares: float
    """What is left of the errors, on one scale for every prediction."""
    count: int


@dataclass(frozen=True, eq=False)
class Failure:
    """A failing output, or a slice of one. All of the arrays have its shape."""

    actual: Array
    expected: Array
    wrong: Array
    slack: Array
    """What the rule allows besides the output's own rounding."""
    dtype: DType
    overflow: Overflow
    is_drift: bool

    def part(self, index: Any) -> Failure:
        arrays = {
            name: np.ascontiguousarray(getattr(self, name)[index]) for name in ("actual", "expected", "wrong", "slack")
        }
        return replace(self, **arrays)  # type: ignore[arg-type]

    @cached_property
    def places(self) -> Array:
        wrong = np.flatnonzero(self.wrong & np.isfinite(self.actual))
        return np.asarray(wrong[spread(wrong.size, _SAMPLE)])

    def sample(self, values: Array) -> Array:
        return widen(values.reshape(-1)[self.places])

    @cached_property
    def _relative_slack(self) -> float:
        places = spread(self.actual.size, _SAMPLE)
        sizes = np.nan_to_num(np.abs(self.expected.reshape(-1)[places]), posinf=0)
        if not self.dtype.is_float or not sizes.any():
            return 0.0
        return max(8 * U, float(np.median(self.slack.reshape(-1)[places][sizes > 0]) / np.median(sizes[sizes > 0])))

    def _tolerance(self, predicted: Array, expected: Array, slack: Array) -> Array:
        if not self.dtype.is_float:
            return np.asarray(slack + 0.5)
        size = np.nan_to_num(np.abs(predicted), posinf=0)
        change = np.nan_to_num(np.abs(predicted - expected), posinf=0)
        noise = np.maximum(slack, self._relative_slack * np.minimum(size, 2 * change))
        blatant = np.minimum(_BLATANT_SHARE * change, _BLATANT_GAIN * noise)
        return np.asarray(ulp(size, self.dtype) + _SLACK_GAIN * noise + blatant)

    def _misfit(self, actual: Array, predicted: Array, expected: Array, slack: Array) -> Array:
        predicted = widen(predicted)
        if self.dtype.is_float:
            distance = float_distance(actual, predicted, self.dtype, self.overflow).whole
        else:
            distance = np.abs(actual - predicted.clip(self.dtype.min, self.dtype.max))
        return np.nan_to_num(distance / self._tolerance(predicted, expected, slack), nan=np.inf, posinf=np.inf)

    @cached_property
    def sampled(self) -> tuple[Array, Array, Array]:
        return self.sample(self.actual), self.sample(self.expected), self.sample(self.slack)

    @cached_property
    def scale(self) -> Array:
        """The tolerance that a true prediction has."""
        return self._tolerance(*self.sampled)

    def fit(self, predicted: Array, *, free_numbers: int = 0) -> Fit | None:
        """From the sampled prediction. None unless it reproduces enough of the wrong values to rule out chance."""
        actual, expected, slack = self.sampled
        misfit = self._misfit(actual, predicted, expected, slack)
        before = np.nan_to_num(np.abs(actual - expected) / self.scale, nan=1e9, posinf=1e9)
        fits = misfit <= 1
        if np.mean(fits) < _LEAST_SHARE:
            return None
        # Where it fails a few, they count against it. Where it fails many, they may have another cause.
        judged = fits if np.mean(fits) < 0.9 else np.ones_like(fits)
        left = float(np.mean(np.square(np.minimum(misfit[judged], _CLIPPED))))
        improvement = float(np.mean(np.square(before[judged]))) / max(left, _LEAST_RESIDUAL**2)
        least = _LEAST_DRIFT_IMPROVEMENT if self.is_drift else _LEAST_IMPROVEMENT
        distinct = np.unique(actual[fits] + 1j * np.nan_to_num(expected[fits])).size - 2 * free_numbers
        if left > _HONEST_RESIDUAL**2 or improvement < least or distinct * math.log(improvement) / 2 < _LEAST_EVIDENCE:
            return None
        errors = np.nan_to_num(np.abs(actual - predicted) / self.scale, nan=_CLIPPED)
        return Fit(float(np.mean(fits)), float(np.square(np.minimum(errors, _CLIPPED)).sum()), len(errors))

    def reproduced(self, predicted: Array) -> Array | None:
        """The wrong elements that a prediction explains: in a solid region, where it gives the right ones too."""
        fits = in_chunks(lambda *pieces: self._misfit(*pieces) <= 1, self.actual, predicted, self.expected, self.slack)
        explained = fits & self.wrong
        count = int(np.count_nonzero(explained))
        strays = _STRAY_SHARE * count
        is_informative = np.unique(self.actual[explained][:_SAMPLE]).size > 1 or self.actual[explained].any()
        region = spanned(explained)
        if np.count_nonzero(~fits) <= strays:
            # Zeros in a solid block are what a kernel leaves when it writes nothing.
            return self.wrong if is_informative or count < 0.9 * np.count_nonzero(region) else None
        if not is_informative:
            return None
        if np.count_nonzero(region & ~fits) <= strays:
            return np.asarray(self.wrong & region)
        if fits.shape[-1] < _LEAST_EVIDENCE:
            return None
        rows = explained & fits.all(axis=-1, keepdims=True) & (explained.mean(axis=-1, keepdims=True) > _LEAST_SHARE)
        return rows if np.count_nonzero(rows) > count / 2 else None


def spanned(mask: Array) -> Array:
    """Every element whose index, on each axis, is that of some marked element."""
    region = np.ones([1] * mask.ndim, bool)
    for axis in range(mask.ndim):
        region = region & mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis), keepdims=True)
    return region


def are_tied(one: Fit, best: Fit) -> bool:
    """Whether the errors that they leave differ by no more than chance."""
    return one.squares <= best.squares * (1.15 + 16 / best.count) + 1e-3 * best.count * _LEAST_RESIDUAL**2
