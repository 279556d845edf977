"""From one case's tensors, a suite of regular, boundary, special-value and precision-sensitive cases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.moving import relocated
from ..cases.write import case_entry, document_of
from ..functions.calling import list_name, with_lists
from ..model import AscendError, Case, Expect, Json, Search, Word
from ..tensors.dtypes import dtype_named
from ..tensors.layouts import FRACTAL
from .sizing import Sizes
from .variations import (
    ALL_NEGATIVE,
    BOTH_SIGNS,
    FAR_NEGATIVE,
    LARGE_MEAN,
    LARGE_VALUES,
    TIES,
    is_recorded,
    resizable,
    sizes_in,
    small_size,
    takes_any_floats,
    tiny_size,
    why_data_is_fixed,
    why_sizes_are_fixed,
)

_TAILS = (1, 15, 16, 17, 129, 257)
"""Around a fractal, and one past two usual tiles."""
_BATCH_TAILS = _TAILS[:2]
_BESIDE_A_TAIL = 2 * FRACTAL
_ALIGNED = 64
_LARGE_ALIGNED = (128, 256, 512)
_DEEP = 4096
"""The terms of a long sum."""


class _Kind(Word):
    """A case's mark, in the order of the suite."""

    REGULAR = "regular"
    BOUNDARY = "boundary"
    SPECIAL = "special"
    PRECISION = "precision"


_Entry = tuple[_Kind, str, Json]


def _rows(rows: Sequence[Json]) -> Json:
    unique = list({tuple(row.items()): row for row in rows if row}.values())
    if not unique:
        return {}
    return {"dims": unique if len(unique) > 1 else unique[0]}


def _data(case: Case, chosen: Mapping[str, Any]) -> Json:
    """The `inputs` of an entry that gives these tensors this data. A list has to be written whole."""
    entries = {name: {"data": chosen[name]} if name in chosen else {} for name in case.inputs}
    changed = set(map(list_name, chosen))
    inputs = {name: entry for name, entry in with_lists(entries).items() if name in changed}
    return {"inputs": inputs} if inputs else {}


def _deep_rows(sizes: Sizes) -> Json:
    return _rows([sizes.all(lambda axis: FRACTAL, **dict.fromkeys(sizes.summed, _DEEP))])


def _size_entries(case: Case, sizes: Sizes) -> Iterator[_Entry]:
    given = sizes.near(lambda axis, name: case.dims[name])
    aligned = sizes.all(lambda axis: _ALIGNED)
    large = sizes.all(lambda axis: _LARGE_ALIGNED[axis % len(_LARGE_ALIGNED)])
    yield _Kind.REGULAR, "sizes", _rows([given, aligned, large])
    if not sizes.names:
        return
    smallest = [sizes.near(lambda axis, name: 1), sizes.near(lambda axis, name: tiny_size(axis))]
    yield _Kind.BOUNDARY, "smallest", _rows(smallest)
    tails = [
        sizes.all(lambda axis: _BESIDE_A_TAIL, **{name: tail})
        for name in sizes.names
        for tail in (_BATCH_TAILS if name in sizes.small else _TAILS)
    ]
    yield _Kind.BOUNDARY, "tails", _rows(tails)
    signed = {name: {"uniform": [-1, 1]} for name, spec in case.inputs.items() if takes_any_floats(spec)}
    yield _Kind.BOUNDARY, "ragged", {**_rows([sizes.ragged()]), **_data(case, signed)}
    if long := _rows(list(sizes.long())):
        yield _Kind.BOUNDARY, "long", long
    yield _Kind.PRECISION, "deep", _deep_rows(sizes)


