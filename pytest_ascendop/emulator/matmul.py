"""The Matmul API: cores, base tiles and double-buffered K slices over global memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..model import DebugAssertion, DebugSwitch, OperatorError, TensorSpec
from ..tensors.arrays import ceil_div, spans
from ..tensors.dtypes import FLOAT32, FLOAT64, HF32, Array, dtype_named
from ..tensors.rounding import round_to, widen
from ..text.wording import shape_text
from .device import Device
from .memory import Block, Matrix
from .operator import Specs
from .planner import complete, illegal
from .socs import Soc
from .tiling import M_FIRST, Operand, Setup, Tiling, api_violations, parse_tiling, violations

_PANEL_CACHE_BYTES = 64 << 20


def matmul_output(inputs: Specs) -> TensorSpec:
    """The output of `a @ b + bias`, in the accumulator's type."""
    if "a" not in inputs or "b" not in inputs:
        raise OperatorError(f"inputs a and b are required; found {', '.join(inputs) or 'none'}")
    a = inputs["a"].shape
    b = inputs["b"].shape
    if len(a) != 2 or len(b) != 2 or a[1] != b[0] or 0 in a + b:
        raise OperatorError(f"a is {shape_text(a)} and b is {shape_text(b)}; expected MxK and KxN, none empty")
    if "bias" in inputs and inputs["bias"].shape not in ((b[1],), (1, b[1])):
        raise OperatorError(f"bias is {shape_text(inputs['bias'].shape)}; expected N = {b[1]}")
    dtype = "float32" if dtype_named(inputs["a"].dtype).is_float else "int32"
    return TensorSpec("y", (a[0], b[1]), dtype, "output")


def check_types(soc: Soc, inputs: Specs, output: TensorSpec) -> None:
    a = inputs["a"].dtype
    b = inputs["b"].dtype
    bias = inputs["bias"].dtype if "bias" in inputs else matmul_output(inputs).dtype
    if a != b or output.dtype not in soc.matmuls.get((a, bias), ()):
        nearest = {(operands, start): results for (operands, start), results in soc.matmuls.items() if operands == a}
        accepted = "; ".join(
            f"{operands} with {start} bias to {' or '.join(results)}"
            for (operands, start), results in (nearest or soc.matmuls).items()
        )
        given_bias = f"bias {bias}, " if "bias" in inputs else ""
        found = f"a {a}, b {b}, {given_bias}output {output.dtype}"
        raise OperatorError(f"{soc} does not support a matmul with {found}. Accepted: {accepted}")
    for spec in inputs.values():
        if spec.format == "ND_ALIGN" or (spec.name == "bias" and (spec.format == "NZ" or spec.transposed)):
            layout = f"{spec.format}, transposed" if spec.transposed else spec.format
            raise OperatorError(f"{spec.name} cannot be stored as {layout}")


def plan(device_setup: Setup, a: TensorSpec, b: TensorSpec, has_bias: bool, given: Tiling) -> tuple[Tiling, Setup]:
    """The complete, legal tiling for these operands."""
    given = parse_tiling(given)
    facts = {"M": a.shape[-2], "N": b.shape[-1], "Ka": a.shape[-1], "Kb": b.shape[-2], "isBias": int(has_bias)}
    if problems := [
        f"{name} is {given[name]}, but the tensors give {value}"
        for name, value in facts.items()
        if given.get(name, value) != value
    ]:
        raise illegal(problems)
    setup = replace(
        device_setup,
        bits=8 * dtype_named(a.dtype).itemsize,
        a=Operand(a.transposed, a.format == "NZ"),
        b=Operand(b.transposed, b.format == "NZ"),
        is_padded=not given.keys() & {"M", "N", "Ka", "Kb"},
    )
    tiling = complete({**given, **facts}, setup)
    if problems := violations(tiling, setup):
        raise illegal(problems)
    return tiling, setup


@dataclass(frozen=True)
class Tile:
    """One Iterate: the block of the product that it computes, and where its core writes that."""

    source: Block
    target: Block


