"""Writes cases back out as case files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ..functions.calling import with_lists
from ..functions.locating import build_folder, find, may_be_project_file
from ..model import Case, Json, TensorSpec
from ..tensors.files import split_key
from ..text import strict_json
from ..text.files import write_atomically
from ..text.wording import relative
from .load import VERSION
from .specs import IN_PLACE_KEYS

_PLAIN_KEYS = (
    *("note", "marks", "dims", "types", "attrs", "seed", "kernel", "reference", "benchmark", "rule", "expect"),
    *("soc", "tiling", "template", "fault", "repeat", "timeout", "search", "prepare"),
)
_HOLDS_ADDRESS = ("torch", "cann_bench", "ttk", "msopst", "function")
_DEFAULTS = {field.name: field.default for field in fields(Case)}


def _tensor_entry(spec: TensorSpec) -> Json:
    optional = {
        "format": spec.format != "ND" and spec.format,
        "c0": spec.format == "NZ" and spec.c0,
        "transposed": spec.transposed,
        "offset": spec.written_offset or spec.offset,
        "packed": spec.packed,
        "data": spec.data,
        "rule": spec.rule,
    }
    entry: Json = {"shape": list(spec.sizes or spec.shape), "dtype": spec.dtype}
    if strides := spec.written_strides or spec.strides:
        entry["strides"] = list(strides)
    if not spec.compare:
        entry["compare"] = False
    return {**entry, **{key: value for key, value in optional.items() if value}}


def _tensor_entries(case: Case) -> Json:
    inputs = {name: _tensor_entry(spec) for name, spec in case.inputs.items()}
    outputs = {name: _tensor_entry(spec) for name, spec in case.outputs.items()}
    for name in inputs.keys() & outputs.keys():
        outputs[name] = {key: value for key, value in outputs[name].items() if key in IN_PLACE_KEYS}
    return {"inputs": with_lists(inputs), "outputs": with_lists(outputs)}


def case_entry(case: Case) -> Json:
    """The entry that loads as `case`, with nothing that a default would give."""
    values = {key: getattr(case, key) for key in _PLAIN_KEYS}
    # As lists of one, so that the case keeps its ID.
    expanded = set(re.findall(r"[\[,]([^=,]+)=", case.parameters))
    for table in ("dims", "types"):
        values[table] = {name: [x] if name in expanded else x for name, x in values[table].items()}
    # A swept attribute that has since been replaced is written as a plain one.
    sweep = {name: [x] for name, x in case.sweep.items() if case.attrs.get(name) == x}
    values["attrs"] = {name: x for name, x in case.attrs.items() if name not in sweep}
    values["sweep"] = sweep
    entry = {key: value for key, value in values.items() if value not in (_DEFAULTS[key], {}, None)}
    if case.names_soc:
        entry["soc"] = case.soc
    return strict_json.plain({"name": case.name, **entry, **_tensor_entries(case)})  # type: ignore[no-any-return]


def document_of(op: str, entries: Sequence[Json], defaults: Json | None = None) -> Json:
    return {"version": VERSION, "op": op, **({"defaults": defaults} if defaults else {}), "cases": list(entries)}


def save_document(path: Path, document: Json) -> None:
    write_atomically(path, strict_json.readable(document) + "\n")


@dataclass(frozen=True)
class Mover:
    """Rewrites a path found under `bases`: relative to `anchor` if it lies within, and otherwise absolute.

    With `always_relative`, a relative path stays relative, for a file that will move with its project.
    """

    bases: Sequence[Path]
    anchor: Path
    always_relative: bool = False

    def path(self, address: str) -> str:
        name, key = split_key(address)
        found = find(name, self.bases)
        if found is None:
            return address
        # Links stay unresolved: a virtual environment's python is one.
        path = Path(os.path.abspath(found))
        is_near = (self.always_relative and not os.path.isabs(name)) or path.is_relative_to(self.anchor)
        return (relative(path, self.anchor) if is_near else str(path)) + (f"#{key}" if key else "")

    def _command(self, spec: Json) -> Json:
        """A build keeps its folder, and with it the meaning of every word that is found there."""
        folder = [build_folder(spec, self.bases)] if "build" in spec else []
        moved = [
            self.path(word) if may_be_project_file(word, spec) and not find(word, folder) else word
            for word in spec["command"]
        ]
        # A bare program name is looked up on PATH, so a moved one keeps a slash.
        moved[0] = f"./{moved[0]}" if "/" in spec["command"][0] and "/" not in moved[0] else moved[0]
        extras = {"copy": list(map(self.path, spec["copy"]))} if "copy" in spec else {}
        return {**spec, "command": moved, **extras, **({"build_dir": self.path(str(folder[0]))} if folder else {})}

    def spec(self, spec: Any) -> Any:
        """A `kernel` or `reference` value with each of its paths rewritten."""
        if isinstance(spec, str):
            source, colon, name = spec.rpartition(":")
            return self.path(source) + colon + name if source.endswith(".py") else spec
        if not isinstance(spec, dict):
            return spec
        if "command" in spec:
            return self._command(spec)
        if "files" in spec:
            return {**spec, "files": {name: self.path(path) for name, path in spec["files"].items()}}
        return {key: self.spec(x) if key in _HOLDS_ADDRESS else x for key, x in spec.items()}


def relocated(case: Case, anchor: Path, *, always_relative: bool = False) -> Case:
    """`case` with paths that work from a case file in `anchor`, or anywhere if that is the project's root."""
    move = Mover(case.bases, anchor, always_relative)
    inputs = {
        name: replace(spec, data={**spec.data, "file": move.path(spec.data["file"])})
        if spec.data and "file" in spec.data
        else spec
        for name, spec in case.inputs.items()
    }
    specs = {key: move.spec(getattr(case, key)) for key in ("kernel", "reference", "benchmark", "prepare")}
    return replace(case, inputs=inputs, **specs)


def save_case(path: Path, case: Case) -> None:
    save_document(path, document_of(case.op, [case_entry(case)]))
