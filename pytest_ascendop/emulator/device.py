"""One launch on the emulated chip: its memory, and the Vector unit's instructions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..model import DebugSwitch, Launch, OperatorError, Overflow, Shape, TensorSpec
from ..tensors.arrays import ceil_div, ceil_to, spans
from ..tensors.dtypes import FLOAT32, Array, dtype_named, dtype_of
from ..tensors.files import stored_bytes
from ..tensors.layouts import BLOCK_BYTES
from ..tensors.rounding import RoundMode, cast
from ..text.wording import shape_text
from .faults import parse_fault
from .memory import Access, GlobalMemory
from .socs import Soc, soc_named
from .template import parse_template

_UB_TILES = 6
"""Two inputs and an output, each double-buffered, share the Unified Buffer."""


def _cast_modes(soc: Soc, target: str) -> tuple[RoundMode, ...]:
    """The modes in which the Vector unit can Cast float32 to `target`, from the vendor's documents."""
    if target == "bfloat16":
        return (RoundMode.RINT, RoundMode.FLOOR, RoundMode.CEIL, RoundMode.ROUND, RoundMode.TRUNC)
    if target == "float16" and soc.family in ("310P", "910A"):
        return (RoundMode.NONE, RoundMode.RINT, RoundMode.ODD)
    return tuple(RoundMode)


def only_output(launch: Launch) -> TensorSpec:
    if len(launch.outputs) != 1:
        raise OperatorError(f"this operator has one output; found {', '.join(launch.outputs) or 'none'}")
    return next(iter(launch.outputs.values()))


class Device:
    def __init__(self, launch: Launch, shape: Shape, **inputs: Array | None) -> None:
        self.launch = launch
        self.soc = soc_named(launch.soc)
        self.result = only_output(launch)
        self.steps = parse_fault(launch.fault).steps
        self.template = parse_template(launch.template)
        self.inputs = {name: launch.inputs[name] for name, array in inputs.items() if array is not None}
        if self.result.shape != shape:
            found = shape_text(self.result.shape)
            expected = shape_text(shape)
            raise OperatorError(f"output {self.result.name} is declared {found}; these inputs give {expected}")
        specs = (*self.inputs.values(), self.result)
        if not self.soc.has_bfloat16 and any(spec.dtype == "bfloat16" for spec in specs):
            raise OperatorError(f"{self.soc} does not support bfloat16")
        stored = {name: (self.inputs[name], array) for name, array in inputs.items() if array is not None}
        self.memory = GlobalMemory(stored, self.result)

    def finish(self) -> Array:
        self.launch._log.findings.extend(self.memory.overruns())
        return self.memory.output()

    def vector_tiles(self, size: int) -> Iterator[tuple[int, slice]]:
        """(core, elements) for an element-wise pass: whole 32-byte blocks to each core, in UB-sized tiles."""
        cores = self.launch.tiling.get("usedCoreNum", self.soc.vector_cores or self.soc.cube_cores)
        most = max(self.soc.vector_cores, self.soc.cube_cores)
        if not 1 <= cores <= most:
            raise OperatorError(f"usedCoreNum is {cores}; {self.soc} has 1 to {most}")
        block = BLOCK_BYTES // dtype_named(self.result.dtype).itemsize
        share = ceil_to(ceil_div(max(size, 1), cores), block)
        tile_size = self.soc.ub // _UB_TILES // FLOAT32.itemsize
        for core, start in enumerate(range(0, size, share)):
            for tile in spans(self.steps.extent(start, share, size), tile_size):
                yield core, slice(start + tile.start, start + tile.stop)

    def load(self, name: str, core: int, elements: slice) -> Array:
        count = elements.stop - elements.start
        return self.memory.window(self.inputs[name], core, Access.READ, elements.start, (count,), (1,))

    def store(self, core: int, elements: slice, values: Array) -> None:
        self.memory.window(self.result, core, Access.WRITE, elements.start, values.shape, (1,))[...] = values

    def clear_output(self) -> None:
        count = self.steps.cleared_bytes(stored_bytes(self.result))
        self.memory.window(replace(self.result, dtype="uint8"), 0, Access.WRITE, 0, (count,), (1,))[...] = 0

    def _convert(self, values: Array, mode: RoundMode) -> Array:
        saturate = self.soc.overflow is Overflow.SATURATE
        return cast(values, dtype_named(self.result.dtype), self.steps.round_mode(mode), saturate=saturate)

    def fixpipe(self, accumulator: Array) -> Array:
        """The Cube's own way out, which always rounds to nearest."""
        return self._convert(accumulator, RoundMode.RINT)

    def cast(self, values: Array) -> Array:
        """The Vector unit's Cast to the output type, in the template's round mode."""
        mode = self.template.round_mode
        target = self.result.dtype
        accepted = _cast_modes(self.soc, target)
        if dtype_of(values).is_float and mode not in accepted:
            modes = ", ".join(f"CAST_{name}" for name in accepted)
            raise OperatorError(f"{self.soc} cannot Cast float32 to {target} with CAST_{mode}. Accepted: {modes}")
        return self._convert(values, mode)

    def leaky_relu(self, values: Array, alpha: float) -> Array:
        if DebugSwitch.CUBE_ONLY in self.launch._debug:
            return values
        slope = np.float32(self.steps.slope(alpha))
        return np.where(values < 0, values * slope if slope else slope, values)