class Matmul:
    def __init__(
        self, device: Device, a: str = "a", b: str = "b", *, hf32: bool = False, fixed: Mapping[str, int] | None = None
    ) -> None:
        """`fixed` holds the tiling fields that the operator decides, whatever the case says."""
        self._device = device
        self._steps = device.steps
        self._bias = device.inputs.get("bias")
        left = device.inputs[a]
        right = device.inputs[b]
        self._hf32 = hf32 and left.dtype == "float32"
        self._is_float = dtype_named(left.dtype).is_float
        bias_bytes = dtype_named(self._bias.dtype).itemsize if self._bias else 0
        setup = Setup(device.soc, bias_bytes=bias_bytes, template=device.template, hf32=self._hf32)
        self.tiling, setup = plan(setup, left, right, bool(self._bias), {**device.launch.tiling, **(fixed or {})})
        if problems := api_violations(self.tiling, setup):
            raise OperatorError("; ".join(problems))
        device.launch._log.tiling = {key: x for key, x in self.tiling.items() if key not in (fixed or ())}

        self._slices = self._steps.k_slices(self.tiling["singleCoreK"], self.tiling["baseK"])
        self._a = self._operand(left, "A")
        self._b = self._operand(right, "B")
        self._c = Matrix.of(device.memory, device.result, self._steps.output_layout(device.result))
        self._a_panel = self._cached(self._load_a, "baseM")
        self._b_panel = self._cached(self._load_b, "baseN")
        self._core = 0

    def _operand(self, spec: TensorSpec, side: str) -> Matrix:
        layout = self._steps.input_layout(spec)
        if DebugSwitch.ASSERTIONS in self._device.launch._debug and spec.transposed and not layout.transposed:
            raise DebugAssertion(f"{side} is set as transposed, but its MatmulType does not declare the transpose")
        return Matrix.of(self._device.memory, spec, layout)

    def _cached(self, load: Callable[[int, int, int], Array], base: str) -> Callable[[int, int, int], Array]:
        """Tiles in a row or a column share an operand, and converting it costs as much as multiplying it."""
        held_as = FLOAT64 if self._is_float else FLOAT32
        size = self.tiling[base] * self.tiling["singleCoreK"] * held_as.itemsize
        return lru_cache(max(1, _PANEL_CACHE_BYTES // size))(load)

    def _for_cube(self, pieces: list[Array], axis: int) -> Array:
        values = np.concatenate(pieces, axis=axis)
        if not self._is_float:
            return values.astype(np.float32)
        mode = self._device.template.hf32_round_mode
        return round_to(widen(values), HF32, mode) if self._hf32 else widen(values)

    def _load_a(self, batch: int, row: int, rows: int) -> Array:
        blocks = (Block(self._core, row, k.start, rows, k.stop - k.start, batch) for k in self._slices)
        pieces = [self._steps.copy_in_a(self._a, block) for block in blocks]
        return self._for_cube(pieces or [np.empty((rows, 0))], axis=1)

    def _load_b(self, batch: int, column: int, columns: int) -> Array:
        buffers: list[Array | None] = [None, None]
        pieces = []
        for index, k in enumerate(self._slices):
            arriving = self._b.read(Block(self._core, k.start, column, k.stop - k.start, columns, batch))
            pieces.append(self._steps.fill_b_buffer(buffers[index % 2], arriving, k is self._slices[-1]))
            buffers[index % 2] = pieces[-1]
        return self._for_cube(pieces or [np.empty((0, columns))], axis=0)

    def _core_block(self, core: int) -> Block:
        tiling = self.tiling
        across, down = divmod(core, ceil_div(tiling["M"], tiling["singleCoreM"]))
        row = down * tiling["singleCoreM"]
        column = across * tiling["singleCoreN"]
        rows = self._steps.extent(row, tiling["singleCoreM"], tiling["M"])
        columns = self._steps.extent(column, tiling["singleCoreN"], tiling["N"])
        return Block(core, row, column, rows, columns)

    def _base_tiles(self, block: Block) -> list[tuple[slice, slice]]:
        """The rows and columns of each, within a core's block."""
        down = list(spans(block.rows, self.tiling["baseM"]))
        across = list(spans(block.columns, self.tiling["baseN"]))
        if self.tiling["iterateOrder"] == M_FIRST:
            return [(rows, columns) for columns in across for rows in down]
        return [(rows, columns) for rows in down for columns in across]

    def tiles(self) -> Iterator[Tile]:
        """Every core's base tiles, in `iterateOrder`."""
        for core in range(self.tiling["usedCoreNum"]):
            block = self._core_block(core)
            top, left = self._steps.output_origin(block, self.tiling)
            for m, n in self._base_tiles(block):
                size = (m.stop - m.start, n.stop - n.start)
                source = Block(core, block.row + m.start, block.column + n.start, *size)
                yield Tile(source, Block(core, top + m.start, left + n.start, *size))

    def compute(self, tile: Tile) -> Array:
        """The tile's accumulator, in float32 or int32, which starts from the bias."""
        block = tile.source
        self._core = block.core
        bias = np.zeros(block.columns)
        if self._bias:
            bias = widen(self._device.load("bias", block.core, slice(block.column, block.column + block.columns)))
        a = self._a_panel(block.batch, block.row, block.rows)
        b = self._b_panel(block.batch, block.column, block.columns)
        return self._steps.accumulate(a, b, bias, self._slices)

    def store(self, tile: Tile, values: Array) -> None:
        self._c.write(tile.target, values)

    def add_atomically(self, tile: Tile, values: Array) -> None:
        """Adds to the output in the output's own type."""
        total = self._c.read(tile.target).astype(np.float32) + values.astype(np.float32)
        self.store(tile, total.astype(values.dtype))
