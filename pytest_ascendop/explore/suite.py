"""From one case's tensors, a suite of regular, boundary, special-value and precision-sensitive cases."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from ..calling import list_name, with_lists
from ..cases.ranges import MAX_ELEMENTS, size_ranges
from ..cases.write import case_entry, document_of
from ..model import AscendError, Case, Json, TensorSpec
from ..tensors.dtypes import dtype_named
from .variations import (
    resizable,
    sizes_in,
    takes_any_floats,
    why_data_is_fixed,
    why_sizes_are_fixed,
    why_sizes_misfit,
    within_cap,
)

_DEFAULT_CAP = 1 << 22
_DEFAULT_RANGE = range(1, 1 << 20)
_TAILS = (1, 15, 16, 17, 129, 257)
_RAGGED = (131, 200, 259, 77, 45)
_DEEP = 4096
_MOST_KEPT = 3


class _Sizes:
    """Turns wishes for sizes into the nearest that the case's constraints allow."""

    def __init__(self, case: Case) -> None:
        self.case = replace(case, search={MAX_ELEMENTS: _DEFAULT_CAP, **(case.search or {})})
        self.names = (
            [] if why_sizes_are_fixed(case) else sizes_in([*case.inputs.values(), *case.outputs.values()], case)
        )
        self.ranges = {name: size_ranges(case.search).get(name, _DEFAULT_RANGE) for name in self.names}
        summed = [name for name in self.names if name not in sizes_in(case.outputs.values(), case)]
        self.summed = sorted(summed, key=case.dims.__getitem__)[-1:] or self.names[-1:]
        # A size that the case keeps small is a batch or a count, which is never tile-sized.
        self.small = [name for name in self.names if case.dims[name] <= 8 < max(case.dims.values())]

    def near(self, wish: Callable[[int, str], int]) -> Json:
        def nearest(allowed: range, size: int) -> int:
            return allowed[min(max(round((size - allowed[0]) / allowed.step), 0), len(allowed) - 1)]

        dims = {name: nearest(self.ranges[name], wish(axis, name)) for axis, name in enumerate(self.names)}
        return self._nearest_fitting(dims)

    def _nearest_fitting(self, wished: Json) -> Json:
        """Where the wishes do not go together, as few sizes as will do stay as the case has them."""
        for count in range(min(len(wished), _MOST_KEPT) + 1):
            for kept in combinations(wished, count):
                own = {name: self.case.dims[name] for name in kept if self.case.dims[name] in self.ranges[name]}
                with contextlib.suppress(AscendError):
                    dims = within_cap(self.case, {**wished, **own}, self.ranges)
                    if not why_sizes_misfit(self.case, dims):
                        return dims
        return {}

    def all(self, size: Callable[[int], int], **own: int) -> Json:
        return self.near(
            lambda axis, name: own.get(name) or (self.case.dims[name] if name in self.small else size(axis))
        )


def _rows(rows: Sequence[Json]) -> Json:
    unique = list({tuple(row.items()): row for row in rows if row}.values())
    return {"dims": unique if len(unique) > 1 else unique[0]} if unique else {}


def _data(case: Case, choose: Callable[[TensorSpec], Any]) -> Json:
    entries = {name: {"data": data} if (data := choose(spec)) else {} for name, spec in case.inputs.items()}
    changed = {list_name(name) for name, entry in entries.items() if entry}
    chosen = {name: entry for name, entry in with_lists(entries).items() if name in changed}
    return {"inputs": chosen} if chosen else {}


