"""Explanations that need only the output and its expected value."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..tensors.arrays import PREFILL_BYTE, bits_of
from ..tensors.dtypes import Array
from ..tensors.rounding import round_to
from .evidence import Evidence, Hypothesis, Patch, fit_ratio
from .fitting import spanned
from .terms import take

_LEAST_DISTINCT = 4
_LEAST_ZEROS = 8
_DISTINCT_SAMPLE = 1024


def _holds(truth: Array) -> Array:
    return np.where(truth, np.float32(0), np.float32(np.inf))


def _filled_with(evidence: Evidence, value: float, message: str, needs: int) -> Hypothesis:
    return Hypothesis("unwritten", message, lambda r, c: _holds(take(evidence.actual, r, c) == value), needs)


def blanks(evidence: Evidence) -> list[Hypothesis]:
    """The two things that an untouched buffer usually holds."""
    stored = bits_of(evidence.matrix(evidence.comparison.actual))
    prefill = int.from_bytes(bytes([PREFILL_BYTE]) * stored.itemsize, "little")
    # Off a matmul, a few zeros are more likely a mask's or a comparison's.
    least_zeros = min(_LEAST_ZEROS, stored.shape[1]) if evidence.has_edits else 1
    message = "still the prefill of 0xFF bytes, so never written"
    return [
        _filled_with(evidence, 0, "all zero, as if never written", least_zeros),
        Hypothesis("unwritten", message, lambda r, c: _holds(take(stored, r, c) == prefill), 1),
    ]


def unchanged(evidence: Evidence) -> Iterator[tuple[str, Array]]:
    """Whole rows, or whole columns, of wrong values that are still those of an input."""
    comparison = evidence.comparison
    wrong = evidence.ruling.wrong
    for name, given in comparison.oracle.inputs.items():
        if given.shape != wrong.shape or given.dtype != comparison.actual.dtype:
            continue
        is_same = bits_of(np.ascontiguousarray(given)) == bits_of(comparison.actual)
        if not (is_same & wrong).any():
            continue
        columns = evidence.matrix(is_same).all(axis=0)
        elements = wrong if is_same[wrong].all() else wrong & (is_same.all(axis=-1, keepdims=True) | columns)
        # Where the whole output is an input, a step that was skipped says more.
        is_skip = name != comparison.name and not _is_solid_part(is_same, elements)
        if np.unique(comparison.wide_actual[elements][:_DISTINCT_SAMPLE]).size >= _LEAST_DISTINCT and not is_skip:
            yield f"still the values of the input {name}", elements


def _is_solid_part(is_same: Array, elements: Array) -> bool:
    return bool(not is_same.all() and is_same[spanned(elements)].all())


def non_finite(evidence: Evidence) -> Hypothesis:
    def misfit(rows: Array, columns: Array) -> Array:
        return _holds(~np.isfinite(take(evidence.actual, rows, columns)))

    return Hypothesis("non_finite", "NaN or infinite, unlike the reference", misfit, 1)


def unwritten(patch: Patch) -> Iterator[Hypothesis]:
    yield from blanks(patch.evidence)
    value = float(patch.actual.flat[0])
    is_ordinary = 0 < abs(value) < patch.evidence.comparison.dtype.max
    if is_ordinary and (patch.actual == value).all() and np.unique(patch.expected).size >= 8:
        yield _filled_with(patch.evidence, value, f"all {value:.6g}, like a prefill that was never overwritten", 8)


def truncated(patch: Patch) -> Iterator[Hypothesis]:
    evidence = patch.evidence
    dtype = patch.evidence.comparison.dtype

    def misfit(rows: Array, columns: Array) -> Array:
        actual = take(evidence.actual, rows, columns)
        expected = take(evidence.expected, rows, columns)
        slack = evidence.slack(rows, columns)
        low, high = (round_to(expected + side * slack, dtype, "TRUNC") for side in (-1, 1))
        return _holds(
            (low <= actual) & (actual <= high) | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        )

    if dtype.is_float and evidence.ruling.band is not None and not evidence.is_batch_sum:
        yield Hypothesis("truncated", f"rounded toward zero to {dtype.name}, and not to nearest", misfit, 6)


def activation(patch: Patch) -> Iterator[Hypothesis]:
    evidence = patch.evidence
    terms = patch.evidence.terms
    linear = evidence.expected if terms is None else terms.linear
    before = patch.of(linear)
    negative = patch.finite & (before < 0)
    if evidence.is_batch_sum or not negative.any() or (patch.wrong & (before > 0)).any():
        return
    slope = fit_ratio(patch.actual[negative], before[negative], 1 / patch.tolerance[negative])
    declared = None if terms is None else terms.slope
    # With no activation to blame and no right positive value to contrast, this is just a scaling.
    if not np.isfinite(slope) or (declared is None and not (before > 0).any()):
        return

    def predict(rows: Array, columns: Array) -> Array:
        values = take(linear, rows, columns)
        return np.where(values < 0, values * slope, values)

    if declared is None:
        message = f"negative values are {slope + 0:.4g} times the reference, as a LeakyRelu of that slope gives"
    elif abs(slope - 1) < 0.005:
        message = f"the activation was not applied: negatives have slope 1, not {declared:g}"
    else:
        times = f" ({slope / declared:.3g} times too large)" if declared and slope > declared else ""
        message = f"negatives have slope {slope + 0:.3g}, not {declared:g}{times}"
    stretch = max(1, abs(slope / (declared or 1)))
    yield Hypothesis("activation", message, evidence.replay(predict, gain=max(1, abs(slope)), stretch=stretch), 3)


def scaled(patch: Patch) -> Iterator[Hypothesis]:
    evidence = patch.evidence
    usable = patch.finite
    # Any fault in a norm scales each row, or each column. That is its symptom, and no cause.
    if evidence.has_edits and not patch.is_spread:
        return
    if np.unique(patch.expected[usable & patch.wrong]).size < 3:
        return
    # Errors of a few tolerances and one sign, as a slightly wrong formula gives, fit some ratio or other.
    if np.median((np.abs(patch.actual - patch.expected) / patch.tolerance)[usable]) < 2.5:
        return
    ratio = fit_ratio(patch.actual[usable], patch.expected[usable], 1 / patch.tolerance[usable])
    if np.isfinite(ratio) and patch.actual[usable].any():
        times = max(1, abs(ratio))
        misfit = evidence.replay(lambda r, c: take(evidence.expected, r, c) * ratio, gain=times, stretch=times)
        digits = int(np.clip(3 - np.log10(abs(ratio - 1) + 1e-9), 4, 9))
        yield Hypothesis("scaled", f"{ratio:.{digits}g} times the reference", misfit)
