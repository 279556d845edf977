"""A kernel that is a torch callable. Torch is imported only here, and only when a case runs one."""

from __future__ import annotations

import contextlib
import importlib
from dataclasses import replace
from typing import Any

from ..calling import call
from ..functions import Function, user_code
from ..model import AscendError, TensorSpec
from ..tensors.arrays import as_array, octets_of
from ..tensors.dtypes import Array
from .function import changed_inputs, misfit, returned_arrays
from .npu import as_nz, chip_of, hf32_in_use, internal_formats_allowed
from .poison import poisoned_allocations
from .spec import KernelRun, Request, on_chip


def _require(package: str, device: str) -> Any:
    try:
        return importlib.import_module(package)
    except (ImportError, OSError, RuntimeError) as error:
        raise AscendError(f"device {device!r} needs {package}, which cannot be imported: {error}", "device") from None


def open_device(request: Request) -> Any:
    name, card = request.kernel.options.get("device", "npu"), request.settings.device
    kind = name.partition(":")[0]
    torch = _require("torch", name)
    if kind == "npu":
        _require("torch_npu", name)
    if card is not None and kind != "cpu":
        name = f"{kind}:{card}"
    try:
        device = torch.device(name)
        if device.index is not None and kind != "cpu":
            getattr(torch, kind).set_device(device)
        torch.empty(1, device=device)
    except Exception as error:  # Each backend has its own way of saying that it is absent.
        raise AscendError(f"device {name!r} is not available: {str(error).partition(chr(10))[0]}", "device") from None
    return device


def _on_device(torch: Any, array: Array, spec: TensorSpec, device: Any) -> Any:
    matrix = array.swapaxes(-1, -2) if spec.transposed else array
    dtype = getattr(torch, spec.dtype)
    flat = torch.from_numpy(octets_of(matrix).copy()).view(dtype) if array.size else torch.empty(0, dtype=dtype)
    tensor = flat.reshape(matrix.shape).to(device)
    if spec.format == "NZ" and device.type == "npu":
        tensor = as_nz(tensor, spec.name)
    return tensor.transpose(-1, -2) if spec.transposed else tensor


def _run(request: Request, function: Function, torch: Any, device: Any) -> KernelRun:
    case = request.case
    with user_code(f"moving the inputs to {device}", "device"):
        tensors = {name: _on_device(torch, x, case.inputs[name], device) for name, x in request.inputs.items()}
    with user_code("the kernel", "kernel"):
        with poisoned_allocations(torch):
            returned = call(function, tensors, case.attrs, request.launch)
        # Launches are asynchronous: a device's error surfaces here, and belongs to this case.
        if device.type != "cpu":
            getattr(torch, device.type).synchronize()
        outputs = returned_arrays(returned, case)
        after = {name: as_array(tensor, f"input {name}", "output") for name, tensor in tensors.items()}
    problems = {name: misfit(outputs[name], spec.shape, spec.dtype) for name, spec in case.outputs.items()}
    misfits = {name: problem for name, problem in problems.items() if problem}
    return KernelRun(outputs, misfits, changed_inputs(case, request.inputs, after))


def run_torch(request: Request, function: Function) -> KernelRun:
    device = open_device(request)
    torch = importlib.import_module("torch")
    if device.type != "npu":
        return _run(request, function, torch, device)
    with contextlib.ExitStack() as settings:
        with user_code(f"setting up {device}", "device"):
            chip = chip_of(torch)
            if any(spec.format == "NZ" for spec in request.case.inputs.values()):
                settings.enter_context(internal_formats_allowed())
        launch = replace(request.launch, soc=on_chip(request.case, chip).soc)
        run = _run(replace(request, launch=launch), function, torch, device)
    # Read afterwards, since a kernel may set the switches itself.
    with user_code("reading the HF32 switches", "device"):
        return replace(run, chip=chip, hf32=hf32_in_use(torch))
