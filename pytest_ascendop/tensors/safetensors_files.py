"""Reads .safetensors: the length of a JSON header, that header, and then the tensors' bytes."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path

from ..model import AscendError
from .dtypes import DType, dtype_named
from .stored import Choose, Stored, read_array

_LENGTH_BYTES = 8
_PREFIXES = {"F8_E4M3": "float8_e4m3fn", "F8_": "float8_", "I": "int", "U": "uint"}
"""How we spell the start of each dtype code that is not already one of our aliases. The first match counts."""


def _dtype(code: str) -> DType:
    for prefix, spelled in _PREFIXES.items():
        if code.startswith(prefix):
            return dtype_named(spelled + code.removeprefix(prefix))
    return dtype_named(code)


@contextlib.contextmanager
def open_safetensors(path: Path, choose: Choose) -> Iterator[Stored]:
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
        if length > path.stat().st_size:
            raise AscendError("its header is longer than the file")
        header = json.loads(stream.read(length))
        entry = header[choose([key for key in header if key != "__metadata__"])]
        start, stop = entry["data_offsets"]
        dtype = _dtype(entry["dtype"])
        shape = tuple(entry["shape"])
        stored = Stored(shape, dtype, lambda: read_array(stream, dtype.numpy, math.prod(shape)).reshape(shape))
        if start < 0 or stop - start != math.prod(shape) * dtype.itemsize:
            raise AscendError("its offsets do not match its shape")
        stream.seek(_LENGTH_BYTES + length + start)
        yield stored
