import numpy as np

from pytest_ascendop import Matmul, reference
from pytest_ascendop.tensors.dtypes import Array


@reference(structure=Matmul(bias="bias", slope="alpha"))
def matmul_leaky_relu(a: Array, b: Array, bias: Array | None = None, alpha: float = 0.001) -> Array:
    x = a @ b if bias is None else a @ b + bias
    # A slope of 0 is ReLU, which takes -inf to 0 and not to NaN.
    return np.where(x < 0, x * alpha if alpha else 0, x)
