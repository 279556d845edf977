"""Sizes written as expressions on `dims`. They are parsed, and never run as code."""

from __future__ import annotations

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ..model import AscendError, TensorSpec
from ..tensors.arrays import ceil_div
from ..text.wording import suggestion

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_RANGES = ("uniform", "normal", "integers", "log_uniform")
_LIMITS_OF_A_DTYPE = ("max", "min", "tiny")
SIZE_END = 2**63
"""NumPy holds a size in a signed 64-bit integer."""
_GRAMMAR = "expected whole numbers and names from dims, with + - * // and ceil_div(a, b)"


@lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise AscendError(f"cannot read {text!r}; {_GRAMMAR}") from None


def _value(node: ast.expr, dims: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name):
            if name not in dims:
                raise AscendError(f"{name!r} is not in dims; {suggestion(name, dims)}")
            return dims[name]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, dims), _value(right, dims))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, dims)
        case ast.Call(func=ast.Name(id="ceil_div"), args=[left, right], keywords=[]):
            return ceil_div(_value(left, dims), _value(right, dims))
    raise AscendError(f"cannot use {ast.unparse(node)!r}; {_GRAMMAR}")


def _signed(text: str, dims: Mapping[str, int]) -> int:
    try:
        return dims[text] if text in dims else _value(_parse(text), dims)
    except ZeroDivisionError:
        raise AscendError(f"{text!r} divides by zero") from None


def evaluate(size: int | str, dims: Mapping[str, int]) -> int:
    if not isinstance(size, str):
        return int(size)
    value = _signed(size, dims)
    if not 0 <= value < SIZE_END:
        raise AscendError(f"{size!r} is {'negative' if value < 0 else 'too large'}; expected a size, 0 or more")
    return value


def _is_expression(bound: Any) -> bool:
    return isinstance(bound, str) and bound not in _LIMITS_OF_A_DTYPE


def resolved_data(data: Mapping[str, Any] | None, dims: Mapping[str, int]) -> Mapping[str, Any] | None:
    """An input's `data`, with a number for each expression."""
    if not data:
        return data
    resolved = dict(data)
    for kind in data.keys() & _RANGES:
        resolved[kind] = [_signed(bound, dims) if _is_expression(bound) else bound for bound in data[kind]]
    if "cumulative" in data:
        resolved["cumulative"] = evaluate(data["cumulative"], dims)
    return resolved


def has_dependent_data(spec: TensorSpec) -> bool:
    """Whether its values mean something in terms of the case's sizes, as indices do."""
    data = spec.data or {}
    bounds = [bound for kind in _RANGES for bound in data.get(kind, ())]
    return "cumulative" in data or bool(data.get("distinct")) or any(map(_is_expression, bounds))


def names_used(spec: TensorSpec) -> set[str]:
    """The words in every expression of a tensor."""
    in_data = [(spec.data or {}).get(kind, "") for kind in (*_RANGES, "cumulative")]
    return set(re.findall(r"\w+", str([spec.sizes, spec.written_strides or (), spec.written_offset, in_data])))
