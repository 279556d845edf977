"""Runs a Python kernel in this process."""

from __future__ import annotations

from collections.abc import Callable

from .function import load_kernel, run_function
from .spec import KernelRun, Request
from .torch_kernel import open_device, run_torch


def prepare(request: Request) -> Callable[[], KernelRun]:
    """Does the importing, which a timeout should not count, and returns the run itself."""
    if request.kernel.kind == "torch":
        open_device(request)
    function, run = load_kernel(request), run_torch if request.kernel.kind == "torch" else run_function
    return lambda: run(request, function)
