"""The form that every importer reads its cases into, and how that becomes a case file's entry."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...model import AscendError, Json, Role, Shape, TensorSpec
from ...tensors.dtypes import dtype_named
from ...tensors.layouts import stored_shape
from ...text.wording import brief, shape_text


@dataclass(frozen=True)
class Signature:
    """A bundled operator's tensors by position, with their sizes by name where it has them."""

    aliases: str
    inputs: Mapping[str, str | None]
    output: tuple[str, str | None]
    attrs: Sequence[str] = ()
    output_dtype: str | None = None


_MATMUL = {"a": "MK", "b": "KN", "bias": "N"}
SIGNATURES = {
    "add": Signature("add addascendc addcustom", {"x": None, "y": None}, ("z", None)),
    "matmul_bias": Signature("matmul matmulbias matmulv2 matmulv3 matmulcustom", _MATMUL, ("y", "MN"), ["hf32"]),
    "matmul_leaky_relu": Signature("matmulleakyrelu matmulleakyrelucustom", _MATMUL, ("y", "MN"), ["alpha"]),
    "quant_matmul_reduce_sum": Signature(
        "quantmatmulreducesum quantmatmulreducesumweightnz",
        {"x1": "BMK", "x2": "BKN", "x1_scale": "BM", "x2_scale": "N"},
        ("y", "MN"),
        ["dims", "keep_dims", "group_size", "deterministic"],
        "bfloat16",
    ),
}
_TRANSPOSE_ATTRS = {"transpose_x1": 0, "transpose_a": 0, "transpose_x2": 1, "transpose_b": 1}
_HF32_IMPL_MODE = 0x40
_DENSE_FORMATS = ("ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "HWCN", "DHWCN", "NCL", "NLC")


@dataclass
class Tensor:
    shape: Shape | None
    """Logical, but for a transposition that an attribute gives. None where only `stored` is known."""
    dtype: str
    format: str = "ND"
    name: str | None = None
    data: Json | None = None
    stored: Shape | None = None
    rule: Json | None = None


@dataclass
class Foreign:
    """One case of another tool. `problem` says why it cannot become one of ours."""

    name: str
    op: str
    inputs: list[Tensor | None] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    attrs: Json = field(default_factory=dict)
    settings: Json = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    problem: str | None = None


def operator_name(foreign: str) -> str:
    bare = re.sub(r"[\W_]", "", foreign).lower()
    known = next((op for op, signature in SIGNATURES.items() if bare in signature.aliases.split()), None)
    return known or re.sub(r"\W+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", foreign)).lower().strip("_") or "unnamed"


def as_shape(value: Any, what: str) -> Shape:
    if not isinstance(value, list) or not all(
        type(x) in (int, float) and 0 <= x < 2**63 and x == int(x) for x in value
    ):
        raise AscendError(f"{what} is {brief(value)}; expected a shape of whole numbers, 0 or more")
    return tuple(map(int, value))


def as_number(value: Any, what: str) -> float:
    try:
        return value if isinstance(value, int) and abs(value) < 2**64 else float(value)
    except (TypeError, ValueError, OverflowError):
        raise AscendError(f"{what} has {brief(value)}; expected a number") from None


def as_tolerance(value: Any, what: str) -> float:
    if not 0 <= (number := as_number(value, what)) < math.inf:
        raise AscendError(f"{what} has {brief(value)}; expected a finite number, 0 or more")
    return number


def range_data(values: Any, dtype: str, dropped: list[str]) -> Json:
    """From [low, high, values that must appear…]. Non-finite bounds become a few such values."""
    if not isinstance(values, (list, tuple)) or len(values) < 2:
        raise AscendError(f"a range is {brief(values)}; expected [low, high]")
    kind = dtype_named(dtype)
    low, high, *forced = (
        end if x is None else as_number(x, "a range")
        for x, end in zip(values, (kind.min, kind.max, *[0] * len(values)), strict=False)
    )
    if low > high:
        raise AscendError(f"a range is {brief(values)}; expected low <= high")
    if not math.isfinite(low) or not math.isfinite(high):
        dropped.append(f"the range [{low}, {high}] became finite data with a few such values")
        forced += [x for x in (low, high) if not math.isfinite(x)]
        low, high = (
            low if math.isfinite(low) else min(-1, high if math.isfinite(high) else -1),
            high if math.isfinite(high) else max(1, low if math.isfinite(low) else 1),
        )
    if not kind.min <= low <= high <= kind.max:
        dropped.append(f"the range [{low}, {high}] was cut to {kind.name}'s")
        low, high = (min(max(x, kind.min), kind.max) for x in (low, high))
    if not kind.is_float:
        low, high, forced = int(low), int(high), [int(x) for x in forced if math.isfinite(x)]
    data: Json = {"fill": low} if low == high else {"uniform" if kind.is_float else "integers": [low, high]}
    return (
        {**data, "sprinkle": list(dict.fromkeys(x if math.isfinite(x) else str(x) for x in forced))} if forced else data
    )


