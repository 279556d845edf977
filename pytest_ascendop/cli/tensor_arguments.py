"""Tensors as a command line names them: [NAME=]PATH[:DTYPE][:SHAPE][:FORMAT][:T]."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..functions.locating import locate
from ..model import AscendError, Role, Shape, Stage, TensorSpec
from ..tensors.dtypes import dtype_named
from ..tensors.files import describes_itself, open_described, split_key
from ..tensors.layouts import format_named

SYNTAX = "PATH[:DTYPE][:SHAPE][:FORMAT][:T]"
_SHAPE = re.compile(r"[(\[]?\s*\d{1,18}(\s*[xX×*,]\s*\d{1,18})*,?\s*[)\]]?")
_MAX_AXES = 16
_MAX_PATH_PARTS = 8
"""Between colons. It bounds the files that are looked for."""
# How much of a bad argument, or of one of its fields, an error quotes.
_ARGUMENT_WIDTH = 200
_FIELD_WIDTH = 60


@dataclass(frozen=True)
class TensorArgument:
    name: str | None
    path: str
    dtype: str | None = None
    shape: Shape | None = None
    format: str | None = None
    transposed: bool = False
    packed: str | None = None


def parse_shape(text: str) -> Shape:
    if text.strip().lower() == "scalar":
        return ()
    sizes = re.findall(r"\d+", text)
    if not _SHAPE.fullmatch(text.strip()) or len(sizes) > _MAX_AXES:
        raise AscendError(
            f"found the shape {text[:_FIELD_WIDTH]!r}; expected up to {_MAX_AXES} sizes, such as 1024x1234"
        )
    return tuple(map(int, sizes))


def _with_field(argument: TensorArgument, text: str) -> TensorArgument:
    if text.strip().lower() in ("t", "transposed"):
        return replace(argument, transposed=True)
    if packed := re.fullmatch(r"packed=(u?int8|int32)", text.strip()):
        return replace(argument, packed=packed[1])
    if argument.shape is None and re.match(r"\s*(?:[-\d(\[]|scalar)", text):
        return replace(argument, shape=parse_shape(text))
    if argument.format is None:
        with contextlib.suppress(AscendError):
            return replace(argument, format=format_named(text))
    if argument.dtype is None and argument.shape is None:
        return replace(argument, dtype=dtype_named(text).name)
    if argument.dtype is None:
        with contextlib.suppress(AscendError):
            return replace(argument, dtype=dtype_named(text).name)
    raise AscendError(
        f"cannot read {text[:_FIELD_WIDTH]!r}; expected a shape such as 16x32, ND, NZ, ND_ALIGN or T, each once"
    )


def _is_name(text: str) -> bool:
    """`w`, or `w[0]` for a member of a list."""
    return re.sub(r"\[(0|[1-9][0-9]{0,5})\]$", "", text).isidentifier()


def parse_tensor(text: str) -> TensorArgument:
    def exists(address: str) -> bool:
        return os.path.isfile(split_key(address)[0])

    name, equals, rest = text.partition("=")
    is_named = bool(equals) and _is_name(name.strip()) and not exists(text.partition(":")[0])
    parts = (rest if is_named else text).split(":")
    # A path may hold colons of its own, so the longest start that names a file is the path.
    longest = min(len(parts), _MAX_PATH_PARTS)
    count = next((n for n in range(longest, 0, -1) if exists(":".join(parts[:n]))), 1)
    argument = TensorArgument(name.strip() if is_named else None, ":".join(parts[:count]))
    try:
        locate(split_key(argument.path)[0] or " ", [Path.cwd()], Stage.INPUTS)
        for field in filter(str.strip, parts[count:]):
            argument = _with_field(argument, field)
    except AscendError as error:
        raise AscendError(f"{text[:_ARGUMENT_WIDTH]!r}: {error}") from None
    return argument


def describe(argument: TensorArgument, name: str, role: Role, shape: Shape | None = None) -> TensorSpec:
    """The tensor's description, from the argument, then the `shape` expected of it, then the file itself."""
    dtype = argument.dtype
    shape = shape if argument.shape is None else argument.shape
    if describes_itself(argument.path) and (dtype is None or shape is None):
        with open_described(argument.path, name, [Path.cwd()], Stage.INPUTS) as stored:
            dtype = dtype or stored.dtype.name
        if shape is None and argument.format in (None, "ND"):
            shape = (*stored.shape[:-2], *stored.shape[-2:][::-1]) if argument.transposed else stored.shape
    if dtype is None or shape is None:
        missing = "dtype" if dtype is None else "logical shape"
        raise AscendError(f"{argument.path} needs its {missing}, as in {argument.path}:float16:1024x1234")
    data = {"file": argument.path} if role == "input" else None
    return TensorSpec(
        name, shape, dtype, role, argument.format or "ND", argument.transposed, data=data, packed=argument.packed
    )
