"""What the readers of tensor files share. A small file can claim a huge tensor, so its header is read first."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import IO, Any, Protocol

import numpy as np

from ..model import AscendError, Shape
from .arrays import spans
from .dtypes import Array, DType


class Choose(Protocol):
    def __call__(self, keys: Collection[str], outermost: Collection[str] = ()) -> str:
        """Picks one of a file's keys. Where they nest, a lone one among the `outermost` may serve as the default."""


_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Stored:
    """A tensor in an open file."""

    shape: Shape
    dtype: DType
    load: Callable[[], Array]
    is_guessed: bool = False
    """The file gives only the size of an element, and `dtype` is the likeliest type of that size."""

    def __post_init__(self) -> None:
        if not are_counts(self.shape):
            raise AscendError("its shape is not a list of sizes")


def are_counts(values: Any) -> bool:
    return isinstance(values, tuple) and all(type(value) is int and value >= 0 for value in values)


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # With any other method, zipfile unpacks without limit however little is asked for.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise AscendError("it is compressed by a method other than deflate")
    return archive.open(name)


def read_array(stream: IO[bytes], dtype: np.dtype[Any], count: int) -> Array:
    octets = np.empty(count * dtype.itemsize, np.uint8)
    for span in spans(octets.size, _PIECE_BYTES):
        piece = stream.read(span.stop - span.start)
        if len(piece) < span.stop - span.start:
            raise AscendError("it ends before its tensor does")
        octets[span] = np.frombuffer(piece, np.uint8)
    return octets.view(dtype)
