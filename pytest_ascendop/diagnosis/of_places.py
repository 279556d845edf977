"""Explanations in which the arithmetic is right and an address is wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ..model import AscendError
from ..tensors.arrays import CHUNK, spans
from ..tensors.dtypes import Array
from ..tensors.rounding import widen
from .evidence import Evidence, Hypothesis, OnBlock, Patch
from .readings import Reading, confused, misreadings, pitched, unstrided
from .terms import Terms, take

_MAX_CANDIDATES = 1 << 16
_MAX_RERUN_ELEMENTS = 1 << 20
_BLOCK_SIDES = (16, 32, 64, 128, 256)


def _sources(patch: Patch, values: Array, right: Array) -> tuple[tuple[int, int], Array]:
    """The patch's most distinctive wrong element, and the flat places where `right` has its value."""
    rarity = np.where(patch.wrong & np.isfinite(values), np.abs(values - np.nanmedian(values)), -1)
    at = np.unravel_index(np.nan_to_num(rarity, nan=-1).argmax(), values.shape)
    flat = right.reshape(-1)
    found = []
    count = 0
    low = values[at] - 2 * patch.tolerance[at]
    high = values[at] + 2 * patch.tolerance[at]
    for span in spans(flat.size, 4 * CHUNK):
        found.append(np.flatnonzero((flat[span] >= low) & (flat[span] <= high)) + span.start)
        if (count := count + found[-1].size) > _MAX_CANDIDATES:
            break
    return (int(patch.rows[at[0]]), int(patch.columns[at[1]])), np.concatenate(found)


