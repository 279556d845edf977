"""Reads tensors from a torch.save file without torch, and without unpickling.

The file's index is a pickle. Its opcodes are read as data: no name in it is imported or called.
"""

from __future__ import annotations

import pickletools
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..model import AscendError
from .dtypes import Array, dtype_named

_MARK = object()
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": (), "MARK": _MARK}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "GLOBAL"}
_STORAGE_DTYPES = {"Char": "int8", "Byte": "uint8", "Short": "int16"}


@dataclass(frozen=True)
class _View:
    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _describe_call(name: Any, arguments: tuple[Any, ...]) -> Any:
    if name == "collections OrderedDict":
        return {}
    if name == "torch._utils _rebuild_parameter":
        return arguments[0]
    if name in ("torch._utils _rebuild_tensor_v2", "torch._utils _rebuild_tensor_v3"):
        (_, kind, storage, *_), offset, shape, strides = arguments[:4]
        dtype = (arguments[6] if name.endswith("3") else kind).split()[1].removesuffix("Storage")
        return _View(storage, _STORAGE_DTYPES.get(dtype, dtype), offset, shape, strides)
    raise AscendError(f"it holds {str(name)[:60]!r}, which only unpickling could load; save plain CPU tensors")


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
            items = [stack.pop() for _ in range(int(name[5]))][::-1] if name[5:] else _pop_marked(stack)
            stack.append(tuple(items))
        elif name in ("SETITEM", "SETITEMS"):
            items = _pop_marked(stack) if name == "SETITEMS" else [stack.pop(), stack.pop()][::-1]
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name in ("APPEND", "APPENDS"):
            items = _pop_marked(stack) if name == "APPENDS" else [stack.pop()]
            stack[-1].extend(items)
        elif name in ("REDUCE", "STACK_GLOBAL"):
            second, first = stack.pop(), stack.pop()
            stack.append(_describe_call(first, second) if name == "REDUCE" else f"{first} {second}")
        elif name == "BUILD":
            stack.pop()
        elif name not in ("PROTO", "FRAME", "BINPERSID", "STOP"):
            raise AscendError("it holds objects that only unpickling could load; save plain CPU tensors")
    return stack.pop()


class TorchArchive:
    """The tensors of one file, by key. A lone tensor has the key ''; a list's are numbered."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if index is None:
            raise AscendError("it was not written by torch.save")
        self._archive, self._folder = archive, index.removesuffix("data.pkl")
        saved = _read_index(archive.read(index))
        if not isinstance(saved, dict):
            saved = dict(enumerate(saved)) if isinstance(saved, (list, tuple)) else {"": saved}
        self.views = {str(key): view for key, view in saved.items() if isinstance(view, _View)}

    def read(self, key: str) -> Array:
        view = self.views[key]
        dtype = dtype_named(view.dtype).numpy
        storage = self._archive.read(f"{self._folder}data/{view.storage}")
        strides = [stride * dtype.itemsize for stride in view.strides]
        # The constructor refuses a view that reaches outside the storage.
        return np.ndarray(view.shape, dtype, storage, view.offset * dtype.itemsize, strides).copy()
