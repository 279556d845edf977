"""Explanations for an operator whose terms are known: a wrong bias, or terms left out."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..tensors.arrays import ceil_div, ceil_to
from ..tensors.dtypes import Array
from .evidence import Hypothesis, OnBlock, Patch, fit_ratio
from .terms import Terms, take

_COARSE_POSITIONS = 256
_MAX_GAPS = 4
_MAX_PRODUCTS = 1 << 25
_TILE_WIDTHS = (16, 32, 64, 128, 256, 512)


def _excess(patch: Patch, terms: Terms) -> tuple[Array, Array]:
    """How much too large each element was before the activation, and how much to trust that."""
    found, shrinkage = terms.deactivate(patch.actual)
    slack = patch.evidence.slack(patch.rows, patch.columns)
    excess = found - patch.of(terms.linear)
    weights = 1 / (slack + (patch.tolerance - slack) / shrinkage)
    usable = np.isfinite(excess) & np.isfinite(weights)
    return np.where(usable, excess, 0), np.where(usable, weights, 0)


def _adding(patch: Patch, terms: Terms, change: OnBlock, gain: float = 1) -> OnBlock:
    return patch.evidence.replay(lambda r, c: terms.activate(take(terms.linear, r, c) + change(r, c)), gain=gain)


def _other_columns(bias: Array, columns: Array, found: Array, weights: Array) -> Iterator[tuple[str, Array]]:
    """For each likely slip, the column that every column would take its bias from."""
    every = np.arange(len(bias))
    misses = np.square((bias[(every[:, None] + columns) % len(bias)] - found) * weights).sum(axis=1)
    if shift := int(np.nan_to_num(misses, nan=np.inf).argmin()):
        near = shift if columns[0] + shift < len(bias) else shift - len(bias)
        yield (
            f"the bias of the column {abs(near)} to the {'right' if near > 0 else 'left'}",
            (every + shift) % len(bias),
        )
    for width in _TILE_WIDTHS:
        if width <= columns[-1]:
            yield f"the bias of the first {width} columns, as if its offset were never advanced", every % width


def bias(patch: Patch) -> Iterator[Hypothesis]:
    terms = patch.evidence.terms
    if terms is None or terms.bias is None:
        return
    (excess, weights), own = _excess(patch, terms), patch.of(terms.bias)
    ratio = fit_ratio(excess, own, weights)
    if np.isfinite(ratio) and (times := round(ratio)):
        message = "the bias is missing" if times == -1 else f"the bias is added {times + 1} times, not once"
        misfit = _adding(patch, terms, lambda r, c: times * terms.bias_at(r, c), min(1 + abs(times) / 2, 4))
        yield Hypothesis("bias", message, misfit, 2)
    row = terms.bias[0]
    strength = np.square(weights).sum(axis=0)
    # One or two columns would match some other column's bias by chance.
    if np.count_nonzero(strength) < 4 or terms.bias.strides[0]:
        return
    found = np.nan_to_num(((excess + own) * np.square(weights)).sum(axis=0) / strength)

    def swapping(source: Array) -> Callable[[Array, Array], Array]:
        return lambda rows, columns: row[source[columns]] - row[columns]

    for message, source in _other_columns(row, patch.columns, found, np.sqrt(strength)):
        yield Hypothesis("bias", f"each column has {message}", _adding(patch, terms, swapping(source)), 6)


def _best_gap(prefixes: Array, deficit: Array) -> tuple[int, int]:
    """The range of K whose sum is nearest to `deficit`: first on a coarse grid, then one end at a time."""
    depth = len(prefixes) - 1
    step = 1 if depth <= _COARSE_POSITIONS else ceil_to(ceil_div(depth, _COARSE_POSITIONS), 8)
    grid = np.unique(np.concatenate([np.arange(0, depth, step), [depth - 1, depth]]))

    def distances(points: Array, targets: Array) -> Array:
        squares = np.square(targets).sum(axis=1)[:, None] + np.square(points).sum(axis=1)
        return np.asarray(squares - 2 * targets @ points.T)

    def nearest(points: Array, target: Array) -> int:
        return int(np.square(points - target).sum(axis=1).argmin())

    misses = distances(prefixes[grid], prefixes[grid] + deficit)
    misses[np.tril_indices(len(grid))] = np.inf
    # A gap narrower than the grid shows only as the step in which the deficit lies.
    starts = [int(grid[place]) for place in np.unravel_index(misses.argmin(), misses.shape)][:1]
    starts += [nearest(prefixes[:-1], prefixes[-1] - deficit), nearest(np.diff(prefixes, axis=0), deficit)]
    starts += [int((np.diff(prefixes, axis=0) @ deficit).argmax())]
    gaps = []
    for start in starts:
        for _ in range(2):
            stop = start + 1 + nearest(prefixes[start + 1 :], prefixes[start] + deficit)
            start = nearest(prefixes[:stop], prefixes[stop] - deficit)
        miss = np.square(prefixes[stop] - prefixes[start] - deficit).sum()
        gaps.append((round(float(miss / np.square(deficit).sum()), 9), -stop, start))
    _, stop, start = min(gaps)
    return start, -stop


def _gaps_text(gaps: list[tuple[int, int]], depth: int) -> str:
    (start, stop), count = gaps[0], sum(stop - start for start, stop in gaps)
    if len(gaps) == 1 and stop == depth:
        return (
            f"every term of K = {depth} is missing"
            if not start
            else (f"the K tail is missing: the last {count} of {depth} terms, from k = {start}")
        )
    return f"K {' and '.join(f'{start}–{stop - 1}' for start, stop in gaps)} is missing: {count} of {depth} terms"


def _missing_k(patch: Patch, terms: Terms, deficit: Array, weights: Array) -> Iterator[Hypothesis]:
    products = np.nan_to_num(terms.products(patch.rows, patch.columns) * weights, posinf=0, neginf=0)
    products = products.reshape(terms.depth, -1)
    remaining = (deficit * weights).reshape(-1)
    # With same-sign data every range of one length has nearly the same sum, so the common part is played down.
    common = products.sum(axis=0) / (np.linalg.norm(products.sum(axis=0)) or 1)
    products, remaining = (x - 0.95 * (x @ common)[..., None] * common for x in (products, remaining))
    missing = np.zeros(terms.depth, bool)

    def lacking(gaps: list[tuple[int, int]]) -> OnBlock:
        return lambda rows, columns: -sum(terms.part(rows, columns, slice(*gap)) for gap in gaps)  # type: ignore[return-value]

    for count in range(1, _MAX_GAPS + 1):
        if not remaining.any():
            return
        prefixes = np.cumsum(np.concatenate([products[:1] * 0, products]), axis=0)
        start, stop = _best_gap(prefixes, remaining)
        rest = remaining - (prefixes[stop] - prefixes[start])
        if not np.square(rest).sum() < 0.85 * np.square(remaining).sum():
            return
        # Toggled, so that a later round can put back the middle of two gaps that were taken for one.
        remaining, missing[start:stop], products[start:stop] = rest, ~missing[start:stop], -products[start:stop]
        edges = np.flatnonzero(np.diff(missing, prepend=False, append=False)).tolist()
        gaps = list(zip(edges[::2], edges[1::2], strict=True))
        if not gaps:
            return
        needs = 2 if count == 1 and stop == terms.depth and terms.depth < 64 else 4 * count
        yield Hypothesis("missing_terms", _gaps_text(gaps, terms.depth), _adding(patch, terms, lacking(gaps)), needs)


def _missing_batches(patch: Patch, terms: Terms, deficit: Array, weights: Array) -> Iterator[Hypothesis]:
    each = terms.multiply(terms.left(patch.rows), terms.right(patch.columns), patch.rows, patch.columns)
    basis = np.nan_to_num(each * weights, posinf=0, neginf=0).reshape(len(each), -1).T
    lost = np.flatnonzero(np.linalg.lstsq(basis, (deficit * weights).reshape(-1), rcond=None)[0] > 0.5)
    if lost.size:
        message = f"batch {', '.join(map(str, lost[:8]))} of {len(each)} is missing"
        yield Hypothesis("missing_terms", message, _adding(patch, terms, lambda r, c: -terms.part(r, c, batches=lost)))


def missing_terms(patch: Patch) -> Iterator[Hypothesis]:
    terms = patch.evidence.terms
    if terms is None or terms.depth * len(terms.a) * patch.actual.size > _MAX_PRODUCTS:
        return
    excess, weights = _excess(patch, terms)
    if not weights.any():
        return
    # Capped, so that the squares of a nearly exact element neither overflow nor drown the others.
    weights = np.minimum(weights, 100 * np.median(weights[weights > 0]))
    if len(terms.a) > 1:
        yield from _missing_batches(patch, terms, -excess, weights)
    yield from _missing_k(patch, terms, -excess, weights)
