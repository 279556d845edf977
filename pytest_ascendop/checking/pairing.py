"""Finds which of a kernel's results, returned or written in place, answers to each of the reference's."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..functions.loading import Function
from ..model import AscendError, Stage
from ..tensors.arrays import as_array, as_tensor, is_tensor, octets_of
from ..tensors.dtypes import Array
from ..text.wording import counted
from ..verdict.declare import declaration_of
from .arguments import leaves


@dataclass(frozen=True)
class Results:
    """What one plain run of the reference gave."""

    written: tuple[str, ...]
    """The arguments that it changed."""
    returned: tuple[str, ...]
    keys: tuple[Any, ...] | None
    """Those of the dict that it returned."""
    same_as: Mapping[str, str]
    """Returned results that are one of the written arguments."""
    equal_to: Mapping[str, str]
    """Returned results that have the values of an argument as it was."""


def result_names(reference: Function, count: int) -> list[str]:
    """Those that the reference declares, if it declares that many."""
    declared = declaration_of(reference).outputs
    return list(declared) if len(declared) == count else [f"y{index}" for index in range(count)]


def returned_values(returned: Any) -> list[Any]:
    values = leaves(list(returned.values()) if isinstance(returned, Mapping) else returned)
    return [value for value in values if value is not None]


def differs(value: Any, array: Array) -> bool:
    now = as_array(value, "a result", Stage.OUTPUT)
    return now.shape != array.shape or not np.array_equal(octets_of(now), octets_of(array))


def _shares_memory(value: Any, argument: Any) -> bool:
    if is_tensor(value) and is_tensor(argument):
        return bool(value.untyped_storage().data_ptr() == argument.untyped_storage().data_ptr())
    return isinstance(value, np.ndarray) and isinstance(argument, np.ndarray) and np.may_share_memory(value, argument)


def _in_order(returned: Any, results: Results) -> list[Any]:
    if isinstance(returned, Mapping) and results.keys is not None:
        if set(returned) != set(results.keys):
            raise AscendError(
                f"the kernel returned {list(returned)}, and the reference {list(results.keys)}", Stage.OUTPUT
            )
        returned = [returned[key] for key in results.keys]
    return returned_values(returned)


def paired(returned: Any, tensors: Mapping[str, Any], changed: list[str], results: Results) -> dict[str, Any]:
    """The kernel's value for each result that the reference returns. `changed` are the arguments that it wrote."""
    values = _in_order(returned, results)
    if len(values) == len(results.returned):
        return dict(zip(results.returned, values, strict=True))
    pairs = {name: tensors[argument] for name, argument in results.same_as.items()}
    found = [x for x in values if not any(x is tensors[name] for name in results.written)]
    if len(pairs) + len(found) < len(results.returned):
        unreturned = [name for name in changed if not any(_shares_memory(x, tensors[name]) for x in values)]
        found += [tensors[name] for name in unreturned if name not in results.written]
    if len(pairs) + len(found) < len(results.returned):
        # An update may rightly change nothing, as a scatter to no slot does.
        pairs |= {name: tensors[x] for name, x in results.equal_to.items() if x not in changed and name not in pairs}
    wanted = [name for name in results.returned if name not in pairs]
    if len(found) != len(wanted):
        raise AscendError(
            f"the kernel returned {counted(len(values), 'result')} and changed {', '.join(changed) or 'no argument'}, "
            f"but the reference returned {len(results.returned)} and changed "
            f"{', '.join(results.written) or 'no argument'}; if both are right, wrap one so that they agree",
            Stage.OUTPUT,
        )
    return pairs | dict(zip(wanted, found, strict=True))


def _assign(target: Any, array: Array) -> None:
    if not is_tensor(target):
        target[...] = array
        return
    import torch

    mode = torch.inference_mode() if target.is_inference() else contextlib.nullcontext()
    with mode:
        target.detach().copy_(as_tensor(array))


def snapshot(value: Any) -> Array:
    return as_array(value, "a result", Stage.OUTPUT).copy()


def undo_within(value: Any, argument: Any, before: Array) -> None:
    """Gives the part of `argument` that is the result `value` its old values, so that only stray writes remain."""
    if not _shares_memory(value, argument):
        return
    after = snapshot(argument)
    _assign(argument, before)
    part = snapshot(value)
    _assign(argument, after)
    _assign(value, part)
