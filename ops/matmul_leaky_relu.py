"""y = LeakyRelu(a @ b + bias): each float32 tile goes from the Cube through the Vector unit."""

from pytest_ascendop.emulator.device import Device
from pytest_ascendop.emulator.faults import MATMUL_FAULTS
from pytest_ascendop.emulator.matmul import Matmul, check_types, matmul_output
from pytest_ascendop.emulator.operator import Operator
from pytest_ascendop.model import Launch, OperatorError
from pytest_ascendop.tensors.dtypes import Array


@Operator(matmul_output, faults=(*MATMUL_FAULTS, "wrong_alpha"))
def matmul_leaky_relu(a: Array, b: Array, bias: Array | None = None, alpha: float = 0.001, *, launch: Launch) -> Array:
    device = Device(launch, matmul_output(launch.inputs).shape, a=a, b=b, bias=bias)
    check_types(device.soc, device.inputs, device.result)
    if device.result.dtype == "int32":
        raise OperatorError("LeakyRelu does not support int32; use float inputs")

    matmul = Matmul(device)
    for tile in matmul.tiles():
        matmul.store(tile, device.cast(device.leaky_relu(matmul.compute(tile), alpha)))
    return device.finish()
