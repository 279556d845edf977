"""Turns another tool's case into an entry of a case file."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from ...functions.calling import with_lists
from ...model import LARGE, AscendError, Json, Role, Shape, TensorSpec
from ...tensors.dtypes import dtype_named
from ...tensors.layouts import FRACTAL, stored_shape
from ...text.wording import brief, shape_text
from ..specs import IN_PLACE_KEYS
from .foreign import Foreign, Tensor


@dataclass(frozen=True)
class Signature:
    """A bundled operator's tensors by position, with their sizes by name where it has them."""

    aliases: str
    inputs: Mapping[str, str | None]
    output: tuple[str, str | None]
    attrs: Sequence[str] = ()
    output_dtype: str | None = None


_Described = tuple[TensorSpec, Tensor, str | None]
"""A tensor as we describe it, as its file does, and the letters of its sizes."""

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
_LARGE_ELEMENTS = 2**24
"""A case with more, in all its tensors, is marked large."""
_MEMBER = re.compile(r"\w+\[\d+\]")
_DENSE_FORMATS = ("ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "HWCN", "DHWCN", "NCL", "NLC")


def operator_name(foreign: str) -> str:
    bare = re.sub(r"[\W_]", "", foreign).lower()
    known = next((op for op, signature in SIGNATURES.items() if bare in signature.aliases.split()), None)
    if known:
        return known
    split_at_capitals = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", foreign)
    return re.sub(r"\W+", "_", split_at_capitals).lower().strip("_") or "unnamed"


def _attributes(case: Foreign, signature: Signature | None) -> tuple[Json, set[int]]:
    """Our attributes, and the positions of the inputs that are stored transposed."""
    attrs = {}
    transposed = set()
    for key, value in case.attrs.items():
        if signature is None or key in signature.attrs:
            if str(key).isidentifier():
                attrs[key] = value
                continue
        elif key in _TRANSPOSE_ATTRS and signature.inputs is _MATMUL:
            if value:
                transposed.add(_TRANSPOSE_ATTRS[key])
            continue
        elif "hf32" in signature.attrs and (key == "enable_hf32" or (key, value) == ("opImplMode", _HF32_IMPL_MODE)):
            if value:
                attrs["hf32"] = True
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
    if spec.format == "NZ" and dtype_named(spec.dtype).itemsize == 4 and tensor.stored != stored_shape(spec):
        wide = replace(spec, c0=FRACTAL)
        if tensor.stored == stored_shape(wide):
            spec = wide
    if tensor.stored is not None and spec.format == "NZ" and tensor.stored != stored_shape(spec):
        found = shape_text(tensor.stored)
        wanted = shape_text(stored_shape(spec))
        raise AscendError(f"{spec.name} is stored as {found}, but {shape_text(spec.shape)} in NZ is {wanted}")
    optional = {
        "format": "NZ" if spec.format == "NZ" else None,
        "c0": spec.c0,
        "transposed": spec.transposed,
        "data": tensor.data,
        "rule": tensor.rule,
    }
    return {"shape": list(letters or spec.shape), "dtype": spec.dtype, **{key: x for key, x in optional.items() if x}}


def _assumed_output(case: Foreign, signature: Signature | None, like: Tensor) -> Tensor:
    if signature and signature.output[1]:
        return Tensor(None, signature.output_dtype or like.dtype)
    case.dropped.append("the file has no outputs, so one like the first input is assumed; check it")
    return Tensor(like.shape, like.dtype)


def default_name(stem: str, place: int, count: int) -> str:
    """For a tensor that its file does not name: x, or x1, x2 and so on."""
    return f"{stem}{place + 1}" if count > 1 else stem


def _named(case: Foreign, signature: Signature | None, role: Role) -> Iterator[tuple[int, Tensor, str, str | None]]:
    """Each tensor that is present, as (position, tensor, our name for it, the letters of its sizes)."""
    given: Sequence[Tensor | None] = case.inputs if role == "input" else case.outputs
    present = [(place, tensor) for place, tensor in enumerate(given) if tensor is not None]
    for place, tensor in present:
        if signature is None:
            letter = "x" if role == "input" else "y"
            name = tensor.name or default_name(letter, place, len(present))
            if not _MEMBER.fullmatch(name):
                name = re.sub(r"\W|^(?=\d)", "_", name)
            yield place, tensor, name, None
            continue
        ours = list(signature.inputs.items()) if role == "input" else [signature.output]
        if _MEMBER.fullmatch(tensor.name or ""):
            raise AscendError(f"an {role} is a tensor list, and the operator takes none")
        if place >= len(ours):
            raise AscendError(f"it has more {role}s than the operator, which has {', '.join(dict(ours))}")
        yield place, tensor, *ours[place]


def _in_place(name: str, before: Json, after: Json) -> Json:
    for key in ("shape", "dtype", "format"):
        if before.get(key) != after.get(key):
            raise AscendError(
                f"{name} is updated in place, but its {key} goes from {before.get(key)} to {after.get(key)}"
            )
    return {key: x for key, x in after.items() if key in IN_PLACE_KEYS}


def _described(case: Foreign, signature: Signature | None, transposed: set[int]) -> Iterator[_Described]:
    for role in get_args(Role):
        for place, tensor, name, letters in _named(case, signature, role):
            is_transposed = role == "input" and place in transposed
            shape = tensor.shape or ()
            if is_transposed:
                shape = (*shape[:-2], *reversed(shape[-2:]))
            dtype = dtype_named(tensor.dtype).name
            layout = _layout(tensor, case.dropped)
            yield TensorSpec(name, shape, dtype, role, layout, is_transposed), tensor, letters


def to_entry(case: Foreign, op: str) -> Json:
    """Raises AscendError if the case contradicts itself, or has no form here."""
    signature = None if case.settings.keys() & {"reference", "prepare"} else SIGNATURES.get(op)
    attrs, transposed = _attributes(case, signature)
    if not case.outputs:
        first = next(filter(None, case.inputs), None)
        if first is None:
            raise AscendError("it has no tensors")
        case.outputs = [_assumed_output(case, signature, first)]

    tensors = list(_described(case, signature, transposed))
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
    for name in entry["inputs"].keys() & entry["outputs"].keys():
        entry["outputs"][name] = _in_place(name, entry["inputs"][name], entry["outputs"][name])
    entry |= {side: with_lists(entry[side]) for side in ("inputs", "outputs")}
    if sum(math.prod(spec.shape) for spec, _, _ in tensors) > _LARGE_ELEMENTS:
        entry["marks"] = [LARGE]
    if attrs:
        entry["attrs"] = attrs
    return entry | case.settings
