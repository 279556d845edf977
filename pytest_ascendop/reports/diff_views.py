"""A diff as text, Markdown or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model import Json
from ..text.wording import counted, printable
from .diff import HEADINGS, Change, added_failures, has_regression, has_worse_case, is_incomplete

_LISTED = 50


def _sections(changes: list[Change]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Under each heading, (case, detail). A setting that changed for many cases is given once."""
    for kind, heading in HEADINGS.items():
        rows = [(change.id, change.detail) for change in changes if change.kind == kind]
        title = f"{heading} ({len(rows)})"
        if kind == "changed":
            by_detail: dict[str, list[str]] = {}
            for case_id, detail in rows:
                by_detail.setdefault(detail, []).append(case_id)
            rows = [(ids[0] if len(ids) == 1 else counted(len(ids), "case"), x) for x, ids in by_detail.items()]
        if len(rows) > _LISTED:
            rows = [*rows[:_LISTED], ("…", f"and {len(rows) - _LISTED} more; the JSON form lists all")]
        if rows:
            yield title, [(printable(case_id), printable(detail)) for case_id, detail in rows]


def verdict_text(changes: list[Change]) -> str:
    sentences = []
    if is_incomplete(changes):
        sentences.append("Incomplete: the new run did not finish cleanly.")
    if has_worse_case(changes):
        sentences.append("Regression: a case fails, lost accuracy or no longer runs.")
    if count := added_failures(changes):
        failures = f"{counted(count, 'added case')} {'fails' if count == 1 else 'fail'}."
        sentences.append(failures if sentences else f"No regression, but {failures}")
    return " ".join(sentences) or "No regression."


def diff_text(changes: list[Change]) -> str:
    sections = [f"{title}:\n" + "".join(f"  {a}: {b}\n" for a, b in rows) for title, rows in _sections(changes)]
    return "".join(sections) + verdict_text(changes)


def _escaped(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "&#64;")
    return re.sub(r"[\\`*|~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def diff_markdown(changes: list[Change]) -> str:
    sections = [
        f"### {title}\n\n| Case | Change |\n|---|---|\n"
        + "".join(f"| {_escaped(a)} | {_escaped(b)} |\n" for a, b in rows)
        for title, rows in _sections(changes)
    ]
    return "\n".join([f"**{verdict_text(changes)}**\n", *sections]).rstrip()


def diff_json(changes: list[Change]) -> Json:
    by_kind = {kind: [{"id": x.id, "detail": x.detail} for x in changes if x.kind == kind] for kind in HEADINGS}
    return {"regression": has_regression(changes), **by_kind}
