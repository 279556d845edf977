"""y = a @ b + bias on the Cube."""

from pytest_ascendop.emulator.device import Device
from pytest_ascendop.emulator.faults import MATMUL_FAULTS
from pytest_ascendop.emulator.matmul import Matmul, check_types, matmul_output
from pytest_ascendop.emulator.operator import Operator
from pytest_ascendop.model import Launch
from pytest_ascendop.tensors.dtypes import Array


@Operator(matmul_output, faults=MATMUL_FAULTS)
def matmul_bias(a: Array, b: Array, bias: Array | None = None, hf32: bool = False, *, launch: Launch) -> Array:
    device = Device(launch, matmul_output(launch.inputs).shape, a=a, b=b, bias=bias)
    check_types(device.soc, device.inputs, device.result)

    matmul = Matmul(device, hf32=hf32)
    for tile in matmul.tiles():
        matmul.store(tile, device.fixpipe(matmul.compute(tile)))
    return device.finish()
