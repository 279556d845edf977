"""Lost precision. No replay gives another kernel's roundings, so these causes are judged by their size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..model import AscendError
from ..tensors.arrays import rms, spread
from ..tensors.dtypes import BFLOAT16, FLOAT16, HF32, TF32, Array, DType, dtype_of
from ..tensors.rounding import round_to, ulp, widen
from ..trace.editing import work_of
from ..trace.edits import proposed
from ..trace.edits_of_terms import by_size_alone
from ..trace.matmul_noise import grouped, narrow_sum
from ..trace.steps import Place
from ..verdict.batch_limit import follows, truncation_loss
from .boxes import Box, lines
from .evidence import Evidence, Patch
from .of_edits import LEAST_BUDGET, editor_of
from .terms import Terms

_MAX_PRODUCTS = 1 << 22
_MOST_NOISE = 0.1
_MOST_DRIFT = 0.7
_NARROW = (FLOAT16, BFLOAT16)
_ACCUMULATOR_STEPS = (1, 16, 64, 256, 1024, 4096)
_SIZE_MARGIN = 2.5
_PEAK_MARGIN = 6.0


@dataclass(frozen=True)
class _Loss:
    cause: str
    values: Array
    grid: DType | None = None
    """The type whose values a result made this way would have."""
    reach: float = 1.0
    """How many times larger than these values' errors the real ones may be."""
    place: Place | None = None
    is_only_place: bool = False
    """A size cannot tell two steps apart."""


@dataclass(frozen=True)
class Sized:
    kind: str
    message: str
    place: Place | None = None


def _sample(evidence: Evidence, box: Box) -> Patch:
    """Rows and columns from all over the box, and from its wrong elements, which may be few."""
    terms = evidence.terms
    side = 24 if terms is None else int(np.clip((_MAX_PRODUCTS / terms.depth / len(terms.a)) ** 0.5 / 2, 3, 24))
    wrong_rows, _ = lines(evidence.wrong, box)
    wrong_rows = wrong_rows[spread(wrong_rows.size, side)]
    rows = np.union1d(wrong_rows, box.top + spread(box.bottom - box.top, side))
    across = side * max(1, 2 * side // rows.size)
    wrong_columns = box.left + np.flatnonzero(evidence.wrong[wrong_rows, box.left : box.right].any(axis=0))
    columns = np.union1d(
        wrong_columns[spread(wrong_columns.size, across)], box.left + spread(box.right - box.left, across)
    )
    return Patch(evidence, rows, columns)


def _matmul_losses(patch: Patch, terms: Terms) -> Iterator[_Loss]:
    rows = patch.rows
    columns = patch.columns
    bias = np.broadcast_to(terms.bias_at(rows, columns), patch.actual.shape)
    left = widen(terms.left(rows))
    right = widen(terms.right(columns))
    for dtype in (*_NARROW, HF32, TF32):
        product = terms.multiply(round_to(left, dtype), round_to(right, dtype), rows, columns).sum(axis=0)
        yield _Loss(f"inputs rounded to {dtype.name}", terms.activate(product + bias))
    products = terms.products(rows, columns).reshape(terms.depth, -1).T
    for dtype in _NARROW:
        product = round_to(patch.of(terms.linear) - bias, dtype)
        yield _Loss(f"a {dtype.name} intermediate", terms.activate(product + bias), dtype, reach=2)
        yield _Loss(f"a {dtype.name} intermediate", terms.activate(round_to(product + bias, dtype)), dtype, reach=2)
        for width in (width for width in _ACCUMULATOR_STEPS if width < terms.depth):
            total = narrow_sum(bias.flatten(), grouped(products, width), dtype).reshape(bias.shape)
            yield _Loss(f"a {dtype.name} accumulator", terms.activate(total), dtype)


def _losses_in_steps(patch: Patch) -> Iterator[_Loss]:
    """One sum in a narrow type, or one approximate reciprocal."""
    comparison = patch.evidence.comparison
    editor = editor_of(comparison.oracle, comparison.name)
    edits = list(proposed(editor, by_size_alone))
    if len(edits) * work_of(editor.trace.steps) > LEAST_BUDGET:
        return
    is_alone = len({edit.place and edit.place.line for edit in edits}) == 1
    for edit in edits:
        if outputs := editor.outputs(edit):
            values = patch.of(patch.evidence.matrix(widen(outputs[comparison.name])))
            yield _Loss(edit.message, values, place=edit.place, is_only_place=is_alone)


def _is_like_noise(patch: Patch, usable: Array) -> bool:
    """Rounding errors are small beside the values, and do not scale them all one way."""
    error = (patch.actual - patch.expected)[usable]
    expected = patch.expected[usable]
    along = abs(float(error @ expected)) / max(float(np.linalg.norm(error) * np.linalg.norm(expected)), 1e-300)
    return rms(error) < _MOST_NOISE * rms(expected) and along < _MOST_DRIFT


def _generic_losses(patch: Patch) -> Iterator[_Loss]:
    comparison = patch.evidence.comparison
    oracle = patch.evidence.comparison.oracle
    if oracle.function is not None:
        yield from _losses_in_steps(patch)
    for dtype in _NARROW:
        yield _Loss(f"a {dtype.name} intermediate", round_to(patch.expected, dtype), reach=2)
        twice = round_to(patch.expected * np.sqrt(2), dtype) / np.sqrt(2)
        yield _Loss(f"a {dtype.name} intermediate", twice, reach=2)
        if comparison.dtype.mantissa > dtype.mantissa and _is_on_grid(patch.actual, dtype):
            yield _Loss(f"a {dtype.name} accumulator", round_to(patch.expected, dtype), reach=64)
        floats = {name: x for name, x in oracle.inputs.items() if dtype_of(x).mantissa > dtype.mantissa}
        if floats and oracle.function is not None:
            narrowed = {name: round_to(widen(x), dtype) for name, x in floats.items()}
            try:
                result = oracle.evaluate(narrowed)[comparison.name]
            except AscendError:
                continue
            if result.size == comparison.actual.size:
                yield _Loss(f"inputs rounded to {dtype.name}", patch.of(patch.evidence.matrix(widen(result))))


def _is_on_grid(values: Array, dtype: DType) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and np.mean(round_to(finite, dtype) == finite) > 0.9)


