from pytest_ascendop import reference
from pytest_ascendop.tensors.dtypes import Array


def _one_rounding(x: Array, y: Array) -> Array:
    """A sum is one operation: however much cancels, float32 is within half an ulp of it."""
    return abs(x + y) * 2.0**-24


@reference(bound=_one_rounding, outputs=["z"])
def add(x: Array, y: Array) -> Array:
    return x + y
