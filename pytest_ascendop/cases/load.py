"""Reads a case file. Nothing here raises: a bad file or case becomes a Case with a `problem`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..model import AscendError, Case, Json
from ..text import strict_json
from ..text.files import read_text
from ..text.schemas import validate
from ..text.wording import relative
from .build import build, identify
from .expand import expand, expansion_size, merge

VERSION = 1
MAX_CASES = 200_000
MAX_NAME_LENGTH = 500
"""As in the schema."""
_MAX_DIGITS_SHOWN = 30


def where(case: Case) -> str:
    """How an error message names a case."""
    if case.source is None:
        return f"case {case.label!r}"
    return relative(case.source, case.root) + (f", case {case.label!r}" if case.op else "")


def _broken(case: Case, problem: object) -> Case:
    return replace(case, problem=f"{where(case)}: {problem}")


def _check_envelope(document: Any) -> None:
    if isinstance(document, list) and document and isinstance(document[0], dict) and "case_name" in document[0]:
        raise AscendError("this is an msopst case file; convert it with 'ascendop import'")
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise AscendError(f"version {version} needs a newer pytest-ascendop; this one reads version {VERSION}")
    validate(document, "case", "file")
    validate(document.get("defaults", {}), "case", "case", ("defaults",))


def _entries(document: Json, stub: Case) -> Iterator[tuple[Case, Json | None]]:
    """Each entry as a named stub and its merged settings, which are None where it is invalid."""
    for position, entry in enumerate(document["cases"]):
        name = entry.get("name") if isinstance(entry, dict) else None
        is_named = isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH
        named = replace(stub, name=str(name) if is_named else f"{stub.name}#{position + 1}")
        try:
            validate(entry, "case", "case")
            if not is_named:
                raise AscendError("missing key 'name'")
        except AscendError as error:
            yield _broken(named, error), None
        else:
            yield named, merge(document.get("defaults", {}), entry)


def _expanded(merged: Json, stub: Case) -> Iterator[Case]:
    for dims, types, sweep, expanded in expand(merged):
        case = identify(merged, dims, types, sweep, expanded, stub)
        try:
            yield build(merged, case)
        except AscendError as error:
            # A skipped case may be a placeholder for one that cannot be written down yet.
            yield case if case.skip else _broken(case, error)


def cases_of(document: Any, source: Path, root: Path) -> list[Case]:
    whole_file = Case("", relative(source, root), source=source, root=root)
    try:
        _check_envelope(document)
        if (total := len(document["cases"])) > MAX_CASES:
            raise AscendError(f"it has {total:,} cases; the limit is {MAX_CASES:,}")
    except AscendError as error:
        return [_broken(whole_file, error)]
    entries = list(_entries(document, replace(whole_file, op=document["op"], name=source.stem)))
    sizes = [1 if merged is None else expansion_size(merged) for _, merged in entries]
    if (total := sum(size for size in sizes if size <= MAX_CASES)) > MAX_CASES:
        return [_broken(whole_file, f"it expands to {total:,} cases; the limit is {MAX_CASES:,}")]
    cases = []
    for (stub, merged), size in zip(entries, sizes, strict=True):
        if size > MAX_CASES:
            shown = f"{size:,}" if size < 10**_MAX_DIGITS_SHOWN else f"over 10**{_MAX_DIGITS_SHOWN}"
            cases.append(_broken(stub, f"it expands to {shown} cases; the limit is {MAX_CASES:,}"))
        elif merged is None:
            cases.append(stub)
        else:
            cases.extend(_expanded(merged, stub))
    return cases


def load_cases(source: Path, root: Path) -> list[Case]:
    try:
        document = strict_json.loads(read_text(source))
    except AscendError as error:
        return [_broken(Case("", relative(source, root), source=source, root=root), error)]
    return cases_of(document, source, root)


def refuse_duplicates(cases: Iterable[Case]) -> Iterator[Case]:
    """Reports are keyed by ID, so a repeat becomes an error under an ID of its own."""
    first: dict[str, Case] = {}
    repeats: dict[str, int] = {}
    for case in cases:
        if first.setdefault(case.id, case) is case:
            yield case
            continue
        repeats[case.id] = repeats.get(case.id, 1) + 1
        broken = _broken(case, f"duplicate ID {case.id!r}, first used by {where(first[case.id])}; rename one")
        yield replace(broken, parameters=f"{case.parameters}#{repeats[case.id]}")