def _has_structure(patch: Patch, error: Array) -> bool:
    """Rounding errors are noise. Junk terms have low rank, and a wrong formula is smooth in the value."""
    if patch.evidence.terms is not None:
        if min(error.shape) < 12:
            return False
        energy = np.square(np.linalg.svd(error / (np.abs(error).max() or 1), compute_uv=False))
        # A same-sign sum that stalls errs alike everywhere, so the first component does not count.
        return bool(energy[len(energy) * 2 // 3 :].sum() < 0.002 * energy[1:].sum())
    ordered = np.sign(error[patch.wrong][np.argsort(patch.expected[patch.wrong])])
    return ordered.size >= 32 and float(np.mean(ordered[1:] * ordered[:-1])) > 0.7


def _has_few_bits(patch: Patch, terms: Terms, dtype: DType) -> bool:
    """Whether the result, with or without its bias, is made of `dtype`'s values. A sum of a few has some more bits."""
    found, shrinkage = terms.deactivate(patch.actual)
    plain = (shrinkage == 1) & patch.finite
    spare = 3 if patch.evidence.comparison.dtype.mantissa > dtype.mantissa + 8 else 0
    grid = replace(dtype, mantissa=dtype.mantissa + spare)
    step = ulp(found, patch.evidence.comparison.dtype)
    candidates = ((found, 0), (found - terms.bias_at(patch.rows, patch.columns), step / 2))
    shares = (np.mean((np.abs(round_to(x, grid) - x) <= room)[plain]) for x, room in candidates)
    return not plain.any() or bool(max(shares) > (0.5 if spare else 0.9))


def _truncated_terms(patch: Patch, terms: Terms) -> bool:
    """Whether a batch sum's errors follow those that truncating each term would make."""
    assert terms.batches is not None
    batches = terms.batches
    limit = patch.evidence.slack(patch.rows, patch.columns)
    error = ((patch.actual - patch.expected) / limit)[patch.finite]
    # The patch is a sample, and would miss a few gross errors that have a cause of their own.
    if (patch.evidence.comparison.error > 4 * batches.sums[1]).any():
        return False
    slope, doubt = follows(
        error, (truncation_loss(batches, batches.terms(patch.rows, patch.columns)) / limit)[patch.finite]
    )
    return max(0.6, 4 * doubt) < slope < 2.5


def by_size(evidence: Evidence, box: Box) -> Sized | None:
    """The loss of precision that gives errors as large as those in `box`."""
    comparison = evidence.comparison
    terms = evidence.terms
    if not comparison.dtype.is_float or evidence.ruling.band is None or box.area < 8:
        return None
    patch = _sample(evidence, box)
    if terms is not None and terms.batches is not None:
        is_truncated = _truncated_terms(patch, terms)
        return (
            Sized("truncated", "the errors follow those of rounding each batch toward zero") if is_truncated else None
        )
    # In units of each element's own scale, so that large elements do not speak for all.
    limit = patch.of(evidence.matrix(evidence.ruling.band.limit))
    usable = patch.finite & (limit > 0)
    if not (usable & patch.wrong).any() or (terms is None and not _is_like_noise(patch, usable)):
        return None

    def errors(values: Array) -> Array:
        return np.nan_to_num(np.where(usable, (values - patch.expected) / limit, 0), posinf=0, neginf=0)

    def typical(error: Array) -> float:
        return float(np.quantile(np.abs(error[usable]), 0.75))

    def wrong_share(values: Array) -> float:
        return float(np.mean((np.abs(values - patch.expected) > tolerance)[usable])) + 0.03

    found = errors(patch.actual)
    fits = []
    tolerance = patch.of(evidence.matrix(evidence.ruling.tolerance))
    for loss in _generic_losses(patch) if terms is None else _matmul_losses(patch, terms):
        stored = widen(comparison.rounded(loss.values))
        replayed = errors(stored)
        adds_error = (stored != widen(comparison.rounded(patch.expected)))[usable].any()
        if not adds_error or not typical(replayed) or not typical(found):
            continue
        if rms(found - replayed) < 0.2 * rms(found):
            fits.append((-1.0, loss))
            continue
        ratio = typical(found) / typical(replayed)
        peak = np.abs(found).max() / np.abs(replayed).max()
        is_sized = 1 / _SIZE_MARGIN < ratio < _SIZE_MARGIN * loss.reach and peak < _PEAK_MARGIN * loss.reach
        # In a narrow output its own rounding sets the typical error, and only the share of wrong elements differs.
        is_sized &= wrong_share(patch.actual) < _SIZE_MARGIN * loss.reach**2 * wrong_share(stored)
        is_possible = terms is None or loss.grid is None or _has_few_bits(patch, terms, loss.grid)
        error = (patch.actual - patch.expected) * usable if terms else found
        if is_sized and is_possible and not _has_structure(patch, np.nan_to_num(error)):
            fits.append((abs(np.log(ratio)), loss))
    if not fits:
        return None
    distance, best = min(fits, key=lambda fit: fit[0])
    return Sized(
        "precision",
        f"the errors are as large as {best.cause} would give",
        best.place if distance < 0 or best.is_only_place else None,
    )
