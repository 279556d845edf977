"""A kernel that is a Python function on arrays as they are stored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..calling import accepted_names, call, name_outputs, refuse_unused
from ..functions import Function, load_function, user_code
from ..model import Case, Finding, Shape
from ..tensors.arrays import as_array, octets_of
from ..tensors.dtypes import Array, dtype_of
from ..tensors.layouts import stored_shape, to_logical, to_stored
from ..text.wording import shape_text
from .spec import KernelRun, Request, changed_input


def load_kernel(request: Request) -> Function:
    function = load_function(request.kernel.function, request.case.bases, "load")
    refuse_unused([*request.inputs, *request.case.attrs], accepted_names(function), request.reference_takes)
    return function


def misfit(array: Array, shape: Shape, dtype: str, layout: str = "") -> str | None:
    if array.shape != shape:
        return f"has shape {shape_text(array.shape)}; expected {shape_text(shape)}{layout}"
    found = dtype_of(array).name
    return None if found == dtype else f"has dtype {found}; expected {dtype}"


def changed_inputs(case: Case, before: Mapping[str, Array], after: Mapping[str, Array]) -> tuple[Finding, ...]:
    findings = []
    for name, array in before.items():
        old, new = octets_of(array), octets_of(after[name])
        if count := old.size if old.size != new.size else int(np.count_nonzero(old != new)):
            findings.append(changed_input(case, name, count))
    return tuple(findings)


def returned_arrays(returned: Any, case: Case) -> dict[str, Array]:
    named = name_outputs(returned, list(case.outputs), "the kernel", "output")
    # Copied, since a kernel may hand back the same buffer on its next run.
    return {name: as_array(value, f"output {name}", "output").copy() for name, value in named.items()}


def run_function(request: Request, function: Function) -> KernelRun:
    case, launch = request.case, request.launch
    stored = {name: to_stored(array, case.inputs[name]) for name, array in request.inputs.items()}
    # The emulator works on its own copy, in its global memory.
    given = stored if request.kernel.kind == "emulator" else {name: x.copy() for name, x in stored.items()}
    with user_code("the kernel", "kernel"):
        outputs = returned_arrays(call(function, given, case.attrs, launch), case)
    misfits = {}
    for name, spec in case.outputs.items():
        layout = f", as {shape_text(spec.shape)} is stored" * (stored_shape(spec) != spec.shape)
        if problem := misfit(outputs[name], stored_shape(spec), spec.dtype, layout):
            misfits[name] = problem
        else:
            outputs[name] = to_logical(outputs[name], spec)
    findings = (*launch._trace.findings, *(() if given is stored else changed_inputs(case, stored, given)))
    return KernelRun(outputs, misfits, findings, launch._trace.tiling)