def _entries(case: Case, sizes: _Sizes, only_half: Json) -> Iterator[tuple[str, str, Json]]:
    floats = [spec for spec in case.inputs.values() if takes_any_floats(spec)]

    def of_floats(data: Json) -> Json:
        return _data(case, lambda spec: spec in floats and data)

    def filled(value: int) -> Json:
        """Integers with data of their own may be indices, and keep it."""
        plain = [spec for spec in case.inputs.values() if not spec.data and dtype_named(spec.dtype).has_zero]
        return _data(case, lambda spec: spec in (*floats, *plain) and {"fill": value})

    def sprinkled(values: list[Any], dtypes: Sequence[str] | None = None) -> Json:
        first = floats[0] if floats and (dtypes is None or floats[0].dtype in dtypes) else None
        return _data(case, lambda spec: spec is first and {**(spec.data or {}), "sprinkle": values})

    ragged = _rows([sizes.all(lambda axis: _RAGGED[axis % len(_RAGGED)])])
    small = _rows([sizes.all(lambda axis: 33 + 16 * axis)])
    deep = _rows([sizes.all(lambda axis: 16, **dict.fromkeys(sizes.summed, _DEEP))])
    given = sizes.near(lambda axis, name: case.dims[name])
    yield "regular", "sizes", _rows([given, sizes.all(lambda axis: 64), sizes.all(lambda axis: 128 << axis % 3)])
    varied = [("regular", "both_signs", small, of_floats({"uniform": [-5, 5]}))]
    if sizes.names:
        tails = [
            sizes.all(lambda axis: 32, **{name: n})
            for name in sizes.names
            for n in _TAILS[: 2 if name in sizes.small else None]
        ]
        yield "boundary", "smallest", _rows([sizes.near(lambda axis, name: 1), sizes.near(lambda axis, name: 2 + axis)])
        yield "boundary", "tails", _rows(tails)
        yield "boundary", "ragged", {**ragged, **of_floats({"uniform": [-1, 1]})}
        yield "precision", "deep", deep
    varied += [
        ("special", "zeros", small, filled(0)),
        ("special", "ones", small, filled(1)),
        ("special", "nan", small, sprinkled(["nan"])),
        ("special", "infinity", small, sprinkled(["inf", "-inf"], ("float16", "bfloat16", "float32"))),
        ("special", "tiny", small, sprinkled(["tiny", 0])),
        # A wider type's largest value overflows the float32 arithmetic of a correct kernel.
        ("special", "extremes", {**small, **only_half}, sprinkled(["max", "min"], ("float16",))),
        ("special", "large_values", small, of_floats({"uniform": [-30, 30]})),
        ("precision", "large_mean", small, _data(case, lambda spec: spec in floats[:1] and {"normal": [100, 1]})),
        ("precision", "same_sign", deep, of_floats({"uniform": [0.5, 1]})),
        ("precision", "cancellation", deep, of_floats({"uniform": [0.9, 1], "signed": True})),
        ("precision", "wide_range", small, of_floats({"log_uniform": [0.001, 10], "signed": True})),
    ]
    yield from ((kind, name, {**dims, **data}) for kind, name, dims, data in varied if data)


def _first_float(case: Case) -> str | None:
    return next((spec.dtype for spec in case.inputs.values() if dtype_named(spec.dtype).is_float), None)


def _members(entries: Json) -> Iterator[tuple[str, Json]]:
    for name, entry in entries.items():
        yield from ((f"{name}[{i}]", x) for i, x in enumerate(entry)) if isinstance(entry, list) else [(name, entry)]


def _name_types(defaults: Json, expansions: Sequence[Case]) -> None:
    """Keeps every dtype of the source case, by pointing each tensor at the type that it follows."""
    rows = list({tuple(case.types.items()): dict(case.types) for case in expansions}.values())
    if len(rows) < 2:
        return
    defaults["types"] = rows
    for group in ("inputs", "outputs"):
        for name, entry in _members(defaults[group]):
            if "dtype" not in entry:
                continue
            followed = (
                key for key in rows[0] if all(getattr(x, group)[name].dtype == x.types.get(key) for x in expansions)
            )
            entry["dtype"] = next(followed, entry["dtype"])


def suite_document(expansions: Sequence[Case], constraints: Mapping[str, Any]) -> Json:
    """`expansions` are those of one case. `constraints` has the form of `search`, and adds to the case's."""
    halves = [case for case in expansions if _first_float(case) == "float16"]
    source = (halves or expansions)[0]
    if reason := why_data_is_fixed(source):
        raise AscendError(f"no suite can be made from {source.id}: {reason}")
    case = resizable(source) if not why_sizes_are_fixed(source) else source
    if unknown := sorted(size_ranges(constraints).keys() - case.dims.keys()):
        raise AscendError(f"{source.id} has no size {unknown[0]!r}. Accepted: {', '.join(case.dims)}")
    case = replace(case, search={**(case.search or {}), **constraints})
    # A searched case has no sizes of its own, only the smallest that it allows.
    case = replace(case, dims={**case.dims, **{name: r[len(r) // 2] for name, r in size_ranges(source.search).items()}})
    defaults = case_entry(replace(case, parameters="", search=None, fault=None, expect="pass", note="", marks=()))
    del defaults["name"]
    _name_types(defaults, expansions)
    if source.sweep:
        defaults["sweep"] = list({repr(x.sweep): dict(x.sweep) for x in expansions}.values())
    order = ("regular", "boundary", "special", "precision")
    entries = sorted(
        _entries(case, _Sizes(case), {"types": [dict(source.types)]} if "types" in defaults and source.types else {}),
        key=lambda entry: order.index(entry[0]),
    )
    named = [{"name": f"{source.name}_{kind}_{name}", "marks": [kind], **entry} for kind, name, entry in entries]
    return document_of(case.op, named, defaults)
