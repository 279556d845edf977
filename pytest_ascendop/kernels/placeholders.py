"""`{M}`, `{T}` and `{alpha}` in a command's arguments, environment and paths."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..model import AscendError, Case, Command
from ..text.wording import suggestion

_PLACEHOLDER = re.compile(r"\{\{|\}\}|(?<!\$)\{([^\W\d]\w*)\}")


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_spelled, value))
    return str(int(value)) if isinstance(value, bool) else str(value)


def values_of(case: Case) -> dict[str, str]:
    named = {"soc": case.soc.partition(":")[0], **case.attrs, **case.types, **case.dims}
    return {name: _spelled(value) for name, value in named.items()}


def names_in(program: Command) -> set[str]:
    return set(re.findall(r"\{(\w+)\}", json.dumps(vars(program), ensure_ascii=False)))


def fill(text: str, values: Mapping[str, str]) -> str:
    """`{{` and `}}` give braces, and a shell's `${NAME}` is left alone."""

    def substitute(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        if match[1] not in values:
            raise AscendError(f"kernel: unknown placeholder {match[0]} in {text!r}; {suggestion(match[1], values)}")
        return values[match[1]]

    return _PLACEHOLDER.sub(substitute, text)
