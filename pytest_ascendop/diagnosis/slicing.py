"""Cuts a large problem down to a slice that holds wrong elements, so that hundreds of edits can be tried on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..model import AscendError
from ..tensors.dtypes import Array
from ..tensors.rounding import widen
from ..trace.editing import work_of
from ..verdict.oracle import Choices, Oracle

SMALL_WORK = 1 << 20
_LEAST_ROWS = 4


def _groups(inputs: Mapping[str, Array], axis: int, size: int) -> Iterator[dict[str, int]]:
    """Guesses at which inputs run along an axis of the output, and on which of their own axes."""
    aligned = {name: axis for name, x in inputs.items() if x.ndim > axis and x.shape[axis] == size}
    anywhere = {name: x.shape.index(size) for name, x in inputs.items() if size in x.shape}
    matrices = {name: at for name, at in aligned.items() if inputs[name].ndim > 1}
    guesses = (aligned, matrices, dict(list(aligned.items())[:1]), anywhere)
    yield from (guess for number, guess in enumerate(guesses) if guess and guess not in guesses[:number])


def _along(axis: int, window: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, window)


def _cut(oracle: Oracle, name: str, axis: int, window: slice) -> Oracle | None:
    """The oracle of sliced inputs, if they give just that slice of the output."""
    whole = oracle.expected[name]
    wanted = widen(whole[_along(axis, window)])
    for group in _groups(oracle.inputs, axis, whole.shape[axis]):
        sliced = {key: np.ascontiguousarray(oracle.inputs[key][_along(at, window)]) for key, at in group.items()}
        part = replace(oracle, inputs={**oracle.inputs, **sliced}, choices=Choices())
        try:
            found = widen(part.expected[name])
        except AscendError:
            continue
        if found.shape == wanted.shape and np.allclose(found, wanted, rtol=1e-7, atol=1e-12, equal_nan=True):
            return part
    return None


def smaller(oracle: Oracle, name: str, wrong: Array) -> tuple[Oracle, tuple[slice, ...]]:
    """An oracle, and the index of its output in the whole one. It is the same oracle if nothing can be cut."""
    index = [slice(None)] * wrong.ndim
    leading = range(max(wrong.ndim - 1, 1) if oracle.expected[name].ndim else 0)
    for axis in leading:
        size = wrong.shape[axis]
        keep = max(size * SMALL_WORK // max(work_of(oracle.trace.steps), 1), _LEAST_ROWS if axis == leading[-1] else 1)
        if keep > size / 2:
            continue
        counts = wrong[tuple(index)].sum(axis=tuple(other for other in range(wrong.ndim) if other != axis))
        start = min(int(counts.argmax()), size - keep)
        if part := _cut(oracle, name, axis, slice(start, start + keep)):
            oracle = part
            index[axis] = slice(start, start + keep)
    return oracle, tuple(index)
