"""A reference bound to one set of inputs: what the outputs should be, computed once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..calling import call, defaults_of, name_outputs
from ..functions import Function, user_code
from ..model import AscendError
from ..tensors.arrays import as_array
from ..tensors.dtypes import Array, dtype_named, dtype_of
from ..tensors.rounding import widen
from .batch_sum import Batches
from .declare import BatchSum, Declaration, Matmul, declaration_of
from .matmul_noise import Product


@dataclass(frozen=True, eq=False)
class Oracle:
    """Has either a `function` or `golden` outputs."""

    function: Function | None
    inputs: Mapping[str, Array]
    attrs: Mapping[str, Any]
    names: Sequence[str]
    golden: Mapping[str, Array] | None = None
    memo: dict[Any, Any] = field(default_factory=dict)
    """Measurements that serve every output and every repeat."""

    @cached_property
    def declaration(self) -> Declaration:
        return declaration_of(self.function)

    def widened(self, float_type: Any, inputs: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Fresh copies of the inputs, as the reference gets them. It is free to change them."""

        def convert(array: Array) -> Array:
            if dtype_of(array).is_float:
                return widen(array) if array.itemsize < 8 and float_type is np.float64 else array.astype(float_type)
            is_kept = self.declaration.raw_integers or array.dtype in (np.bool_, np.uint64)
            return array.copy() if is_kept else array.astype(np.int64)

        return {name: convert(array) for name, array in (self.inputs if inputs is None else inputs).items()}

    def run(self, inputs: Mapping[str, Array], function: Function | None = None) -> dict[str, Any]:
        """What the reference, or a `function` called like it, returns for these very arrays."""
        function = function or self.function
        if function is None:
            raise AscendError("this needs a reference function, and the case has only golden files", "verdict")
        with user_code("the reference", "reference"), np.errstate(all="ignore"):
            return name_outputs(call(function, inputs, self.attrs), self.names, "the reference", "reference")

    def evaluate(self, float_type: Any, inputs: Mapping[str, Array] | None = None) -> dict[str, Array]:
        returned = self.run(self.widened(float_type, inputs))
        arrays = {name: as_array(x, "the reference's result", "reference") for name, x in returned.items()}
        return {name: np.asarray(array, order="C") for name, array in arrays.items()}

    @cached_property
    def expected(self) -> Mapping[str, Array]:
        if self.golden is not None:
            return self.golden
        if self.batches is None:
            return self.evaluate(np.float64)
        with np.errstate(all="ignore"):
            self._check_batch_sum(self.batches)
        return {self.names[0]: self.batches.sums[0]}

    @cached_property
    def in_float32(self) -> Mapping[str, Array]:
        return self.evaluate(np.float32)

    def argument(self, name: str | None) -> Any:
        """The value that the reference gets for a parameter which its declaration names."""
        if name is None or self.function is None:
            return None
        known = {**defaults_of(self.function), **self.attrs, **self.inputs}
        if name not in known:
            raise AscendError(f"the reference declares {name!r}, which is not one of its parameters", "reference")
        return known[name]

    @cached_property
    def product(self) -> Product | None:
        structure = self.declaration.structure
        if not isinstance(structure, Matmul):
            return None
        a, b, bias = map(self.argument, (structure.a, structure.b, structure.bias))
        if np.ndim(a) < 2 or np.ndim(b) < 2:
            return None
        return Product(a, b, None if bias is None else np.asarray(bias))

    @cached_property
    def slope(self) -> float | None:
        structure = self.declaration.structure
        slope = self.argument(structure.slope) if isinstance(structure, Matmul) else None
        return None if slope is None else float(slope)

    @cached_property
    def batches(self) -> Batches | None:
        structure = self.declaration.structure
        if not isinstance(structure, BatchSum):
            return None
        names = (structure.a, structure.b, structure.row_scale, structure.column_scale)
        if missing := [name for name in names if name not in self.inputs]:
            raise AscendError(f"the reference needs the input {missing[0]!r}", "reference")
        a, b, row_scale, column_scale = (self.inputs[name] for name in names)
        return Batches(a, b, row_scale, column_scale, dtype_named(structure.accumulator))

    @property
    def uses_hf32(self) -> bool:
        structure = self.declaration.structure
        return isinstance(structure, Matmul) and bool(self.argument(structure.hf32))

    @property
    def is_unordered(self) -> bool:
        structure = self.declaration.structure
        if isinstance(structure, BatchSum):
            return not self.argument(structure.ordered_by)
        return self.declaration.unordered

    @property
    def has_floats(self) -> bool:
        in_attrs = any(isinstance(value, float) for value in self.attrs.values())
        return in_attrs or any(dtype_of(array).is_float for array in self.inputs.values())

    def _check_batch_sum(self, batches: Batches) -> None:
        """The bound needs every term, so their sum is the expected value. The function confirms a corner."""
        structure = self.declaration.structure
        assert isinstance(structure, BatchSum)
        edge = slice(32)
        corner = {
            structure.a: batches.a[:, edge],
            structure.b: batches.b[..., edge],
            structure.row_scale: batches.row_scale[:, edge],
            structure.column_scale: batches.column_scale[edge],
        }
        computed = self.evaluate(np.float64, {**self.inputs, **corner})[self.names[0]]
        total, bound, _ = (array[edge, edge] for array in batches.sums)
        if computed.shape != total.shape or (np.abs(computed - total) > bound / 100).any():
            raise AscendError("the reference does not compute the BatchSum that it declares", "reference")
