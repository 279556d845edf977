"""From one case's tensors, a suite of regular, boundary, special-value and precision-sensitive cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.moving import relocated
from ..cases.write import case_entry, document_of
from ..functions.calling import list_name, with_lists
from ..model import AscendError, Case, Expect, Json, Search, TensorSpec
from ..tensors.dtypes import dtype_named
from .sizing import Sizes
from .variations import (
    ALL_NEGATIVE,
    FAR_NEGATIVE,
    TIES,
    is_recorded,
    resizable,
    sizes_in,
    takes_any_floats,
    why_data_is_fixed,
    why_sizes_are_fixed,
)

_TAILS = (1, 15, 16, 17, 129, 257)
_DEEP = 4096


def _rows(rows: Sequence[Json]) -> Json:
    unique = list({tuple(row.items()): row for row in rows if row}.values())
    return {"dims": unique if len(unique) > 1 else unique[0]} if unique else {}


def _data(case: Case, choose: Callable[[TensorSpec], Any]) -> Json:
    entries = {name: {"data": data} if (data := choose(spec)) else {} for name, spec in case.inputs.items()}
    changed = {list_name(name) for name, entry in entries.items() if entry}
    chosen = {name: entry for name, entry in with_lists(entries).items() if name in changed}
    return {"inputs": chosen} if chosen else {}


def _entries(case: Case, sizes: Sizes, only_half: Json) -> Iterator[tuple[str, str, Json]]:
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

    ragged = _rows([sizes.ragged()])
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
        if long := _rows(list(sizes.long())):
            yield "boundary", "long", long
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
        ("special", "all_negative", small, of_floats(ALL_NEGATIVE)),
        ("special", "far_negative", small, _data(case, lambda spec: spec in floats[:1] and FAR_NEGATIVE)),
        ("special", "ties", small, of_floats(TIES)),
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


def suite_document(expansions: Sequence[Case], constraints: Search, folder: Path) -> Json:
    """`expansions` are those of one case. `constraints` add to its `search`.

    Paths are written to work from `folder`.
    """
    halves = [case for case in expansions if _first_float(case) == "float16"]
    source = (halves or expansions)[0]
    if reason := why_data_is_fixed(source):
        raise AscendError(f"no suite can be made from {source.id}: {reason}")
    case = resizable(source) if not why_sizes_are_fixed(source) else source
    if unknown := sorted(constraints.ranges.keys() - case.dims.keys()):
        raise AscendError(f"{source.id} has no size {unknown[0]!r}. Accepted: {', '.join(case.dims)}")
    for name in constraints.ranges.keys() & sizes_in(filter(is_recorded, case.inputs.values()), case):
        if case.dims[name] not in constraints.ranges[name]:
            raise AscendError(f"{source.id} has given values whose shape uses {name}, so it stays {case.dims[name]}")
    case = replace(case, search=case.search.overlaid(constraints))
    # A searched case has no sizes of its own, only the smallest that it allows.
    case = replace(case, dims={**case.dims, **{name: r[len(r) // 2] for name, r in source.search.ranges.items()}})
    moved = relocated(case, folder, always_relative=True)
    defaults = case_entry(
        replace(moved, parameters="", search=Search(), fault=None, expect=Expect.PASS, note="", marks=())
    )
    del defaults["name"]
    _name_types(defaults, expansions)
    if source.sweep:
        defaults["sweep"] = list({repr(x.sweep): dict(x.sweep) for x in expansions}.values())
    order = ("regular", "boundary", "special", "precision")
    entries = sorted(
        _entries(case, Sizes(case), {"types": [dict(source.types)]} if "types" in defaults and source.types else {}),
        key=lambda entry: order.index(entry[0]),
    )
    named = [{"name": f"{source.name}_{kind}_{name}", "marks": [kind], **entry} for kind, name, entry in entries]
    return document_of(case.op, named, defaults)
