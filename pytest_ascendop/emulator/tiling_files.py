"""Reads tilings from a CANN log, a tiling.bin or JSON."""

from __future__ import annotations

import re
import struct
from pathlib import Path

from ..model import AscendError
from ..text import strict_json
from ..text.files import decode, read_bytes
from .tiling import ALIASES, FIELDS, parse_tiling

_MAX_LOG_BYTES = 512 << 20
_STRUCT = struct.Struct(f"<{len(FIELDS)}i")
_QUANT_BYTES = 240
_QUANT_OFFSET = 40
"""A file of that size is taken for a quantised operator's tiling, with a TCubeTiling at this offset."""
_ENTRY = re.compile(r"MatmulTiling\s*[:：]\s*(\w+)\s*=\s*([^\s\x1b]*)", re.IGNORECASE)
_PROCESS = re.compile(r"\((\d+),")
_BY_LOWER_CASE = {name.lower(): name for name in (*FIELDS, *ALIASES)}


def _from_log(text: str) -> list[dict[str, int]]:
    """A field seen twice starts the next tiling. Processes that share a log are kept apart."""
    tilings: list[dict[str, int]] = []
    current: dict[str, dict[str, int]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        entry = _ENTRY.search(line)
        name = _BY_LOWER_CASE.get(entry[1].lower()) if entry else None
        if entry is None or name is None:
            continue
        if not re.fullmatch(r"-?\d{1,10}", entry[2]):
            raise AscendError(f"line {number}: {name} is {entry[2][:20]!r}; expected a whole number")
        process = "".join(_PROCESS.findall(line[: entry.start()])[:1])
        if process not in current or name in current[process]:
            current[process] = {}
            tilings.append(current[process])
        current[process][name] = int(entry[2])
    if not tilings:
        raise AscendError(
            "it has no 'MatmulTiling: KEY = VALUE' line, and is neither JSON nor a 200-byte tiling.bin. To get "
            "the log, run with ASCEND_GLOBAL_LOG_LEVEL=1 and ASCEND_SLOG_PRINT_TO_STDOUT=1"
        )
    return tilings


def _from_json(text: str) -> list[dict[str, int]]:
    document = strict_json.loads(text)
    entries = document if isinstance(document, list) else [document]
    tilings = [entry.get("tiling", entry) if isinstance(entry, dict) else None for entry in entries]
    if not tilings or not all(isinstance(tiling, dict) for tiling in tilings):
        raise AscendError("expected an object of TCubeTiling fields, or a list of them")
    return tilings  # type: ignore[return-value]


def read_tilings(path: Path) -> list[dict[str, int]]:
    raw = read_bytes(path, _MAX_LOG_BYTES)
    suffix = path.suffix.lower()
    is_text = suffix in (".json", ".log", ".txt")
    if not is_text and len(raw) in (_STRUCT.size, _QUANT_BYTES) and b"\0\0" in raw:
        values = _STRUCT.unpack_from(raw, _QUANT_OFFSET if len(raw) == _QUANT_BYTES else 0)
        return [dict(zip(FIELDS, values, strict=True))]
    if suffix == ".bin":
        raise AscendError(f"it has {len(raw)} bytes; a TCubeTiling has {_STRUCT.size}")
    text = decode(raw, lenient=True)
    is_json = suffix == ".json" or (re.match(r"\s*(\[\s*)?\{", text) and not _ENTRY.search(text))
    tilings = _from_json(text) if is_json else _from_log(text)
    return [parse_tiling(tiling) for tiling in tilings]
