"""Reads .npy and .npz. NumPy's own reader allocates before a shape can be checked, and cannot load float8."""

from __future__ import annotations

import ast
import contextlib
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ..model import AscendError
from .dtypes import Array, dtype_named, numpy_dtype
from .stored import Choose, Stored, open_member, read_array

_MAX_HEADER_BYTES = 10_000
"""As in NumPy's own reader, since parsing a long literal can take much time and memory."""
_LENGTH_BYTES = {1: 2, 2: 4, 3: 4}
"""The width of the header's length, by the format's major version."""
_UNNAMED_DTYPES = {"V2": "bfloat16", "V1": "float8_e4m3fn", "f1": "float8_e5m2"}
"""What NumPy writes for the dtypes that it has no name for."""


def _read_header(stream: IO[bytes]) -> Stored:
    major, _ = np.lib.format.read_magic(stream)
    length = int.from_bytes(stream.read(_LENGTH_BYTES[major]), "little")
    if length > _MAX_HEADER_BYTES:
        raise AscendError("its header is too long")
    header = ast.literal_eval(stream.read(length).decode())
    shape = header["shape"]
    code = header["descr"]
    unnamed = _UNNAMED_DTYPES.get(str(code).lstrip("<|"))
    written = numpy_dtype(unnamed) if unnamed else np.dtype(code)

    def load() -> Array:
        flat = read_array(stream, written, math.prod(shape))
        return flat.reshape(shape, order="F" if header["fortran_order"] else "C")

    return Stored(shape, dtype_named(written.name), load, is_guessed=str(code).endswith("V1"))


@contextlib.contextmanager
def open_npy(path: Path, choose: Choose) -> Iterator[Stored]:
    with path.open("rb") as stream:
        yield _read_header(stream)


@contextlib.contextmanager
def open_npz(path: Path, choose: Choose) -> Iterator[Stored]:
    with zipfile.ZipFile(path) as archive:
        key = choose([name.removesuffix(".npy") for name in archive.namelist()])
        with open_member(archive, f"{key}.npy") as stream:
            yield _read_header(stream)