def _data_entries(case: Case, sizes: Sizes, only_half: Json) -> Iterator[_Entry]:
    floats = [name for name, spec in case.inputs.items() if takes_any_floats(spec)]

    def of_floats(data: Json) -> Json:
        return _data(case, dict.fromkeys(floats, data))

    def of_first_float(data: Json) -> Json:
        return _data(case, dict.fromkeys(floats[:1], data))

    def filled(value: int) -> Json:
        """Integers with data of their own may be indices, and keep it."""
        plain = [name for name, spec in case.inputs.items() if not spec.data and dtype_named(spec.dtype).has_zero]
        return _data(case, {name: {"fill": value} for name in (*floats, *plain)})

    def sprinkled(values: list[Any], dtypes: Sequence[str] | None = None) -> Json:
        if not floats:
            return {}
        first = case.inputs[floats[0]]
        if dtypes is not None and first.dtype not in dtypes:
            return {}
        return of_first_float({**(first.data or {}), "sprinkle": values})

    small = _rows([sizes.all(small_size)])
    deep = _deep_rows(sizes)
    varied = [
        (_Kind.REGULAR, "both_signs", small, of_floats(BOTH_SIGNS)),
        (_Kind.SPECIAL, "zeros", small, filled(0)),
        (_Kind.SPECIAL, "ones", small, filled(1)),
        (_Kind.SPECIAL, "nan", small, sprinkled(["nan"])),
        (_Kind.SPECIAL, "infinity", small, sprinkled(["inf", "-inf"], ("float16", "bfloat16", "float32"))),
        (_Kind.SPECIAL, "tiny", small, sprinkled(["tiny", 0])),
        # A wider type's largest value overflows the float32 arithmetic of a correct kernel.
        (_Kind.SPECIAL, "extremes", {**small, **only_half}, sprinkled(["max", "min"], ("float16",))),
        (_Kind.SPECIAL, "large_values", small, of_floats(LARGE_VALUES)),
        (_Kind.SPECIAL, "all_negative", small, of_floats(ALL_NEGATIVE)),
        (_Kind.SPECIAL, "far_negative", small, of_first_float(FAR_NEGATIVE)),
        (_Kind.SPECIAL, "ties", small, of_floats(TIES)),
        (_Kind.PRECISION, "large_mean", small, of_first_float(LARGE_MEAN)),
        (_Kind.PRECISION, "same_sign", deep, of_floats({"uniform": [0.5, 1]})),
        (_Kind.PRECISION, "cancellation", deep, of_floats({"uniform": [0.9, 1], "signed": True})),
        (_Kind.PRECISION, "wide_range", small, of_floats({"log_uniform": [0.001, 10], "signed": True})),
    ]
    yield from ((kind, name, {**dims, **data}) for kind, name, dims, data in varied if data)


def _first_float(case: Case) -> str | None:
    return next((spec.dtype for spec in case.inputs.values() if dtype_named(spec.dtype).is_float), None)


def _members(entries: Json) -> Iterator[tuple[str, Json]]:
    for name, entry in entries.items():
        if isinstance(entry, list):
            yield from ((f"{name}[{place}]", member) for place, member in enumerate(entry))
        else:
            yield name, entry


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


def suite_document(expansions: Sequence[Case], constraints: Search, folder: Path) -> Json:
    """`expansions` are those of one case. `constraints` add to its `search`.

    Paths are written to work from `folder`.
    """
    halves = [case for case in expansions if _first_float(case) == "float16"]
    source = (halves or expansions)[0]
    if reason := why_data_is_fixed(source):
        raise AscendError(f"no suite can be made from {source.id}: {reason}")
    case = source if why_sizes_are_fixed(source) else resizable(source)
    if unknown := sorted(constraints.ranges.keys() - case.dims.keys()):
        raise AscendError(f"{source.id} has no size {unknown[0]!r}. Accepted: {', '.join(case.dims)}")
    for name in constraints.ranges.keys() & sizes_in(filter(is_recorded, case.inputs.values()), case):
        if case.dims[name] not in constraints.ranges[name]:
            raise AscendError(f"{source.id} has given values whose shape uses {name}, so it stays {case.dims[name]}")
    case = replace(case, search=case.search.overlaid(constraints))
    # A searched case has no sizes of its own, only the smallest that it allows.
    middles = {name: allowed[len(allowed) // 2] for name, allowed in source.search.ranges.items()}
    case = replace(case, dims={**case.dims, **middles})
    moved = relocated(case, folder, always_relative=True)
    defaults = case_entry(
        replace(moved, parameters="", search=Search(), fault=None, expect=Expect.PASS, note="", marks=())
    )
    del defaults["name"]
    _name_types(defaults, expansions)
    if source.sweep:
        defaults["sweep"] = list({repr(x.sweep): dict(x.sweep) for x in expansions}.values())
    only_half = {"types": [dict(source.types)]} if "types" in defaults and source.types else {}
    sizes = Sizes(case)
    entries = [*_size_entries(case, sizes), *_data_entries(case, sizes, only_half)]
    entries.sort(key=lambda entry: list(_Kind).index(entry[0]))
    named = [{"name": f"{source.name}_{kind}_{name}", "marks": [kind.value], **entry} for kind, name, entry in entries]
    return document_of(case.op, named, defaults)
