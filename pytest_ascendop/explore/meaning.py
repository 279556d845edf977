"""The sizes at which a case's given values and indices still mean what they did."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..cases.expressions import has_dependent_data
from ..model import Case, TensorSpec
from ..runner.prepare import make_inputs
from ..tensors.dtypes import Array
from .variations import is_recorded, sizes_in

_INDEX_TYPES = ("int16", "int32", "int64", "uint16", "uint32", "uint64")
_ANY_SIZE = range(1, 1 << 20)
"""Stands for no limit. Its end is chosen to be above any size that is tried."""


def _written_integers(spec: TensorSpec, case: Case) -> Array:
    """Numbers that do not follow the sizes, and that may be indices, lengths or counts."""
    data = spec.data or {}
    if is_recorded(spec) and (spec.dtype in _INDEX_TYPES or ("values" in data and "int" in spec.dtype)):
        return make_inputs(replace(case, inputs={spec.name: spec}, prepare=None))[spec.name].astype(np.float64)
    bounds = [*data.get("integers", ()), *data.get("uniform", ()), data.get("fill"), data.get("cumulative")]
    if spec.dtype not in _INDEX_TYPES and not has_dependent_data(spec):
        bounds = []
    return np.array([bound for bound in bounds if isinstance(bound, (int, float))], np.float64)


def _names(spec: TensorSpec, axes: slice, case: Case) -> list[str]:
    return sizes_in([replace(spec, sizes=spec.sizes[axes])], case)


def _floors(spec: TensorSpec, source: TensorSpec, highest: int, case: Case) -> Iterator[tuple[str, int]]:
    """Nothing says which axis an index is for, so it stays valid for every axis that it could be for."""
    for axis, size in enumerate(spec.shape):
        if size >= highest:
            for name in _names(spec, slice(axis, axis + 1), case):
                yield name, min(highest + 1, size) if spec.sizes[axis] == name else case.dims[name]
    if max(spec.shape, default=0) <= highest and spec.sizes[:1] != source.sizes[:1]:
        # A slot of a paged cache counts over several axes. A tensor with a row for each index is not that cache.
        count = next((n for n in range(len(spec.shape) + 1) if math.prod(spec.shape[:n]) > highest), 0)
        yield from ((name, case.dims[name]) for name in _names(spec, slice(count), case))


def _totals(spec: TensorSpec, numbers: Array) -> set[float]:
    """What the numbers add up to, if they are the sizes of groups or their ends."""
    if not is_recorded(spec):
        return set(numbers) if "cumulative" in (spec.data or {}) else set()
    flat = numbers.reshape(-1)
    is_rising = (np.diff(flat) >= 0).all()
    return {flat.sum(), flat[-1]} if is_rising else {flat.sum()}


def meaningful_sizes(case: Case) -> dict[str, range]:
    """For each size that a shape uses."""
    tensors = [*case.inputs.values(), *case.outputs.values()]
    lowest = dict.fromkeys(sizes_in(tensors, case), _ANY_SIZE.start)
    fixed = set(sizes_in(filter(is_recorded, case.inputs.values()), case))
    for source in case.inputs.values():
        numbers = _written_integers(source, case)
        if not numbers.size:
            continue
        highest = int(max(numbers.max(), -numbers.min() - 1))
        totals = _totals(source, numbers)
        for spec in tensors:
            for name, floor in _floors(spec, source, highest, case):
                lowest[name] = max(lowest[name], floor)
            for axis in (axis for axis, size in enumerate(spec.shape) if size in totals):
                fixed.update(_names(spec, slice(axis, axis + 1), case))
    allowed = {name: range(low, max(_ANY_SIZE.stop, 2 * low)) for name, low in lowest.items()}
    return allowed | {name: range(case.dims[name], case.dims[name] + 1) for name in fixed}
