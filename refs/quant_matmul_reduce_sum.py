from collections.abc import Sequence

import numpy as np

from pytest_ascendop import BatchSum, reference
from pytest_ascendop.tensors.dtypes import Array


@reference(structure=BatchSum("x1", "x2", "x1_scale", "x2_scale", ordered_by="deterministic"), raw_integers=True)
def quant_matmul_reduce_sum(
    x1: Array,
    x2: Array,
    x1_scale: Array,
    x2_scale: Array,
    dims: Sequence[int] = (0,),
    keep_dims: bool = False,
    transpose_x1: bool = False,
    transpose_x2: bool = False,
    group_size: int = 0,
    deterministic: bool = False,
) -> Array:
    if list(dims) != [0] or keep_dims or transpose_x1 or transpose_x2 or group_size > 0:
        raise ValueError("the operator is defined only for dims=[0], with no keep_dims, transposes or groups")
    total = np.zeros((x1.shape[1], x2.shape[2]), x1_scale.dtype)
    for left, right, row_scale in zip(x1, x2, x1_scale, strict=True):
        product = left.astype(np.float64) @ right.astype(np.float64)
        total += product.astype(total.dtype) * x2_scale * row_scale[:, None]
    return total
