"""Sizes written as expressions on `dims`. They are parsed, and never run as code."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache

from ..model import AscendError
from ..tensors.arrays import ceil_div
from ..text.wording import suggestion

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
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
        case ast.Call(func=ast.Name(id="ceil_div"), args=[left, right], keywords=[]):
            return ceil_div(_value(left, dims), _value(right, dims))
    raise AscendError(f"cannot use {ast.unparse(node)!r}; {_GRAMMAR}")


def evaluate(size: int | str, dims: Mapping[str, int]) -> int:
    if not isinstance(size, str):
        return int(size)
    try:
        value = dims[size] if size in dims else _value(_parse(size), dims)
    except ZeroDivisionError:
        raise AscendError(f"{size!r} divides by zero") from None
    if not 0 <= value < 2**63:
        raise AscendError(f"{size!r} is {'negative' if value < 0 else 'too large'}; expected a size, 0 or more")
    return value
