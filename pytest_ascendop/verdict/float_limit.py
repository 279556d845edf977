"""The default rule: |actual - ref64| <= ulp + factor × float limit, element by element."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..model import AscendError
from ..tensors.arrays import as_array, in_chunks, spread
from ..tensors.dtypes import Array
from ..tensors.rounding import ulp, widen
from ..text.wording import counted, shape_text
from .band import Band, Precision
from .batch_sum import Batches
from .comparison import Comparison, Outcome, every_element, share
from .matmul_limit import matmul_band
from .matmul_noise import SAMPLE
from .measured_limit import honest_integers, measured_band

_REMEASUREMENTS = 3
_HALF_ULP_SHARE, _HALF_ULP_COUNT = 0.05, 20
_DISTINCT_FOR_STATISTICS = 256
_REPLAY_MARGIN = 1.5


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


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


def _excusing_overflow(comparison: Comparison, overflows: Array | None) -> tuple[Array, int]:
    """Where a partial sum may overflow, a kernel is either right or shows that it did."""
    if overflows is None or not overflows.any():
        return comparison.error, 0
    shows_it = ~np.isfinite(comparison.values) | (comparison.overflow != "ieee")
    if comparison.oracle.slope == 0:
        shows_it |= comparison.values == 0
    excused = overflows & shows_it & (comparison.error > 0)
    return np.where(excused, 0, comparison.error), int(np.count_nonzero(excused))


def _check(comparison: Comparison, band: Band, precision: Precision) -> Outcome:
    dtype, extra = comparison.dtype, precision.roundings - 1
    error, skipped = _excusing_overflow(comparison, band.overflows)
    intermediate = comparison.target if band.intermediate is None else band.intermediate

    def allowed(ulps: float) -> Array:
        def tolerance(target: Array, limit: Array, intermediate: Array) -> Array:
            step = ulp(target, dtype)
            if extra:
                step += extra * np.maximum(step, 2 * dtype.unit * np.abs(intermediate))
            return ulps * step + precision.factor * limit

        return in_chunks(tolerance, comparison.target, band.limit, intermediate)

    outcome = every_element(error, allowed(1))
    if outcome.passed and error.size >= _HALF_ULP_COUNT:
        biased = every_element(error, allowed(0.5), "are past half an ulp, as rounding to nearest never is")
        count = np.count_nonzero(biased.wrong)
        if count >= _HALF_ULP_COUNT and count > _HALF_ULP_SHARE * (error.size - skipped):
            outcome = biased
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
    return replace(outcome, notes=(band.note,) if band.note else ())


def _integers(comparison: Comparison) -> Outcome:
    error, oracle = comparison.error, comparison.oracle
    if error.any() and oracle.has_floats:
        actual = comparison.actual.reshape(oracle.expected[comparison.name].shape)
        error = np.where(honest_integers(oracle, comparison.name, actual).reshape(error.shape), 0, error)
    return every_element(error, np.zeros(error.shape), "differ")


def _unordered_sum(comparison: Comparison, batches: Batches) -> Outcome:
    exact, bound, overflows = batches.sums
    error, skipped = _excusing_overflow(comparison, overflows)
    is_coarser = comparison.dtype.mantissa < batches.accumulator.mantissa
    if is_coarser or comparison.dtype.min_exponent > batches.accumulator.min_exponent:
        bound = bound + ulp(comparison.target, comparison.dtype) / 2
    outcome = replace(every_element(error, bound), band=Band(bound), slack=1, skipped=skipped)

    rows = spread(exact.shape[0], max(128, 16384 // max(exact.shape[1], 1)))
    columns = spread(exact.shape[1], 16384 // max(rows.size, 1))
    block = np.ix_(rows, columns)
    usable = np.isfinite(exact[block]) & ~overflows[block]
    sample, limit = exact[block][usable], bound[block][usable]
    if np.unique(sample).size < _DISTINCT_FOR_STATISTICS:
        return replace(outcome, rmse_floor=rms(limit) / 2)
    replays = [
        widen(comparison.rounded(replay[usable])) - sample for replay in batches.replays(batches.terms(rows, columns))
    ]
    outcome = replace(outcome, rmse_floor=max(map(rms, replays)))
    if not outcome.passed:
        return outcome
    # The second term is for data so nearly exact that a handful of roundings would decide the ratio.
    honest = max(rms(replay / limit) for replay in replays)
    allowed = float(np.hypot(_REPLAY_MARGIN * honest, 1 / np.sqrt(sample.size)))
    found = rms(error[block][usable] / limit)
    if not found > allowed:
        return outcome
    wrong = error > allowed * bound
    reason = (
        f"errors are within their bounds but {found / max(honest, 1e-30):.3g} times as large as honest orders "
        f"give (at most {_REPLAY_MARGIN}); {share(int(np.count_nonzero(wrong)), wrong.size)} stand out"
    )
    return replace(outcome, reason=reason, wrong=wrong, tolerance=allowed * bound)


def float_limit(
    comparison: Comparison, factor: float = 10.0, roundings: int = 1, accumulator: str | None = None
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
        outcome = _unordered_sum(comparison, comparison.oracle.batches)
    else:
        outcome = _floats(comparison, Precision(factor, roundings, accumulator))
    if outcome.skipped:
        note = f"{counted(outcome.skipped, 'element')} of {comparison.name} not judged: a partial sum may overflow"
        return replace(outcome, notes=(*outcome.notes, note))
    return outcome
