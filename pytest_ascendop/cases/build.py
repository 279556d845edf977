"""Turns one expanded entry of a case file into a Case."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from ..model import DEFAULT_SEED, DEFAULT_SOC, AscendError, Case, Json, Role, TensorSpec
from ..tensors.dtypes import dtype_named
from ..tensors.layouts import check_c0, format_named, stored_shape
from .expressions import evaluate
from .ranges import size_ranges

_KEPT_AS_WRITTEN = ("kernel", "reference", "benchmark", "rule", "template", "fault", "timeout", "search")
_SOURCES = ("uniform", "normal", "integers", "log_uniform", "fill", "identity", "values", "file")


@contextmanager
def in_field(field: str) -> Iterator[None]:
    try:
        yield
    except AscendError as error:
        raise AscendError(f"{field}: {error}", error.stage) from None


def _sized(spec: TensorSpec, dims: Mapping[str, int]) -> TensorSpec:
    with in_field(f"{spec.role}s.{spec.name}.shape"):
        sized = replace(spec, shape=tuple(evaluate(size, dims) for size in spec.sizes))
        stored_shape(sized)
    return sized


def _tensor(name: str, entry: Json, role: Role, case: Case) -> TensorSpec:
    field = f"{role}s.{name}"
    if not name.isidentifier():
        raise AscendError(f"{role}s: found {name!r}; a tensor's name must be letters, digits and _")
    for key in ("shape", "dtype"):
        if key not in entry:
            raise AscendError(f"{field}: missing key {key!r}")
    if (misplaced := "rule" if role == "input" else "data") in entry:
        raise AscendError(f"{field}: an {role} has no {misplaced!r}")
    if len(sources := [key for key in _SOURCES if key in entry.get("data", ())]) > 1:
        raise AscendError(f"{field}.data: found {' and '.join(sources)}; expected one of them")
    with in_field(f"{field}.dtype"):
        dtype = case.types.get(entry["dtype"]) or dtype_named(entry["dtype"]).name
    with in_field(f"{field}.format"):
        layout = format_named(entry.get("format", "ND"))
    sizes = tuple(size if isinstance(size, str) else int(size) for size in entry["shape"])
    transposed = entry.get("transposed", False)
    spec = TensorSpec(name, (), dtype, role, layout, transposed, sizes, entry.get("data"), entry.get("rule"))
    if "c0" in entry:
        spec = replace(spec, c0=int(entry["c0"]))
    with in_field(f"{field}.c0"):
        check_c0(spec)
    return _sized(spec, case.dims)


def identify(merged: Json, dims: Json, types: Json, expanded: list[str], stub: Case) -> Case:
    """The part of a case that makes its ID. An unknown dtype is left as written, for `build` to refuse."""

    def canonical(dtype: str) -> str:
        try:
            return dtype_named(dtype).name
        except AscendError:
            return dtype

    dims, types = {key: int(x) for key, x in dims.items()}, {key: canonical(x) for key, x in types.items()}
    values = {**dims, **types}
    parameters = ",".join(f"{key}={values[key]}" for key in sorted(expanded))
    return replace(
        stub,
        parameters=f"[{parameters}]" if parameters else "",
        dims=dims,
        types=types,
        seed=int(merged.get("seed", DEFAULT_SEED)),
        note=merged.get("note", ""),
        marks=tuple(merged.get("marks", ())),
        skip=merged.get("skip"),
    )


def _check_names(case: Case) -> None:
    for first, second in (("inputs", "attrs"), ("inputs", "outputs"), ("dims", "types")):
        if shared := sorted(getattr(case, first).keys() & getattr(case, second).keys()):
            raise AscendError(f"{shared[0]!r} is in both {first} and {second}; rename one")
    if "launch" in (*case.inputs, *case.attrs):
        raise AscendError("the name 'launch' is kept for the launch description; rename the input or attribute")
    specs = (*case.inputs.values(), *case.outputs.values())
    used = {name for spec in specs for size in spec.sizes for name in re.findall(r"\w+", str(size))}
    if unused := sorted(size_ranges(case.search).keys() - used):
        raise AscendError(f"search.{unused[0]}: no shape uses this size")


def build(merged: Json, case: Case) -> Case:
    """Completes an identified case."""
    for name, dtype in case.types.items():
        with in_field(f"types.{name}"):
            dtype_named(dtype)
    if not merged.get("outputs"):
        raise AscendError('outputs: expected at least one, such as {"y": {"shape": [8], "dtype": "float32"}}')
    starts = {name: sizes[0] for name, sizes in size_ranges(merged.get("search")).items()}
    case = replace(case, dims={**case.dims, **starts}) if starts else case
    as_written: Json = {key: merged.get(key) for key in _KEPT_AS_WRITTEN}
    case = replace(
        case,
        inputs={name: _tensor(name, x, "input", case) for name, x in merged.get("inputs", {}).items()},
        outputs={name: _tensor(name, x, "output", case) for name, x in merged["outputs"].items()},
        attrs=merged.get("attrs", {}),
        expect=merged.get("expect", "pass"),
        soc=merged.get("soc", DEFAULT_SOC),
        names_soc="soc" in merged,
        tiling={key: int(value) for key, value in merged.get("tiling", {}).items()},
        repeat=int(merged.get("repeat", 1)),
        **as_written,
    )
    _check_names(case)
    return case


def resize(case: Case, dims: Mapping[str, int]) -> Case:
    """The same case at other sizes."""
    dims = {**case.dims, **dims}
    return replace(
        case,
        dims=dims,
        inputs={name: _sized(spec, dims) for name, spec in case.inputs.items()},
        outputs={name: _sized(spec, dims) for name, spec in case.outputs.items()},
    )
