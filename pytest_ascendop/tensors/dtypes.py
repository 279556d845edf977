"""One table of dtypes. NumPy's own introspection does not work for bfloat16 or float8."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model import AscendError
from ..text.wording import suggestion

Array = NDArray[Any]

U = 2.0**-24
"""float32's unit roundoff: the greatest relative error of one rounding."""

EXACT_INT8_TERMS = 1024
"""float32 holds a sum of this many int8 products exactly: each is at most 2**14, and it counts to 2**24."""


@dataclass(frozen=True)
class DType:
    """A number format."""

    name: str
    bits: int
    min: float
    max: float
    is_float: bool = False
    mantissa: int = 0
    """Stored fraction bits."""
    min_exponent: int = 0
    has_nan: bool = False
    has_infinity: bool = False
    words: tuple[str, ...] = ()
    """The integer types that several values are packed into, the default first. Empty for a type of whole bytes."""
    torch_holder: str | None = None
    """The torch type that holds one value to an element, where torch has none of this name that computes."""

    @property
    def itemsize(self) -> int:
        """Bytes to an element of a logical array. What is stored takes `bits`."""
        return max(self.bits // 8, 1)

    @property
    def has_sign(self) -> bool:
        return self.min < 0

    @property
    def has_zero(self) -> bool:
        return self.min <= 0

    @property
    def unit(self) -> float:
        """The unit roundoff: the greatest relative error of rounding to nearest."""
        return 2.0 ** -(self.mantissa + 1)

    @property
    def tiny(self) -> float:
        """The smallest positive value that is not subnormal."""
        return 2.0**self.min_exponent if self.is_float else 1

    @property
    def numpy(self) -> np.dtype[Any]:
        return numpy_dtype(self.name)


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8", "float4", "int4", "uint4")):
        # Importing ml_dtypes can take a second, so only the cases that need it pay.
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    return np.dtype(name)


def _float(name: str, *, bits: int, mantissa: int, max_exponent: int) -> DType:
    largest = (2 - 2.0**-mantissa) * 2.0**max_exponent
    return DType(
        name,
        bits,
        -largest,
        largest,
        is_float=True,
        mantissa=mantissa,
        min_exponent=1 - max_exponent,
        has_nan=True,
        has_infinity=True,
    )


FLOAT16 = _float("float16", bits=16, mantissa=10, max_exponent=15)
BFLOAT16 = _float("bfloat16", bits=16, mantissa=7, max_exponent=127)
FLOAT32 = _float("float32", bits=32, mantissa=23, max_exponent=127)
FLOAT64 = _float("float64", bits=64, mantissa=52, max_exponent=1023)
HF32 = _float("hf32", bits=32, mantissa=11, max_exponent=127)
TF32 = _float("tf32", bits=32, mantissa=10, max_exponent=127)
"""HF32 and TF32 are precisions that a Cube rounds to, and never a tensor's dtype."""

_SIGNED_WORDS = ("int8", "uint8", "int32")
_UNSIGNED_WORDS = ("uint8", "int8", "int32")

DTYPES = {
    dtype.name: dtype
    for dtype in (
        FLOAT16,
        BFLOAT16,
        FLOAT32,
        FLOAT64,
        DType("float8_e4m3fn", 8, -448.0, 448.0, is_float=True, mantissa=3, min_exponent=-6, has_nan=True),
        _float("float8_e5m2", bits=8, mantissa=2, max_exponent=15),
        *(DType(f"int{n}", n, -(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)),
        *(DType(f"uint{n}", n, 0, 2**n - 1) for n in (8, 16, 32, 64)),
        DType("bool", 8, 0, 1),
        DType("float8_e8m0fnu", 8, 2.0**-127, 2.0**127, is_float=True, min_exponent=-127, has_nan=True),
        DType("float4_e2m1fn", 4, -6.0, 6.0, is_float=True, mantissa=1, words=_UNSIGNED_WORDS, torch_holder="float32"),
        DType("int4", 4, -8, 7, words=_SIGNED_WORDS, torch_holder="int8"),
        DType("uint4", 4, 0, 15, words=_UNSIGNED_WORDS, torch_holder="uint8"),
    )
}

_ALIASES = {
    alias: name
    for name, aliases in {
        "float16": "half fp16 f16",
        "bfloat16": "bf16",
        "float32": "float fp32 f32 single",
        "float64": "double fp64 f64",
        "float8_e4m3fn": "fp8_e4m3 fp8_e4m3fn float8_e4m3",
        "float8_e5m2": "fp8_e5m2",
        "float8_e8m0fnu": "float8_e8m0 fp8_e8m0 e8m0",
        "float4_e2m1fn": "float4_e2m1 fp4_e2m1",
        "int32": "int",
        "int64": "long",
        "bool": "bool_",
    }.items()
    for alias in aliases.split()
}


@cache
def dtype_named(name: str) -> DType:
    bare = name.strip().lower()
    for prefix in ("dt_", "acl_", "torch.", "numpy.", "np."):
        bare = bare.removeprefix(prefix)
    bare = bare.removesuffix("_t")
    dtype = DTYPES.get(_ALIASES.get(bare, bare))
    if dtype is None:
        raise AscendError(f"unknown dtype {name!r}; {suggestion(name, DTYPES)}")
    return dtype


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.name not in DTYPES:
        raise AscendError(f"dtype {dtype.name} is not supported. Accepted: {', '.join(DTYPES)}")
    return DTYPES[dtype.name]


def dtype_of(array: Array) -> DType:
    return _from_numpy(array.dtype)


def as_dtype(dtype: Any) -> DType:
    """From a name, a NumPy dtype or scalar type, or a torch dtype."""
    return _from_numpy(np.dtype(dtype)) if isinstance(dtype, type) else dtype_named(str(dtype))
