import numpy as np

from pytest_ascendop import Matmul, reference
from pytest_ascendop.tensors.dtypes import Array


@reference(structure=Matmul(bias="bias", hf32="hf32"), raw_integers=True)
def matmul_bias(a: Array, b: Array, bias: Array | None = None, hf32: bool = False) -> Array:
    """`hf32` widens the limit, and leaves the true value as it is."""
    if a.dtype.kind in "iu" and b.dtype.kind in "iu":
        # Narrow integers multiply exactly in float64, for which NumPy has BLAS.
        exact = np.float64 if max(a.itemsize, b.itemsize) <= 2 else np.int64
        product = np.matmul(a.astype(exact), b.astype(exact)).astype(np.int64)
    else:
        product = np.matmul(a, b)
    return product if bias is None else product + bias  # type: ignore[no-any-return]
