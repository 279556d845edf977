"""A foreign file to a case file."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ...model import AscendError, Json
from ...text.files import decode, read_bytes
from ...text.strict_json import plain
from ...text.wording import relative
from ..load import MAX_NAME_LENGTH, cases_of
from ..write import document_of
from . import cann_bench, msopst, ttk
from .entries import operator_name, to_entry
from .foreign import Foreign
from .options import Options
from .tables import find_header

TTK_ONLY = "--golden and --compare are for a TTK CSV, and this is none"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How .xlsx and .xls files begin."""
_CAUSES_SHOWN = 20


@dataclass(frozen=True)
class Imported:
    document: Json
    refused: dict[str, str]
    """Cases that stay in the document only as skipped placeholders, each with the cause."""
    dropped: dict[str, list[str]]
    """What was not carried over, with the cases that had it."""


def _foreign_cases(options: Options) -> list[Foreign]:
    source = options.source
    raw = read_bytes(source)
    if raw.startswith(_WORKBOOK_MAGIC):
        raise AscendError("it is a workbook; save the sheet as CSV")
    text = decode(raw)
    is_json = source.suffix.lower() == ".json"
    if not is_json and find_header(text, ttk.MARKER):
        return list(ttk.read_cases(text, options))
    if options.golden or options.close:
        raise AscendError(TTK_ONLY)
    if not is_json and find_header(text, cann_bench.MARKER):
        return list(cann_bench.read_cases(text))
    if is_json or re.match(r"\s*[\[{]", text):
        return list(msopst.read_cases(text, options))
    raise AscendError(
        f"expected msopst JSON, a TTK CSV (with a {ttk.MARKER} column) or a cann-bench CSV (with {cann_bench.MARKER})"
    )


def _entry(case: Foreign, op: str, source: Path, target: Path) -> Json:
    if case.problem:
        raise AscendError(case.problem)
    entry: Json = plain(to_entry(case, op))
    for data in (tensor.get("data", {}) for tensor in entry["inputs"].values() if isinstance(tensor, dict)):
        if "file" in data:
            data["file"] = relative(source.parent / data["file"], target.parent)
    (loaded,) = cases_of(document_of(op, [entry]), target, target.parent)
    if loaded.problem:
        raise AscendError(loaded.problem.partition(": ")[2])
    return entry


def _picked_operator(cases: list[Foreign], asked: str | None) -> str | None:
    """Which of the file's operators is imported."""
    ops = list(dict.fromkeys(operator_name(case.op) for case in cases if case.op and not case.problem))
    if asked and operator_name(asked) in ops:
        return operator_name(asked)
    if len(ops) > 1:
        raise AscendError(f"it has cases for {', '.join(ops)}, and a case file is for one; choose with --op")
    if not ops and asked is None and not all(case.problem for case in cases):
        raise AscendError("it names no operator; give one with --op")
    return ops[0] if ops else None


def import_file(
    source: Path, target: Path, op: str | None = None, golden: Path | None = None, close: bool = False
) -> Imported:
    """`op` names the operator in the result. In a file of several operators it picks one."""
    cases = _foreign_cases(Options(source, target, golden, close))
    picked = _picked_operator(cases, op)
    our_op = op or picked or ""
    entries = []
    refused = {}
    dropped: dict[str, list[str]] = {}
    uses: Counter[str] = Counter()
    for case in cases:
        uses[case.name] += 1
        if uses[case.name] > 1:
            case.dropped.append(f"the repeated name {case.name} (numbered)")
            case.name += f"_repeat{uses[case.name]}"
        if case.op and not case.problem and operator_name(case.op) != picked:
            dropped.setdefault(f"the cases for {operator_name(case.op)}", []).append(case.name)
            continue
        try:
            entries.append(_entry(case, our_op, source, target))
        except AscendError as error:
            refused[case.name] = str(error)
            entries.append({"name": case.name[:MAX_NAME_LENGTH], "skip": f"not imported: {error}"})
            continue
        for what in dict.fromkeys(case.dropped):
            dropped.setdefault(what, []).append(case.name)
    if len(refused) == len(entries):
        causes = "".join(f"\n  {name}: {cause}" for name, cause in list(refused.items())[:_CAUSES_SHOWN])
        raise AscendError(f"no case can be imported{causes}" if causes else "it has no cases")
    return Imported(document_of(our_op, entries), refused, dropped)
