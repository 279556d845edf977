"""Runs a Python kernel in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..interpreter import interpreting
from .function import load_kernel, run_function
from .spec import KernelRun, Request
from .torch_kernel import open_device, run_torch


def prepare(request: Request) -> Callable[[], KernelRun]:
    """Does the importing, which a timeout should not count, and returns the run itself."""
    if request.kernel.kind == "torch":
        open_device(request)
    # A Triton launcher's module may ask for the device as it is imported.
    with interpreting(request.case.soc, {}) if request.kernel.is_interpreted else contextlib.nullcontext():
        function = load_kernel(request)
    if request.kernel.kind == "torch":
        return lambda: run_torch(request, function)
    return lambda: run_function(request, function)