def _winnow(patch: Patch, values: Array, right: Array, options: Array, place: Callable[..., Array]) -> Array:
    """The options under which the patch's wrong values are those of `right` at `place(option, row, column)`."""
    flat = right.reshape(-1)
    for i, j in np.argwhere(patch.wrong & np.isfinite(values))[::-1][:: max(1, patch.wrong.size // 24)]:
        places = place(options, patch.rows[i], patch.columns[j])
        close = np.abs(flat.take(places, mode="clip") - values[i, j]) <= 2 * patch.tolerance[i, j]
        options = options[close & (places >= 0) & (places < flat.size)]
    return options


def _at(right: Array, places: Array) -> Array:
    return np.where((places >= 0) & (places < right.size), right.reshape(-1).take(places, mode="clip"), np.inf)


def _shift_text(shift: int, column: int, width: int) -> str:
    across = (column + shift) % width - column
    down = (shift - across) // width
    steps = ((down, "row", "above", "below"), (across, "column", "to the left", "to the right"))
    return " and ".join(
        f"{abs(step)} {noun}{'s' * (abs(step) > 1)} {after if step > 0 else before}"
        for step, noun, before, after in steps
        if step
    )


def _moved(patch: Patch, values: Array, right: Array, finish: Callable[..., Array], what: str) -> Iterator[Hypothesis]:
    evidence = patch.evidence
    width = right.shape[1]
    (row, column), sources = _sources(patch, values, right)

    def replay(option: int, place: Callable[..., Array]) -> OnBlock:
        return evidence.replay(lambda r, c: finish(_at(right, place(option, r[:, None], c)), r, c), gain=2)

    def shifted(shift: Array, i: Array, j: Array) -> Array:
        return i * width + j + shift  # type: ignore[no-any-return]

    def turned(source: Array, i: Array, j: Array) -> Array:
        return source + (j - column) * width + i - row  # type: ignore[no-any-return]

    shifts = _winnow(patch, values, right, sources - (row * width + column), shifted)
    for shift in sorted(shifts[shifts != 0].tolist(), key=abs)[:2]:
        message = f"{what} that belong {_shift_text(shift, column, width)}"
        yield Hypothesis("misplaced", message, replay(shift, shifted), 6)
    if min(patch.actual.shape) > 1:
        for source in _winnow(patch, values, right, sources, turned)[:1].tolist():
            yield Hypothesis("layout", f"{what}, written transposed", replay(source, turned), 6)
        if patch.is_spread and right is evidence.expected:
            yield from _any_pitch(evidence, row, column, sources)


def _any_pitch(evidence: Evidence, row: int, column: int, sources: Array) -> Iterator[Hypothesis]:
    """The pitches that would have put one of `sources` at this row and column."""
    width = evidence.expected.shape[1]
    down, across = np.divmod(sources[:4096], width)
    written, rest = np.divmod(row * width + column - across, np.maximum(down, 1))
    for pitch in np.unique(written[(rest == 0) & (down > 0) & (written > width) & (written < 4 * width)])[:8].tolist():
        yield _output_layout(evidence, next(confused(pitched(pitch, f"rows of {pitch}"), pitched(width, "ND"))))


def misplaced(patch: Patch) -> Iterator[Hypothesis]:
    evidence = patch.evidence
    terms = patch.evidence.terms
    if np.unique(patch.actual[patch.wrong & patch.finite]).size < 4:
        return
    yield from _moved(patch, patch.actual, evidence.expected, lambda values, r, c: values, "right values")
    if terms is None or terms.bias is None:
        return
    # Another band of weights or rows, with the bias that belongs here.
    if "unbiased" not in evidence.memo:
        evidence.memo["unbiased"] = terms.linear - terms.bias
    found, shrinkage = terms.deactivate(patch.actual)
    products = np.where(shrinkage == 1, found - patch.of(terms.bias), np.nan)

    def finish(values: Array, rows: Array, columns: Array) -> Array:
        return terms.activate(values + terms.bias_at(rows, columns))

    if np.count_nonzero(np.isfinite(products) & patch.wrong) >= 4:
        yield from _moved(patch, products, evidence.memo["unbiased"], finish, "products")


def _output_layout(evidence: Evidence, reading: Reading) -> Hypothesis:
    shape = evidence.comparison.actual.shape[-2:]
    batches = evidence.expected.reshape(-1, *shape)

    def predict(rows: Array, columns: Array) -> Array:
        batch, row = np.divmod(rows, shape[0])
        return np.concatenate([reading.gather(batches[b], row[batch == b], columns, np.nan) for b in np.unique(batch)])

    message = f"the output is written as {reading.stored} but read as {reading.read}"
    return Hypothesis("layout", message, evidence.replay(predict, gain=2, may_abstain=True), 4)


def _input_text(name: str, reading: Reading) -> str:
    return f"input {name} is stored as {reading.stored} but read as {reading.read}"


def _operand_layouts(evidence: Evidence, terms: Terms) -> Iterator[Hypothesis]:
    left_name, right_name = terms.structure.names[:2]
    depth = np.arange(terms.depth)
    tiling = evidence.tiling

    def replay(of_a: Reading | None, of_b: Reading | None) -> OnBlock:
        def predict(rows: Array, columns: Array) -> Array:
            left = of_a.gather(terms.a, rows, depth) if of_a else terms.left(rows)
            right = of_b.gather(terms.b, depth, columns) if of_b else terms.right(columns)
            return terms.activate(terms.multiply(left, right, rows, columns).sum(axis=0) + terms.bias_at(rows, columns))

        return evidence.replay(predict, gain=2)

    options: list[list[Reading]] = []
    for operand, sides in ((terms.a, ("baseM", "baseK")), (terms.b, ("baseK", "baseN"))):
        height, width = operand.shape[1:]
        blocks = product(*([tiling[side]] if side in tiling else _BLOCK_SIDES for side in sides))
        copies = [unstrided(width, *block) for block in blocks if block[0] < 2 * max(height, 16) and block[1] < width]
        options.append([*misreadings(height, width, operand.itemsize), *copies])
    for reading in options[0]:
        yield Hypothesis("layout", _input_text(left_name, reading), replay(reading, None), 2)
    for reading in options[1]:
        yield Hypothesis("layout", _input_text(right_name, reading), replay(None, reading), 2)
    for one, other in product(options[0][:10], options[1][:10]):
        if (one.stored, one.read) == (other.stored, other.read):
            yield Hypothesis("layout", _input_text(f"{left_name} and {right_name} each", one), replay(one, other), 2)


def _rearranged(array: Array, name: str, *, batches_only: bool) -> Iterator[tuple[str, Array]]:
    if array.ndim > 2:
        message = f"input {name} is read with its first two axes swapped, as if strides were ignored"
        yield message, array.swapaxes(0, 1).reshape(array.shape)
    height, width = array.shape[-2:]
    for reading in () if batches_only else misreadings(height, width, array.itemsize):
        yield _input_text(name, reading), reading.gather(array, np.arange(height), np.arange(width))


def _rerun_layouts(evidence: Evidence) -> Iterator[Hypothesis]:
    """For any operator: runs its reference on each input as a confused kernel would see it."""
    comparison = evidence.comparison
    oracle = evidence.comparison.oracle
    if (
        oracle.function is None
        or sum(x.size for x in (comparison.actual, *oracle.inputs.values())) > _MAX_RERUN_ELEMENTS
    ):
        return

    def replay(result: Array) -> OnBlock:
        return evidence.replay(lambda rows, columns: take(result, rows, columns), gain=4)

    for name, array in oracle.inputs.items():
        if array.ndim < 2 or not array.size:
            continue
        for message, seen in _rearranged(array, name, batches_only=evidence.terms is not None):
            try:
                result = oracle.evaluate({name: seen})[comparison.name]
            except AscendError:
                continue
            if result.size == comparison.actual.size:
                yield Hypothesis("layout", message, replay(evidence.matrix(widen(result))))


def layout(patch: Patch) -> Iterator[Hypothesis]:
    """A confused layout spoils a whole region, so it is tried on the patches that sample one."""
    evidence = patch.evidence
    actual = patch.evidence.comparison.actual
    # A misreading pads with zeros, so it would reproduce any zeros.
    if not patch.is_spread or not patch.actual[patch.wrong].any():
        return
    if actual.ndim > 1:
        yield from (
            _output_layout(evidence, reading)
            for reading in misreadings(actual.shape[-2], actual.shape[-1], actual.itemsize)
        )
    if evidence.terms is not None:
        yield from _operand_layouts(evidence, evidence.terms)
    if "reruns" not in evidence.memo:
        evidence.memo["reruns"] = list(_rerun_layouts(evidence))
    yield from evidence.memo["reruns"]
