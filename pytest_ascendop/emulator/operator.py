"""How a function in ops/ describes itself to `emulate` and `coverage`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..functions.loading import Function
from ..model import AscendError, Launch, TensorSpec
from .faults import parse_fault

Specs = Mapping[str, TensorSpec]


@dataclass(frozen=True)
class Operator:
    output: Callable[[Specs], TensorSpec]
    """The output that these inputs give by default. It raises OperatorError for inputs that give none."""
    faults: Sequence[str]
    formats: Mapping[str, str] = field(default_factory=dict)
    """The inputs that it takes in a format other than ND."""

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def kernel(*arguments: Any, launch: Launch, **named: Any) -> Any:
            fault = parse_fault(launch.fault).name
            if fault is not None and fault not in self.faults:
                raise AscendError(f"{function.__name__} cannot commit {fault!r}. Accepted: {', '.join(self.faults)}")
            with np.errstate(all="ignore"):
                return function(*arguments, launch=launch, **named)

        kernel.operator = self  # type: ignore[attr-defined]
        return kernel


def operator_of(function: Function) -> Operator | None:
    """None unless `function` is an emulated operator."""
    operator = getattr(function, "operator", None)
    return operator if isinstance(operator, Operator) else None
