"""Reads tensors from a torch.save file without torch, and without unpickling.

The file's index is a pickle. Its opcodes are read as data: no name in it is imported or called.
"""

from __future__ import annotations

import contextlib
import math
import pickletools
import zipfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..model import AscendError
from .dtypes import Array, dtype_named
from .stored import Choose, Stored, are_counts, open_member, read_array

_MAX_INDEX_BYTES = 16 << 20
_MAX_KEY_CHARACTERS = 16 << 20
_MAX_DEPTH = 32
_MAX_NAME_CHARACTERS = 100
"""These four bound the work that a damaged index can cause."""
_SHOWN_NAME_CHARACTERS = 60
_SPARE_BYTES = 64 << 20
"""How much more may be unpacked for a strided view than the file, or the view itself, takes."""

_MARK = object()
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": (), "EMPTY_SET": None, "MARK": _MARK}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT", "GLOBAL"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8"),
}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_STORAGE_DTYPES = {"Char": "int8", "Byte": "uint8", "Short": "int16"}
_MAPPINGS = ("collections OrderedDict", "collections defaultdict")
_PARAMETERS = ("torch._utils _rebuild_parameter", "torch._utils _rebuild_parameter_with_state")
_NOT_TENSORS = (
    *("torch Size", "torch device", "numpy dtype", "numpy.core.multiarray scalar", "numpy._core.multiarray scalar"),
    *("_codecs encode", "__builtin__ set", "builtins set"),
)


@dataclass(frozen=True)
class _View:
    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_negated: bool


@dataclass(frozen=True)
class _Opaque:
    """An object that may be, or hold, the tensor that is wanted. It keeps its key, so that no other is taken for it."""

    maker: str


def _view(arguments: tuple[Any, ...], dtype: str | None = None, flags: Any = None) -> _View:
    (_, kind, storage, *_), offset, shape, strides = arguments[:4]
    if not (isinstance(storage, str) and are_counts((offset, *shape, *strides))):
        raise AscendError("its index is damaged")
    name = (dtype or kind).split()[1].removesuffix("Storage")
    is_negated = bool(flags and flags.get("neg"))
    return _View(storage, _STORAGE_DTYPES.get(name, name), offset, shape, strides, is_negated)


def _describe_call(name: Any, arguments: Any) -> Any:
    if not isinstance(name, str):
        return _Opaque("an object")
    if name in _MAPPINGS:
        return {}
    if name in _PARAMETERS:
        return arguments[0]
    if name == "torch._tensor _rebuild_from_type_v2" and arguments[1] == "torch Tensor":
        return _describe_call(arguments[0], arguments[2])
    # After the storage, offset, shape and strides come requires_grad and the hooks, and then what `_view` takes.
    if name == "torch._utils _rebuild_tensor_v2":
        return _view(arguments, None, *arguments[6:])
    if name == "torch._utils _rebuild_tensor_v3":
        return _view(arguments, *arguments[6:])
    if name == "torch_npu.utils.storage _rebuild_npu_tensor":
        # It saves a CPU copy. The last argument is the format to restore on the device, and not that of these bytes.
        return _view(arguments)
    return None if name in _NOT_TENSORS else _Opaque(name[:_SHOWN_NAME_CHARACTERS])


def _is_plain_key(key: Any) -> bool:
    """Hashing or printing a nested tuple can take without end."""
    parts = key if isinstance(key, tuple) else (key,)
    return len(parts) <= _MAX_DEPTH and all(isinstance(part, (str, int, float, type(None))) for part in parts)


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _pop_marked(stack: list[Any]) -> list[Any]:
    items = []
    while (item := stack.pop()) is not _MARK:
        items.append(item)
    return items[::-1]


