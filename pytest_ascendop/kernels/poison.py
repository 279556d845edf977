"""Fills the memory that a torch kernel asks for, which may otherwise still hold an earlier right answer."""

from __future__ import annotations

import contextlib
import math
from typing import Any

_ALLOCATORS = frozenset(
    ("empty", "empty_like", "empty_strided", "empty_permuted", "empty_with_format", "new_empty", "new_empty_strided")
)
_FLOAT8_NAN = 0xFF


def _allocates(torch: Any, function: Any, arguments: tuple[Any, ...]) -> bool:
    name = getattr(function, "__name__", "").partition(".")[0]
    if name == "new":
        # Given anything but sizes, it copies data.
        return all(isinstance(size, (int, torch.Size)) for size in arguments[1:])
    return name in _ALLOCATORS


def _poison(torch: Any, tensor: Any) -> None:
    dtype = tensor.dtype
    if dtype.is_floating_point and tensor.element_size() == 1:
        tensor.view(torch.uint8).fill_(_FLOAT8_NAN)
    elif dtype.is_floating_point or dtype.is_complex:
        tensor.fill_(math.nan)
    elif dtype == torch.bool:
        tensor.fill_(True)
    else:
        # Not 0, -1 or either end of the range, which are common right answers.
        tensor.fill_(torch.iinfo(dtype).max // 3)


def poisoned_allocations(torch: Any) -> Any:
    """A context in which `torch.empty` and its kin give poison."""
    redispatch = getattr(torch.overrides, "redispatch_function", None)
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
    operators = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)

    class Poisoning(torch.overrides.TorchFunctionMode):  # type: ignore[misc]  # Torch is passed in.
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            if is_compiling():
                # The compiler would trace what follows into the kernel, or refuse it.
                return function(*args, **kwargs)
            allocates = _allocates(torch, function, args)
            if not allocates and redispatch and isinstance(function, operators):
                # A mode is off within the calls that it handles, and a custom operator allocates there.
                with self:
                    return redispatch(function, types, args, kwargs)
            result = function(*args, **kwargs)
            if allocates:
                # A dtype or a layout that the device cannot fill is no fault of the kernel's.
                with contextlib.suppress(RuntimeError, TypeError):
                    _poison(torch, result.detach())
            return result

    return Poisoning()
