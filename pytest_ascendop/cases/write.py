"""Writes cases back out as case files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..functions import find, may_be_project_file
from ..model import Case, Json, TensorSpec
from ..tensors.files import split_key
from ..text import strict_json
from ..text.files import write_atomically
from ..text.wording import relative
from .load import VERSION

Move = Callable[[str], str]

_PLAIN_KEYS = (
    *("note", "marks", "dims", "types", "attrs", "seed", "kernel", "reference", "benchmark", "rule", "expect"),
    *("soc", "tiling", "template", "fault", "repeat", "timeout", "search"),
)
_DEFAULTS = {field.name: field.default for field in fields(Case)}


def _tensor_entry(spec: TensorSpec) -> Json:
    optional = {
        "format": spec.format != "ND" and spec.format,
        "transposed": spec.transposed,
        "data": spec.data,
        "rule": spec.rule,
    }
    entry = {"shape": list(spec.sizes or spec.shape), "dtype": spec.dtype}
    return {**entry, **{key: value for key, value in optional.items() if value}}


def case_entry(case: Case) -> Json:
    """The entry that loads as `case`, with nothing that a default would give."""
    values = {key: getattr(case, key) for key in _PLAIN_KEYS}
    entry = {key: value for key, value in values.items() if value not in (_DEFAULTS[key], {}, None)}
    tensors = {
        group: {name: _tensor_entry(spec) for name, spec in getattr(case, group).items()}
        for group in ("inputs", "outputs")
    }
    return strict_json.plain({"name": case.name, **entry, **tensors})  # type: ignore[no-any-return]


def document_of(op: str, entries: Sequence[Json], defaults: Json | None = None) -> Json:
    return {"version": VERSION, "op": op, **({"defaults": defaults} if defaults else {}), "cases": list(entries)}


def save_document(path: Path, document: Json) -> None:
    write_atomically(path, strict_json.readable(document) + "\n")


def mover(bases: Sequence[Path], anchor: Path, *, always_relative: bool = False) -> Move:
    """Rewrites a path found under `bases`: relative to `anchor` if it lies within, and otherwise absolute.

    With `always_relative`, a relative path stays relative, for a file that will move with its project.
    """

    def move(address: str) -> str:
        name, key = split_key(address)
        path = find(name, bases)
        if path is None:
            return address
        # Links stay unresolved: a virtual environment's python is one.
        path = Path(os.path.abspath(path))
        is_near = always_relative and not os.path.isabs(name)
        moved = relative(path, anchor) if is_near or path.is_relative_to(anchor) else str(path)
        return f"{moved}#{key}" if key else moved

    return move


def move_spec(spec: Any, move: Move) -> Any:
    """A `kernel` or `reference` value with each of its paths rewritten."""
    if isinstance(spec, str):
        source, colon, name = spec.rpartition(":")
        return move(source) + colon + name if source.endswith(".py") else spec
    if not isinstance(spec, dict):
        return spec

    def move_words(words: list[str]) -> list[str]:
        # A bare program name is looked up on PATH, so a moved one keeps a slash.
        moved = [move(word) if may_be_project_file(word, spec) else word for word in words]
        return [f"./{moved[0]}" if "/" in words[0] and "/" not in moved[0] else moved[0], *moved[1:]]

    movers: dict[str, Callable[[Any], Any]] = {
        "torch": lambda function: move_spec(function, move),
        "files": lambda files: {name: move(path) for name, path in files.items()},
        "copy": lambda paths: [move(path) for path in paths],
        "command": move_words,
        "build": move_words,
    }
    return {key: movers[key](value) if key in movers else value for key, value in spec.items()}


def relocated(case: Case, anchor: Path, *, always_relative: bool = False) -> Case:
    """`case` with paths that work from a case file in `anchor`, or anywhere if that is the project's root."""
    move = mover(case.bases, anchor, always_relative=always_relative)
    inputs = {
        name: replace(spec, data={**spec.data, "file": move(spec.data["file"])})
        if spec.data and "file" in spec.data
        else spec
        for name, spec in case.inputs.items()
    }
    specs = {key: move_spec(getattr(case, key), move) for key in ("kernel", "reference", "benchmark")}
    return replace(case, inputs=inputs, **specs)


def save_case(path: Path, case: Case) -> None:
    save_document(path, document_of(case.op, [case_entry(case)]))
