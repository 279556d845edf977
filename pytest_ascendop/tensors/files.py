"""Tensor files: raw .bin, .npy, .npz, .safetensors and .pt. None is ever unpickled."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..functions.locating import locate
from ..model import AscendError, Stage, TensorSpec
from ..text.wording import shape_text, suggestion
from .arrays import as_array, octets_of
from .dtypes import Array, dtype_named, dtype_of
from .guards import Window, place, window_for
from .layouts import stored_dtype, stored_shape, to_logical, to_stored
from .numpy_files import open_npy, open_npz
from .rounding import cast, widen
from .safetensors_files import open_safetensors
from .stored import Stored
from .torch_files import open_pt

_COMMON_DTYPES = ("float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64")
_READERS = {
    ".npy": open_npy,
    ".npz": open_npz,
    ".safetensors": open_safetensors,
    ".pt": open_pt,
    ".pth": open_pt,
}


def split_key(address: str) -> tuple[str, str | None]:
    """'weights.npz#w' is tensor 'w' of the file 'weights.npz'."""
    name, mark, key = address.rpartition("#")
    return (name, key) if mark and Path(name).suffix.lower() in _READERS else (address, None)


def describes_itself(address: str) -> bool:
    return Path(split_key(address)[0]).suffix.lower() in _READERS


@contextlib.contextmanager
def open_described(address: str, name: str, bases: Sequence[Path], stage: Stage) -> Iterator[Stored]:
    """A tensor in a file that has its own shape and dtype. Nothing is unpacked until it is loaded."""
    file, key = split_key(address)
    path = locate(file, bases, stage)

    def choose(keys: Collection[str], outermost: Collection[str] = ()) -> str:
        candidates = outermost or keys
        is_named = any(f"{known}.".startswith(f"{name}.") for known in keys)
        is_lone = len(keys) == 1 or (len(candidates) == 1 and not is_named)
        wanted = key or (next(iter(candidates)) if is_lone else name)
        if wanted not in keys:
            raise AscendError(f"it has no tensor {wanted!r}; name one as {file}#KEY. {suggestion(wanted, keys)}")
        return wanted

    try:
        with _READERS[path.suffix.lower()](path, choose) as stored:
            yield stored
    except Exception as error:  # A damaged file can make these readers raise nearly anything.
        cause = str(error) if isinstance(error, AscendError) else f"{type(error).__name__}: {error}"
        raise AscendError(f"{file} cannot be read as {path.suffix}: {cause}", stage) from None


def _window(spec: TensorSpec) -> Window:
    """A raw file holds the whole buffer of a view."""
    return window_for(stored_shape(spec), spec.strides, spec.offset)


def stored_bytes(spec: TensorSpec) -> int:
    return _window(spec).size * stored_dtype(spec).itemsize


def _what_would_fit(spec: TensorSpec, size: int) -> Iterator[str]:
    """Changes to `spec` that would make it take `size` bytes."""
    for name in _COMMON_DTYPES:
        if stored_bytes(replace(spec, dtype=name, packed=None)) == size:
            yield f"dtype {name}"
    for layout in ("ND", "ND_ALIGN", "NZ"):
        # A layout may need more axes, or whole words.
        with contextlib.suppress(AscendError):
            if stored_bytes(replace(spec, format=layout)) == size:
                yield "format ND" if layout == "ND" else f"format {layout} (with its padding)"
    if len(spec.shape) >= 2 and spec.format == "ND" and (expected := stored_bytes(spec)):
        for axis, noun in ((-2, "rows"), (-1, "columns")):
            count, left = divmod(size * spec.shape[axis], expected)
            if count and not left and count < 2 * spec.shape[axis]:
                yield f"{count} {noun} instead of {spec.shape[axis]}"


def _wrong_size(address: str, spec: TensorSpec, size: int) -> str:
    expected = stored_bytes(spec)
    described = f"{spec.dtype} {shape_text(spec.shape)} in {spec.format}"
    if spec.strides or spec.offset:
        described += ", with the whole buffer that it is a view of"
    sentences = [f"{address} has {size} bytes; expected {expected} for {spec.name!r} ({described})."]
    fits = list(_what_would_fit(spec, size)) if size else []
    if fits:
        sentences.append(f"That size would fit: {'; '.join(fits)}.")
    if size < expected:
        sentences.append("Or it may have been cut short." if fits else "It may have been cut short.")
    return " ".join(sentences)


def _read_raw(address: str, spec: TensorSpec, bases: Sequence[Path], stage: Stage) -> Array:
    path = locate(address, bases, stage)
    try:
        if not path.is_file():
            raise AscendError(f"{address} is not a file", stage)
        size = path.stat().st_size
        if size != stored_bytes(spec):
            raise AscendError(_wrong_size(address, spec, size), stage)
        octets = np.fromfile(path, np.uint8)
    except OSError as error:
        raise AscendError(f"{address} cannot be read: {error.strerror}", stage) from None
    return _window(spec).of(octets.view(stored_dtype(spec).numpy))


def _convert_exactly(array: Array, spec: TensorSpec, address: str, stage: Stage) -> Array:
    """Captures are often widened when saved. That is undone only if no value changes."""
    found = dtype_of(array)
    wanted = dtype_named(spec.dtype)
    if found == wanted:
        return array
    if wanted.name.startswith(("bfloat", "float8")) and not found.is_float and found.bits == wanted.bits:
        return array.view(wanted.numpy)
    converted = cast(array, wanted)
    if found.bits <= wanted.bits or not np.array_equal(widen(converted), widen(array), equal_nan=True):
        raise AscendError(
            f"{address} holds {found.name}, but {spec.name!r} is declared {wanted.name}; "
            f"declare {found.name}, or save it as {wanted.name}",
            stage,
        )
    return converted


def _as_words(array: Array, spec: TensorSpec, address: str, stage: Stage) -> Array:
    found = dtype_of(array)
    word = stored_dtype(spec)
    if found.name not in dtype_named(spec.dtype).words or found.bits != word.bits:
        raise AscendError(f"{address} holds {found.name}, but {spec.name!r} is packed in {word.name}", stage)
    return array


def read_tensor(
    address: str, spec: TensorSpec, bases: Sequence[Path], stage: Stage, *, any_dtype: bool = False
) -> Array:
    """The logical tensor in a file. With `any_dtype`, a file that describes itself keeps its precision."""
    if not describes_itself(address):
        return to_logical(np.asarray(_read_raw(address, spec, bases, stage), order="C"), spec)
    shape = stored_shape(spec)
    as_stored = (shape, (math.prod(shape),))
    with open_described(address, spec.name, bases, stage) as stored:
        array = as_array(stored.load(), "its content") if stored.shape in (*as_stored, spec.shape) else None
    if array is None:
        found = shape_text(stored.shape)
        raise AscendError(f"{address} has shape {found}; expected {shape_text(shape)} for {spec.name!r}", stage)
    declared = dtype_named(spec.dtype)
    if stored.is_guessed and declared.numpy.str.endswith("V1"):
        array = array.view(declared.numpy)
    if declared.words and array.shape in as_stored:
        return to_logical(_as_words(array, spec, address, stage).reshape(shape), spec)
    if not (any_dtype and dtype_of(array).is_float):
        array = _convert_exactly(array, spec, address, stage)
    return to_logical(array.reshape(shape), spec) if array.shape in as_stored else array


def write_raw(path: Path, stored: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(octets_of(stored).data)


def write_tensor(path: Path, logical: Array, spec: TensorSpec) -> None:
    write_raw(path, place(to_stored(logical, spec), spec.strides, spec.offset, margins=False).buffer)
