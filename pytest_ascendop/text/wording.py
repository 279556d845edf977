"""Phrases that messages share."""

from __future__ import annotations

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any


def suggestion(found: str, known: Iterable[str]) -> str:
    """What to say after an unknown name: the nearest known one, and the choices."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(found.lower()[:100], by_lower, n=1)
    guess = f"did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Accepted: {', '.join(by_lower.values()) or 'nothing here'}"


def brief(value: Any, width: int = 60) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= width else text[: width - 1] + "…"


def shape_text(shape: Sequence[int | str]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: list[str], shown: int) -> str:
    listed = ", ".join(names[:shown])
    return f"{listed} and {len(names) - shown} more" if len(names) > shown else listed


def byte_size(size: int) -> str:
    if size >= 1 << 70:
        return "over a billion TiB"
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{size / (1 << shift):,.1f} {unit}"
    return counted(size, "byte")


_between = lru_cache(maxsize=256)(os.path.relpath)
"""For absolute paths alone, whose answer does not depend on the working folder."""


def relative(path: Path, root: Path) -> str:
    """A path as reports show it: the same in every checkout."""
    if path.is_absolute() and root.is_absolute():
        return _between(path, root)
    return os.path.relpath(path, root)


def slug(text: str) -> str:
    """One safe path component. Different texts stay different, whatever was replaced or cut."""
    safe = re.sub(r"[^\w=-]+", "_", text).strip("_-")[:60]
    if safe and safe == text:
        return safe
    return f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")


def printable(text: str) -> str:
    """Text without control characters or lone surrogates, which break terminals and node IDs."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
