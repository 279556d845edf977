"""A call's arguments, taken apart into named tensors and the rest, and put together again around copies."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..functions.calling import list_name, without_lists
from ..functions.loading import Function
from ..model import TensorSpec
from ..tensors.arrays import is_tensor
from ..tensors.dtypes import Array, dtype_of


@dataclass(frozen=True)
class _Slot:
    name: str


def is_array(value: Any) -> bool:
    """Torch's dtypes, devices and sizes come from the same module as its tensors."""
    return isinstance(value, np.ndarray) or (is_tensor(value) and hasattr(value, "data_ptr"))


def leaves(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, (list, tuple)):
        return change(value)
    items = [_mapped(item, change) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    # A named tuple is made from a list by its `_make`.
    make = getattr(type(value), "_make", type(value))
    return make(items)


@dataclass(frozen=True)
class Arguments:
    """Holds no tensor, only the place of each."""

    positional: Mapping[str, Any]
    keywords: Mapping[str, Any]

    @property
    def attrs(self) -> dict[str, Any]:
        named = {**self.positional, **self.keywords}
        return {name: x for name, x in named.items() if not any(isinstance(leaf, _Slot) for leaf in leaves(x))}

    def call(self, function: Function, tensors: Mapping[str, Any]) -> Any:
        def filled(value: Any) -> Any:
            return _mapped(value, lambda leaf: tensors[leaf.name] if isinstance(leaf, _Slot) else leaf)

        keywords = {name: filled(value) for name, value in self.keywords.items()}
        return function(*map(filled, self.positional.values()), **keywords)


def tensors_among(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """From the keywords that a runner passes, in which lists are gathered and attributes mixed in."""
    flat = without_lists({name: given[name] for name in map(list_name, names)})
    return {name: flat[name] for name in names}


def _positional_names(reference: Function, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(getattr(reference, "forward", reference)).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"arg{i}" for i in range(count)]


def take_apart(reference: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Arguments, dict[str, Any]]:
    """The arguments without their tensors, and those by name. A tensor that is passed twice stays one tensor."""
    has_torch = any(is_array(x) and is_tensor(x) for x in leaves([*args, *kwargs.values()]))
    tensors: dict[str, Any] = {}

    def slotted(parameter: str, value: Any) -> Any:
        def slot(leaf: Any) -> Any:
            if not is_array(leaf):
                return leaf
            if has_torch and not is_tensor(leaf):
                # It is not judged, so a write to it must not go unseen.
                frozen = leaf.view()
                frozen.flags.writeable = False
                return frozen
            position = [list_name(name) for name in tensors].count(parameter)
            fresh = parameter if leaf is value else f"{parameter}[{position}]"
            name = next((name for name, tensor in tensors.items() if tensor is leaf), fresh)
            tensors[name] = leaf
            return _Slot(name)

        return _mapped(value, slot)

    names = _positional_names(reference, len(args))
    positional = {name: slotted(name, value) for name, value in zip(names, args, strict=True)}
    keywords = {name: slotted(name, value) for name, value in kwargs.items()}
    return Arguments(positional, keywords), tensors


def spec_of(name: str, tensor: Any, array: Array) -> TensorSpec:
    """`array` has the tensor's values. Strides that are negative, or no whole number of elements, are not kept."""
    if is_tensor(tensor):
        strides = tuple(tensor.stride())
        offset = tensor.storage_offset()
        is_view = offset > 0 or not tensor.is_contiguous()
    else:
        strides = tuple(step // tensor.itemsize for step in tensor.strides)
        offset = 0
        is_view = not tensor.flags.c_contiguous and all(x >= 0 and x % tensor.itemsize == 0 for x in tensor.strides)
    if not is_view or not array.size:
        return TensorSpec(name, array.shape, dtype_of(array).name)
    return TensorSpec(name, array.shape, dtype_of(array).name, strides=strides, offset=offset)
