"""The default rule: |actual - ref64| <= ulp + factor × float limit, element by element."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..model import AscendError
from ..tensors.arrays import Deferred, as_array, spread
from ..tensors.dtypes import FLOAT32, Array
from ..tensors.rounding import ulp, widen
from ..text.wording import counted, shape_text
from .band import Band, Precision
from .batch_limit import unordered_sum
from .comparison import Comparison
from .matmul_limit import matmul_band
from .matmul_noise import SAMPLE
from .measured_limit import honest_integers, measured_band
from .outcome import Outcome, every_element, share

_REMEASUREMENTS = 3
_HALF_ULP_SHARE, _HALF_ULP_COUNT = 0.05, 20


def _declared_band(comparison: Comparison) -> Band:
    oracle = comparison.oracle
    returned = oracle.run(oracle.widened(np.float64), oracle.declaration.bound)[comparison.name]
    bound = np.abs(widen(as_array(returned, "the declared bound", "reference")))
    try:
        limit = np.broadcast_to(np.where(np.isfinite(bound), bound, 0), comparison.actual.shape)
    except ValueError:
        found, wanted = shape_text(bound.shape), shape_text(comparison.actual.shape)
        raise AscendError(f"the declared bound has shape {found}; the output's is {wanted}", "reference") from None
    return Band(np.ascontiguousarray(limit))


def band_of(comparison: Comparison, precision: Precision) -> Band:
    oracle = comparison.oracle
    if oracle.declaration.bound is not None:
        return _declared_band(comparison)
    if oracle.product is None or oracle.product.scale.shape != comparison.actual.shape:
        return measured_band(oracle, comparison.name, precision)
    if oracle.uses_hf32 and precision.accumulator is None:
        precision = replace(precision, accumulator="hf32")
    return matmul_band(oracle.product, oracle.slope, comparison.expected, precision)


def most_flushed(comparison: Comparison) -> float:
    """What a kernel that flushes subnormals can lose: the result, and each product and partial sum of a matmul."""
    product = comparison.oracle.product
    return comparison.dtype.tiny + (2 * product.a.shape[-1] * FLOAT32.tiny if product else 0)


def _check(comparison: Comparison, band: Band, precision: Precision) -> Outcome:
    dtype, extra = comparison.dtype, precision.roundings - 1
    errors, skipped = comparison.excusing(band.overflows)
    intermediate = comparison.target if band.intermediate is None else band.intermediate

    flushed = most_flushed(comparison) if precision.subnormals else 0.0

    def tolerance(ulps: float, target: Array, limit: Array, intermediate: Array) -> Array:
        step = ulp(target, dtype)
        if extra:
            step += extra * np.maximum(step, 2 * dtype.unit * np.abs(intermediate))
        return ulps * step + precision.factor * widen(limit) + flushed

    scales = (comparison.target, band.limit, intermediate)
    outcome = every_element(errors, Deferred(partial(tolerance, 1), *scales))
    too_many = max(_HALF_ULP_COUNT - 1, _HALF_ULP_SHARE * (outcome.wrong.size - skipped))
    if outcome.passed and outcome.past_half > too_many:
        halves = Deferred(partial(tolerance, 0.5), *scales)
        biased = every_element(errors, halves, "are past half an ulp, as rounding to nearest never is")
        outcome = biased if np.count_nonzero(biased.wrong) > too_many else outcome
    return replace(outcome, band=band, slack=precision.factor, skipped=skipped)


def _suspects(comparison: Comparison, outcome: Outcome, band: Band) -> Array:
    """The worst elements, which decide the verdict, and the nearest misses, which blur a fault's outline."""
    wrong = np.flatnonzero(outcome.wrong)
    wrong = wrong[spread(wrong.size, 1 << 20)]
    rounding = ulp(comparison.target.reshape(-1)[wrong], comparison.dtype) / 2
    excess = (outcome.error.reshape(-1)[wrong] - rounding) / band.limit.reshape(-1)[wrong]
    if wrong.size <= 2 * SAMPLE:
        return wrong[np.argsort(-excess)]
    order = np.argpartition(excess, (SAMPLE, wrong.size - SAMPLE))
    return wrong[np.concatenate([order[-SAMPLE:], order[:SAMPLE]])]  # type: ignore[no-any-return]


def _floats(comparison: Comparison, precision: Precision) -> Outcome:
    band = band_of(comparison, precision)
    outcome = _check(comparison, band, precision)
    for _ in range(_REMEASUREMENTS):
        if outcome.passed or band.refine is None:
            break
        wider = band.refine(_suspects(comparison, outcome, band))
        if wider is None:
            break
        band, outcome = wider, _check(comparison, wider, precision)
    return replace(outcome, notes=tuple(filter(None, (band.note, None if outcome.passed else band.hint))))


def _integers(comparison: Comparison) -> Outcome:
    error, oracle, notes = comparison.error, comparison.oracle, tuple[str, ...]()
    if error.any() and oracle.has_floats:
        actual = comparison.actual.reshape(oracle.expected[comparison.name].shape)
        excused = honest_integers(oracle, comparison.name, actual).reshape(error.shape) & (error > 0)
        error = np.where(excused, 0, error)
        if count := int(np.count_nonzero(excused)):
            what = f"{share(count, error.size)} of {comparison.name} differ from the reference"
            notes = (f"{what}, but lie on a rounding step or a tie; the rule exact would refuse them",)
    return replace(every_element(error, np.zeros(error.shape), "differ"), notes=notes)


def float_limit(
    comparison: Comparison,
    factor: float = 10.0,
    roundings: int = 1,
    accumulator: str | None = None,
    subnormals: str | None = None,
) -> Outcome:
    if comparison.oracle.function is None:
        raise AscendError(
            "float_limit measures its limit from a reference function, and there is only a golden file; "
            "name a reference, or another rule such as mixed_tolerance",
            "verdict",
        )
    if not comparison.dtype.is_float:
        return _integers(comparison)
    if comparison.oracle.batches is not None:
        outcome = unordered_sum(comparison, comparison.oracle.batches)
    else:
        outcome = _floats(comparison, Precision(factor, roundings, accumulator, subnormals))
    if outcome.skipped:
        note = f"{counted(outcome.skipped, 'element')} of {comparison.name} not judged: a partial sum may overflow"
        return replace(outcome, notes=(*outcome.notes, note))
    return outcome
