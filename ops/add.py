"""z = x + y on the Vector unit, with broadcasting."""

import math
from dataclasses import replace

import numpy as np

from pytest_ascendop.emulator.device import Device, only_output
from pytest_ascendop.emulator.operator import Operator, Specs
from pytest_ascendop.model import Launch, OperatorError, TensorSpec
from pytest_ascendop.tensors.dtypes import Array
from pytest_ascendop.text.wording import shape_text

FLOATS = ("float16", "bfloat16", "float32")
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")


def _output(inputs: Specs) -> TensorSpec:
    if "x" not in inputs or "y" not in inputs:
        raise OperatorError(f"inputs x and y are required; found {', '.join(inputs) or 'none'}")
    x = inputs["x"]
    y = inputs["y"]
    try:
        return TensorSpec("z", np.broadcast_shapes(x.shape, y.shape), x.dtype, "output")
    except ValueError:
        raise OperatorError(f"x ({shape_text(x.shape)}) and y ({shape_text(y.shape)}) do not broadcast") from None


def _check(x: TensorSpec, y: TensorSpec, z: TensorSpec) -> None:
    if x.dtype != y.dtype or x.dtype not in FLOATS + INTEGERS:
        raise OperatorError(f"x is {x.dtype} and y is {y.dtype}; expected one dtype of {', '.join(FLOATS + INTEGERS)}")
    accepted = FLOATS if x.dtype in FLOATS else (x.dtype,)
    if z.dtype not in accepted:
        raise OperatorError(f"the output's dtype is {z.dtype}; expected {' or '.join(accepted)}")
    if any(spec.format != "ND" or spec.transposed for spec in (x, y, z)):
        raise OperatorError("add takes plain ND tensors only")


@Operator(_output, faults=("no_set_tail", "truncating_cast"))
def add(x: Array, y: Array, *, launch: Launch) -> Array:
    shape = _output(launch.inputs).shape
    _check(launch.inputs["x"], launch.inputs["y"], only_output(launch))
    # Inputs are broadcast ahead of the kernel, which then sees two tensors of one shape.
    launch = replace(launch, inputs={name: replace(spec, shape=shape) for name, spec in launch.inputs.items()})
    device = Device(launch, shape, x=np.broadcast_to(x, shape), y=np.broadcast_to(y, shape))
    working = np.float32 if launch.inputs["x"].dtype in FLOATS else x.dtype

    for core, tile in device.vector_tiles(math.prod(shape)):
        total = device.load("x", core, tile).astype(working) + device.load("y", core, tile).astype(working)
        device.store(core, tile, device.cast(total))
    return device.finish()
