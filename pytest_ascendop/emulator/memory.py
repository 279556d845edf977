"""Flat global memory, and how a matrix's rows and columns become addresses in it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..model import Finding, FindingKind, Shape, TensorSpec, Word
from ..tensors.arrays import PREFILL_BYTE, ceil_div, ceil_to, octets_of
from ..tensors.dtypes import Array, dtype_named
from ..tensors.files import stored_bytes
from ..tensors.layouts import FRACTAL, stored_shape

GUARD_BYTES = 512
_GUARD_BYTE = 0x3C
"""An ordinary small number in every dtype, as the memory beside a real tensor would hold."""
_MOST_LISTED_CORES = 4


class Access(Word):
    READ = "reads"
    WRITE = "writes"


def _also(cores: list[int]) -> str:
    if not cores:
        return ""
    listed = [str(core) for core in cores[:_MOST_LISTED_CORES]]
    if len(cores) > _MOST_LISTED_CORES:
        listed.append("…")
    noun = "core" if len(cores) == 1 else "cores"
    return f"; also {noun} {', '.join(listed)}"


class GlobalMemory:
    """The tensors, one after another with guard bytes between. Any address can be used, and is checked."""

    def __init__(self, inputs: Mapping[str, tuple[TensorSpec, Array]], output: TensorSpec) -> None:
        self._output = output
        self._regions: dict[str, tuple[int, int]] = {}
        self._overruns: dict[Access, dict[str, dict[int, str]]] = {Access.WRITE: {}, Access.READ: {}}
        """Each core's first message, by access, tensor and core."""
        end = GUARD_BYTES
        for spec in (*(spec for spec, _ in inputs.values()), output):
            self._regions[spec.name] = (end, end + stored_bytes(spec))
            end = ceil_to(self._regions[spec.name][1], GUARD_BYTES) + GUARD_BYTES
        self._bytes = np.full(end, _GUARD_BYTE, np.uint8)
        for spec, array in inputs.values():
            self._bytes[slice(*self._regions[spec.name])] = octets_of(array)
        self._bytes[slice(*self._regions[output.name])] = PREFILL_BYTE

    def window(self, spec: TensorSpec, core: int, access: Access, offset: int, shape: Shape, strides: Shape) -> Array:
        """A view of memory for `core` to read or write. Offsets and strides count elements of `spec`."""
        dtype = dtype_named(spec.dtype).numpy
        base, limit = self._regions[spec.name]
        if 0 in shape:
            return np.empty(shape, dtype)
        start = base + offset * dtype.itemsize
        last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        end = start + (last + 1) * dtype.itemsize
        if end > limit:
            self._overruns[access].setdefault(spec.name, {}).setdefault(
                core,
                f"core {core} {access} out of bounds at address {max(start, limit):#x}, up to {end - limit:,} bytes "
                f"past the end of {spec.name} ({base:#x} to {limit:#x})",
            )
        if end > self._bytes.size:
            self._bytes = np.concatenate([self._bytes, np.full(end - self._bytes.size, _GUARD_BYTE, np.uint8)])
        return np.ndarray(shape, dtype, self._bytes.data, start, [step * dtype.itemsize for step in strides])

    def output(self) -> Array:
        octets = self._bytes[slice(*self._regions[self._output.name])].copy()
        return octets.view(dtype_named(self._output.dtype).numpy).reshape(stored_shape(self._output))

    def overruns(self) -> list[Finding]:
        """One finding for each tensor and direction, with writes first."""
        findings = []
        for by_tensor in self._overruns.values():
            for by_core in by_tensor.values():
                first, *others = sorted(by_core)
                findings.append(
                    Finding(self._output.name, FindingKind.OUT_OF_BOUNDS.value, None, by_core[first] + _also(others))
                )
        return findings


@dataclass(frozen=True)
class Block:
    """A rectangle of a matrix, and the core that works on it."""

    core: int
    row: int
    column: int
    rows: int
    columns: int
    batch: int = 0

    def swapped(self) -> Block:
        return Block(self.core, self.column, self.row, self.columns, self.rows, self.batch)


@dataclass(frozen=True)
class Matrix:
    """A tensor as a kernel addresses it: by `layout`, which a faulty kernel gets wrong."""

    memory: GlobalMemory
    layout: TensorSpec
    batch_stride: int

    @classmethod
    def of(cls, memory: GlobalMemory, spec: TensorSpec, layout: TensorSpec) -> Matrix:
        return cls(memory, layout, math.prod(stored_shape(spec)[len(spec.shape) - 2 :]))

    @cached_property
    def _stored(self) -> Shape:
        return stored_shape(self.layout)

    def _nd(self, block: Block, access: Access, pitch: int | None = None) -> Array:
        offset = block.batch * self.batch_stride + block.row * self._stored[-1] + block.column
        shape = (block.rows, block.columns)
        strides = (pitch or self._stored[-1], 1)
        return self.memory.window(self.layout, block.core, access, offset, shape, strides)

    def _strips(self, block: Block, access: Access) -> tuple[Array, int]:
        """The NZ column strips that hold the block, as (row, strip, column), and the block's start in them."""
        width = self._stored[-1]
        height = self._stored[-3] * FRACTAL
        first, skipped = divmod(block.column, width)
        offset = block.batch * self.batch_stride + (first * height + block.row) * width
        shape = (block.rows, ceil_div(skipped + block.columns, width), width)
        return self.memory.window(self.layout, block.core, access, offset, shape, (width, height * width, 1)), skipped

    def read(self, block: Block, *, contiguously: bool = False) -> Array:
        stored = block.swapped() if self.layout.transposed else block
        if self.layout.format == "NZ":
            strips, skipped = self._strips(stored, Access.READ)
            values = strips.reshape(stored.rows, -1)[:, skipped : skipped + stored.columns]
        else:
            values = self._nd(stored, Access.READ, stored.columns if contiguously else None)
        return values.T if self.layout.transposed else values

    def write(self, block: Block, values: Array) -> None:
        if self.layout.transposed:
            block = block.swapped()
            values = values.T
        if self.layout.format != "NZ":
            self._nd(block, Access.WRITE)[...] = values
            return
        strips, skipped = self._strips(block, Access.WRITE)
        merged = strips.reshape(block.rows, -1).copy()
        merged[:, skipped : skipped + block.columns] = values
        strips[...] = merged.reshape(strips.shape)
