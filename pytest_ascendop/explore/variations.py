"""Small changes to a case, and what stops a case from being changed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..cases.build import resize
from ..cases.expressions import has_dependent_data
from ..cases.views import overlaps
from ..model import AscendError, Case, KernelKind, TensorSpec
from ..runner.inputs import check_data
from ..tensors.dtypes import dtype_named
from ..tensors.layouts import FRACTAL

ALL_NEGATIVE = {"uniform": [-4, -0.25]}
FAR_NEGATIVE = {"uniform": [-120, -105]}
"""Where exp underflows in float32, unless the row's own maximum is taken off."""
TIES = {"integers": [-2, 2]}
BOTH_SIGNS = {"uniform": [-5, 5]}
LARGE_VALUES = {"uniform": [-30, 30]}
LARGE_MEAN = {"normal": [100, 1]}
LONG_EDGES = (4096, 65536)
"""A usual length of a buffer, and the end of a 16-bit count."""
THIN = 2
"""The other sizes, while one is long."""
LARGEST_BATCH = 8
"""A size that a case keeps this small is taken for a batch or a count, which is never tile-sized."""
_MATMUL_SIZES = len("MKN")
_SIZE_FREE_TILING = ("base", "step", "depth", "db", "iterate")
"""How the names begin of the tiling's fields that suit any sizes."""


def tiny_size(axis: int) -> int:
    """Above 1, and different on each axis."""
    return 2 + axis


def small_size(axis: int) -> int:
    """One past a few whole fractals, and different on each axis."""
    return (2 + axis) * FRACTAL + 1


def tiled_sizes(names: Sequence[str], case: Case) -> list[str]:
    """Those that a kernel is likely to cut into tiles. With no more than a matmul has, that is all of them."""
    if len(names) <= _MATMUL_SIZES:
        return list(names)
    return [name for name in names if case.dims[name] > LARGEST_BATCH]


def why_data_is_fixed(case: Case) -> str | None:
    if case.kernel_kind is KernelKind.FILES:
        return "the kernel is a recorded output, which cannot be run again"
    if case.golden_files is not None:
        return "the reference is a golden file, which fits only these inputs"
    return None


def why_sizes_are_fixed(case: Case) -> str | None:
    return why_data_is_fixed(case) or ("the kernel has fixed_shapes" if case.program.fixed_shapes else None)


def is_recorded(spec: TensorSpec) -> bool:
    return bool(spec.data and ("file" in spec.data or "values" in spec.data))


def with_data(case: Case, choose: Callable[[TensorSpec], Any]) -> Case:
    return replace(case, inputs={name: replace(spec, data=choose(spec)) for name, spec in case.inputs.items()})


def takes_any_floats(spec: TensorSpec) -> bool:
    """A scale type or a 4-bit float cannot hold the ranges that are tried, and given values have a meaning."""
    dtype = dtype_named(spec.dtype)
    return dtype.is_float and dtype.has_sign and not (dtype.words or has_dependent_data(spec) or is_recorded(spec))


def why_sizes_misfit(case: Case, dims: Mapping[str, int]) -> str | None:
    """Sizes may each be in range and not go together, as when there are fewer experts than are to be chosen."""
    try:
        resized = resize(case, dims)
        dependent = {name: spec for name, spec in resized.inputs.items() if has_dependent_data(spec)}
        if dependent:
            check_data(replace(resized, inputs=dependent))
    except AscendError as error:
        return str(error)
    for name, spec in resized.inputs.items():
        if overlaps(spec) and 0 not in (spec.strides or ()) and not overlaps(case.inputs[name]):
            return f"the strides of {name} would overlap"
    return None


def with_float_data(case: Case, data: Any) -> Case:
    return with_data(case, lambda spec: data if takes_any_floats(spec) else spec.data)


def sizes_in(specs: Iterable[TensorSpec], case: Case) -> list[str]:
    """The dims that these tensors' shapes use."""
    words = {word for spec in specs for size in spec.sizes for word in re.findall(r"\w+", str(size))}
    return [name for name in case.dims if name in words]


def resizable(case: Case) -> Case:
    """The case without the tiling that ties it to its sizes. If it has no dims, equal sizes get one name."""
    tiling = {key: x for key, x in case.tiling.items() if key.startswith(_SIZE_FREE_TILING)}
    case = replace(case, tiling=tiling)
    specs = [*case.inputs.values(), *case.outputs.values()]
    # Strides and indices that are written as numbers would not follow sizes that we named.
    is_tied = case.prepare is not None or any(x.strides or has_dependent_data(x) for x in specs)
    if sizes_in(specs, case) or is_tied:
        return case
    distinct = dict.fromkeys(size for spec in specs for size in spec.shape if size > 1)
    names = {size: f"D{number}" for number, size in enumerate(distinct)}

    def named(group: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
        return {key: replace(x, sizes=tuple(names.get(n, n) for n in x.shape)) for key, x in group.items()}

    dims = {**case.dims, **{name: size for size, name in names.items()}}
    return replace(case, dims=dims, inputs=named(case.inputs), outputs=named(case.outputs))


def largest_tensor(case: Case) -> int:
    return max(math.prod(spec.shape) for spec in (*case.inputs.values(), *case.outputs.values()))


def within_cap(case: Case, dims: Mapping[str, int], ranges: Mapping[str, range]) -> dict[str, int]:
    """`dims`, with the largest cut down until no tensor has more elements than the case's `search` allows."""
    cap = case.search.max_elements
    fitted = dict(dims)
    while cap and largest_tensor(resize(case, fitted)) > cap:
        shrinkable = [name for name in fitted if name in ranges and fitted[name] > ranges[name][0]]
        if not shrinkable:
            break
        name = max(shrinkable, key=fitted.__getitem__)
        fitted[name] = ranges[name][ranges[name].index(fitted[name]) // 2]
    return fitted
