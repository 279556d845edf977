"""JSON that other tools can read, and errors that give the line and column."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NoReturn

from ..model import AscendError, Word

MAX_DEPTH = 64

# The closing quote is optional, so that an unclosed string is passed over once and not retried.
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_TOKEN = re.compile(rf"({_STRING})(\s*:)?|[{{}}]|-?Infinity|NaN", re.DOTALL)
_ESCAPE = re.compile(r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


class _NotStrict(Exception):
    """The parser met a duplicate key or a bare NaN, but cannot say where."""


def _refuse_constant(name: str) -> NoReturn:
    raise _NotStrict


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise _NotStrict
    return result


def _finite(literal: str) -> float:
    if math.isinf(value := float(literal)):
        raise ValueError(f"{literal[:30]} is too large")
    return value


def _at(text: str, position: int, problem: str) -> AscendError:
    line = text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    return AscendError(f"line {line}, column {column}: {problem}")


def _find_lapse(text: str) -> AscendError:
    keys: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            keys.append(set())
        elif token[0] == "}":
            keys.pop()
        elif token[1] is None:
            return _at(text, token.start(), f'JSON has no {token[0]}; write "nan", "inf" or "-inf"')
        elif token[2]:
            key = json.loads(token[1])
            if key in keys[-1]:
                return _at(text, token.start(), f"duplicate key {key!r}; keep one")
            keys[-1].add(key)
    return AscendError("a key is repeated")


def _explain(text: str, error: json.JSONDecodeError) -> AscendError:
    rest = text[error.pos :].lstrip()
    before = text[: error.pos].rstrip()
    if not text.strip():
        return AscendError("the file is empty; expected JSON")
    if rest.startswith(("//", "/*", "#")):
        return _at(text, error.pos, 'JSON has no comments; remove it, or use a "note" key')
    if "trailing comma" in error.msg:
        return _at(text, error.pos, "trailing comma; remove it")
    if rest[:1] in ("}", "]") and before.endswith(","):
        return _at(text, len(before) - 1, "trailing comma; remove it")
    if not rest or error.msg.startswith("Unterminated"):
        return _at(text, error.pos, "the JSON stops early; the file may be truncated")
    return _at(text, error.pos, f"invalid JSON ({error.msg.removesuffix(' at')}) at {rest[:20]!r}")


def _depth(text: str) -> int:
    outside_strings = re.sub(_STRING, "", text, flags=re.DOTALL).encode(errors="replace")
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_DEPTH_STEP.__getitem__, brackets)), default=0)


def loads(text: str, *, any_escape: bool = False) -> Any:
    """Half a surrogate pair is refused, since no terminal or worker can carry it, unless `any_escape`."""
    for escape in () if any_escape else _ESCAPE.finditer(text):
        if escape[1]:
            raise _at(text, escape.start(), f"{escape[0]} is half of a character")
    try:
        if (depth := _depth(text)) > MAX_DEPTH:
            raise AscendError(f"nested {depth:,} levels deep; the limit is {MAX_DEPTH}")
        return json.loads(text, object_pairs_hook=_unique, parse_constant=_refuse_constant, parse_float=_finite)
    except json.JSONDecodeError as error:
        raise _explain(text, error) from None
    except _NotStrict:
        raise _find_lapse(text) from None
    except MemoryError:
        raise AscendError("the JSON does not fit in memory") from None
    except AscendError:
        raise
    except ValueError as error:
        raise AscendError(f"a number cannot be read: {error}") from None


_PLAIN_TYPES = frozenset({str, int, bool, type(None)})


def plain(value: Any) -> Any:
    """`value` as JSON types. Strict JSON has no NaN or infinity, so those become strings."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, Word):
        return value.value
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {key: plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    raise TypeError(f"{type(value).__name__} has no JSON form")


def one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def readable(value: Any, indent: int = 0, lead: int = 0, width: int = 110) -> str:
    """JSON for people to edit: whatever fits on a line stays on one."""
    flat = one_line(value)
    if indent + lead + len(flat) < width or not isinstance(value, (dict, list)) or not value:
        return flat
    if isinstance(value, dict):
        heads = [f"{one_line(key)}: " for key in value]
        items = list(value.values())
        ends = "{}"
    elif any(isinstance(item, (dict, list)) for item in value):
        heads = [""] * len(value)
        items = value
        ends = "[]"
    else:
        return flat
    lines = (
        " " * (indent + 2) + head + readable(item, indent + 2, len(head), width)
        for head, item in zip(heads, items, strict=True)
    )
    return ends[0] + "\n" + ",\n".join(lines) + "\n" + " " * indent + ends[1]