def _attributes(case: Foreign, signature: Signature | None) -> tuple[Json, set[int]]:
    """Our attributes, and the positions of the inputs that are stored transposed."""
    attrs, transposed = {}, set()
    for key, value in case.attrs.items():
        if signature is None or key in signature.attrs:
            if str(key).isidentifier():
                attrs[key] = value
                continue
        elif key in _TRANSPOSE_ATTRS and signature.inputs is _MATMUL:
            transposed |= {_TRANSPOSE_ATTRS[key]} if value else set()
            continue
        elif "hf32" in signature.attrs and (key == "enable_hf32" or (key, value) == ("opImplMode", _HF32_IMPL_MODE)):
            attrs.update({"hf32": True} if value else {})
            continue
        case.dropped.append(f"attribute {key} = {brief(value)}")
    return attrs, transposed


def _layout(tensor: Tensor, dropped: list[str]) -> str:
    name = tensor.format.strip().upper()
    if name in ("NZ", "FRACTAL_NZ"):
        return "NZ"
    if name not in _DENSE_FORMATS:
        raise AscendError(
            f"format {tensor.format} is not supported; only ND, its named axis orders, and FRACTAL_NZ are"
        )
    if name != "ND":
        dropped.append(f"the format name {name} (stored as ND, which has the same bytes)")
    return "ND"


def _bind(dims: dict[str, int], name: str, letters: str, shape: Shape) -> None:
    if len(shape) != len(letters):
        raise AscendError(f"{name} is {shape_text(shape)}; expected {shape_text(letters)}")
    for letter, size in zip(letters, shape, strict=True):
        if dims.setdefault(letter, size) != size:
            raise AscendError(
                f"{name} is {shape_text(shape)}, so {letter} is {size}, but the others give {dims[letter]}"
            )


def _entry_of(spec: TensorSpec, tensor: Tensor, letters: str | None) -> Json:
    if tensor.stored is not None and spec.format == "NZ" and tensor.stored != stored_shape(spec):
        found, wanted = shape_text(tensor.stored), shape_text(stored_shape(spec))
        raise AscendError(f"{spec.name} is stored as {found}, but {shape_text(spec.shape)} in NZ is {wanted}")
    optional = {
        "format": spec.format == "NZ" and "NZ",
        "transposed": spec.transposed,
        "data": tensor.data,
        "rule": tensor.rule,
    }
    return {"shape": list(letters or spec.shape), "dtype": spec.dtype, **{key: x for key, x in optional.items() if x}}


def to_entry(case: Foreign, op: str) -> Json:
    """Raises AscendError if the case contradicts itself, or has no form here."""
    signature = SIGNATURES.get(op)
    attrs, transposed = _attributes(case, signature)
    present = [(place, tensor) for place, tensor in enumerate(case.inputs) if tensor is not None]
    if not case.outputs:
        if not present:
            raise AscendError("it has no tensors")
        like = present[0][1]
        if not (signature and signature.output[1]):
            case.dropped.append("the file has no outputs, so one like the first input is assumed; check it")
        shape = None if signature and signature.output[1] else like.shape
        case.outputs = [Tensor(shape, (signature and signature.output_dtype) or like.dtype)]
    if signature and (len(case.outputs) > 1 or (present and present[-1][0] >= len(signature.inputs))):
        raise AscendError(f"it has more tensors than {op}, which takes {', '.join(signature.inputs)}")

    tensors: list[tuple[TensorSpec, Tensor, str | None]] = []
    groups: tuple[tuple[Role, list[tuple[int, Tensor]], str], ...] = (
        ("input", present, "x"),
        ("output", list(enumerate(case.outputs)), "y"),
    )
    for role, group, stem in groups:
        for place, tensor in group:
            name, letters = (
                re.sub(r"\W|^(?=\d)", "_", tensor.name or "") or f"{stem}{place + 1 if len(group) > 1 else ''}",
                None,
            )
            if signature:
                name, letters = list(signature.inputs.items())[place] if role == "input" else signature.output
            is_turned = role == "input" and place in transposed
            shape = tensor.shape or ()
            shape = (*shape[:-2], *shape[-2:][::-1]) if is_turned else shape
            spec = TensorSpec(
                name, shape, dtype_named(tensor.dtype).name, role, _layout(tensor, case.dropped), is_turned
            )
            tensors.append((spec, tensor, letters))

    dims: dict[str, int] = {}
    for spec, tensor, letters in tensors:
        if letters and tensor.shape is not None:
            _bind(dims, spec.name, letters, spec.shape)
    entry: Json = {"name": case.name, **({"dims": dims} if dims else {}), "inputs": {}, "outputs": {}}
    for spec, tensor, letters in tensors:
        if tensor.shape is None and not (letters and set(letters) <= dims.keys()):
            raise AscendError(f"the logical shape of {spec.name} is not given")
        sized = replace(spec, shape=tuple(dims[letter] for letter in letters)) if letters else spec
        if spec.name in entry[f"{spec.role}s"]:
            raise AscendError(f"two tensors are called {spec.name}")
        entry[f"{spec.role}s"][spec.name] = _entry_of(sized, tensor, letters)
    return {**entry, **({"attrs": attrs} if attrs else {}), **case.settings}
