"""Judges a `BatchSum`: each element against its worst-case bound, and all of them against honest replays."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..tensors.arrays import Deferred, rms, spread
from ..tensors.dtypes import Array
from ..tensors.rounding import round_to, ulp, widen
from .band import Band
from .batch_sum import Batches
from .comparison import Comparison
from .ruling import Ruling, every_element

_SAMPLE = 16384
_SAMPLE_ROWS = 128
_DISTINCT_FOR_STATISTICS = 256
_REPLAY_MARGIN = 1.5
_STANDARD_ERRORS = 6


def truncation_loss(batches: Batches, terms: Array) -> Array:
    """What rounding each term toward zero would do to the sum."""
    return np.asarray((round_to(terms, batches.accumulator, "TRUNC") - terms).sum(axis=0))


def follows(errors: Array, loss: Array) -> tuple[float, float]:
    """How much of `loss` the errors hold, with the standard error of that. Rounding to nearest gives about 0."""
    energy = float(np.square(loss).sum())
    if not energy:
        return 0.0, np.inf
    slope = float((errors * loss).sum()) / energy
    return slope, float(np.sqrt(np.square((errors - slope * loss) * loss).sum())) / energy


def _statistical_complaint(found: Array, replays: list[Array], loss: Array) -> str | None:
    """All are errors as shares of their bounds."""
    honest = max(map(rms, replays))
    # The second term is for data so nearly exact that a handful of roundings would decide the ratio.
    if rms(found) > np.hypot(_REPLAY_MARGIN * honest, 1 / np.sqrt(found.size)):
        return f"are {rms(found) / max(honest, 1e-30):.3g} times those of honest orders (at most {_REPLAY_MARGIN})"
    # Truncated terms add too little error to show in its size. A sum that stalls leans their way too.
    slope, doubt = follows(found, loss)
    if all(abs(follows(replay, loss)[0]) < 0.3 for replay in replays) and slope > max(0.65, _STANDARD_ERRORS * doubt):
        return "lean the way that rounding each batch toward zero gives"
    return None


def unordered_sum(comparison: Comparison, batches: Batches) -> Ruling:
    exact, bound, overflows = batches.sums
    error = comparison.errors
    skipped = 0
    if overflows.any():
        excused = overflows & comparison.may_show_overflow & (comparison.error > 0)
        error = Deferred.of(np.where(excused, 0, comparison.error))
        skipped = int(np.count_nonzero(excused))
    output = comparison.dtype
    accumulator = batches.accumulator
    if output.mantissa < accumulator.mantissa or output.min_exponent > accumulator.min_exponent:
        bound = bound + ulp(comparison.finite_expected, output) / 2
    ruling = replace(every_element(error, bound), band=Band(bound), limit_factor=1, skipped=skipped)

    rows = spread(exact.shape[0], max(_SAMPLE_ROWS, _SAMPLE // max(exact.shape[1], 1)))
    columns = spread(exact.shape[1], _SAMPLE // max(rows.size, 1))
    block = np.ix_(rows, columns)
    values = widen(comparison.actual[block])
    usable = np.isfinite(exact[block]) & np.isfinite(values) & ~overflows[block]
    usable &= np.abs(exact[block]) < output.max
    sample = exact[block][usable]
    limit = bound[block][usable]
    if np.unique(sample).size < _DISTINCT_FOR_STATISTICS:
        return replace(ruling, rmse_floor=rms(limit) / 2)
    terms = batches.terms(rows, columns)[:, usable]
    replays = [widen(comparison.rounded(replay)) - sample for replay in batches.replays(terms)]
    ruling = replace(ruling, rmse_floor=max(map(rms, replays)))
    found = (values[usable] - sample) / limit
    honest = [replay / limit for replay in replays]
    complaint = _statistical_complaint(found, honest, truncation_loss(batches, terms) / limit)
    if not ruling.passed or complaint is None:
        return ruling
    typical = bound * min(_REPLAY_MARGIN * max(map(rms, honest)), rms(found))
    reason = f"the errors are within their bounds, but {complaint}"
    return replace(every_element(error, typical), reason=reason, band=ruling.band, limit_factor=1, skipped=skipped)