def _read_index(pickled: bytes) -> Any:
    stack: list[Any] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        name = opcode.name
        if name in _LITERALS or name in _CONSTANTS:
            stack.append(_CONSTANTS.get(name, argument))
        elif name in ("EMPTY_DICT", "EMPTY_LIST"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name.startswith("TUPLE"):
            items = _pop(stack, _TUPLE_SIZES[name]) if name in _TUPLE_SIZES else _pop_marked(stack)
            stack.append(tuple(items))
        elif name in ("SETITEM", "SETITEMS"):
            items = _pop_marked(stack) if name == "SETITEMS" else _pop(stack, 2)
            pairs = zip(items[::2], items[1::2], strict=True)
            if isinstance(stack[-1], dict):
                stack[-1].update(pair for pair in pairs if _is_plain_key(pair[0]))
        elif name in ("APPEND", "APPENDS"):
            items = _pop_marked(stack) if name == "APPENDS" else [stack.pop()]
            if isinstance(stack[-1], list):
                stack[-1].extend(items)
        elif name in ("REDUCE", "NEWOBJ"):
            arguments = stack.pop()
            stack.append(_describe_call(stack.pop(), arguments))
        elif name == "STACK_GLOBAL":
            member = stack.pop()[:_MAX_NAME_CHARACTERS]
            module = stack.pop()[:_MAX_NAME_CHARACTERS]
            stack.append(" ".join((module, member)))
        elif name == "ADDITEMS":
            _pop_marked(stack)
        elif name == "BUILD":
            stack.pop()
        elif name not in ("PROTO", "FRAME", "BINPERSID", "STOP"):
            raise AscendError("it holds objects that only unpickling could load; save plain CPU tensors")
    return stack.pop()


def _entries(saved: Any) -> dict[str, _View | _Opaque]:
    """By dotted key. A lone tensor has the key '', a list's are numbered, and the shallower of two namesakes wins."""
    entries: dict[str, _View | _Opaque] = {}
    waiting: deque[tuple[str, Any, tuple[int, ...]]] = deque([("", saved, ())])
    characters = 0
    while waiting:
        key, value, parents = waiting.popleft()
        if isinstance(value, (_View, _Opaque)):
            entries.setdefault(key, value)
        elif isinstance(value, (dict, list, tuple)) and id(value) not in parents and len(parents) < _MAX_DEPTH:
            lineage = (*parents, id(value))
            for part, child in value.items() if isinstance(value, dict) else enumerate(value):
                child_key = f"{key}.{part}" if parents else str(part)
                # Containers that share their children can spell far more keys than the file has bytes.
                characters += len(child_key) + 1
                if characters > _MAX_KEY_CHARACTERS:
                    raise AscendError("it has too many entries")
                if isinstance(child, (_View, _Opaque, dict, list, tuple)):
                    waiting.append((child_key, child, lineage))
    return entries


def _outermost(saved: Any, entries: dict[str, _View | _Opaque]) -> list[str]:
    if not isinstance(saved, (dict, list, tuple)):
        return []
    keys = saved if isinstance(saved, dict) else range(len(saved))
    return [str(key) for key in keys if str(key) in entries]


def _is_big_endian(archive: zipfile.ZipFile, folder: str) -> bool:
    if f"{folder}byteorder" not in archive.namelist():
        return False
    with open_member(archive, f"{folder}byteorder") as stream:
        return stream.read(3) == b"big"


def _load(archive: zipfile.ZipFile, folder: str, view: _View, file_bytes: int) -> Array:
    """Reads only the stretch of the storage that the view covers."""
    dtype = dtype_named(view.dtype).numpy
    count = math.prod(view.shape)
    if not count:
        return np.empty(view.shape, dtype)
    reach = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    member = f"{folder}data/{view.storage}"
    if (view.offset + reach) * dtype.itemsize > archive.getinfo(member).file_size:
        raise AscendError("its tensor reaches outside its storage")
    if reach * dtype.itemsize > max(file_bytes, count * dtype.itemsize) + _SPARE_BYTES:
        raise AscendError("its tensor is a thin view of a huge compressed storage; save tensor.clone()")
    with open_member(archive, member) as stream:
        stream.seek(view.offset * dtype.itemsize)
        bits = read_array(stream, np.dtype(f"u{dtype.itemsize}"), reach)
    if _is_big_endian(archive, folder):
        bits.byteswap(inplace=True)
    strides = [stride * dtype.itemsize for stride in view.strides]
    array: Array = np.ndarray(view.shape, dtype, bits.data, 0, strides).copy()
    if view.is_negated:
        np.negative(array, out=array)
    return array


@contextlib.contextmanager
def open_pt(path: Path, choose: Choose) -> Iterator[Stored]:
    if not zipfile.is_zipfile(path):
        raise AscendError("it is not in torch.save's zip format, and tensor files are never unpickled")
    with zipfile.ZipFile(path) as archive:
        index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if index is None:
            raise AscendError("it was not written by torch.save")
        if archive.getinfo(index).file_size > _MAX_INDEX_BYTES:
            raise AscendError("its index is too large; save the tensor by itself")
        with open_member(archive, index) as stream:
            saved = _read_index(stream.read(_MAX_INDEX_BYTES))
        entries = _entries(saved)
        view = entries[choose(entries, _outermost(saved, entries))]
        if isinstance(view, _Opaque):
            raise AscendError(f"it holds {view.maker!r}, which only unpickling could load; save plain dense tensors")
        folder = index.removesuffix("data.pkl")
        yield Stored(view.shape, dtype_named(view.dtype), lambda: _load(archive, folder, view, path.stat().st_size))
