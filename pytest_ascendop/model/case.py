"""A case, once its file is read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .words import Role, Shape

DEFAULT_SOC = "Ascend910B3"
DEFAULT_SEED = 42


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's description. `shape` is logical; `sizes` is that shape as the case wrote it."""

    name: str
    shape: Shape
    dtype: str
    role: Role = "input"
    format: str = "ND"
    transposed: bool = False
    sizes: tuple[int | str, ...] = ()
    data: Mapping[str, Any] | None = None
    rule: Any = None
    strides: Shape | None = None
    """With `offset`, in elements: the tensor is a view into a larger buffer."""
    offset: int = 0
    packed: str | None = None
    """The integer type that a 4-bit tensor is stored in."""
    compare: bool = True
    c0: int | None = None
    """The width of an NZ fractal, where the case chooses it."""
    written_strides: tuple[int | str, ...] | None = None
    written_offset: int | str = 0
    """As `sizes` is to `shape`. Expressions in `data` stay as written until the values are made."""


@dataclass(frozen=True)
class Case:
    """One expanded case. `kernel`, `reference`, `rule` and the like keep their case-file form."""

    op: str
    name: str
    parameters: str = ""
    inputs: Mapping[str, TensorSpec] = field(default_factory=dict)
    outputs: Mapping[str, TensorSpec] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    seed: int = DEFAULT_SEED
    kernel: Any = None
    reference: Any = None
    benchmark: Any = None
    rule: Any = None
    expect: Any = "pass"
    soc: str = DEFAULT_SOC
    names_soc: bool = False
    """Whether `soc` was chosen. The default gives way to the chip of a real device."""
    tiling: Mapping[str, int] = field(default_factory=dict)
    template: Any = None
    fault: Any = None
    repeat: int = 1
    timeout: float | None = None
    search: Mapping[str, Any] | None = None
    note: str = ""
    marks: tuple[str, ...] = ()
    skip: str | None = None
    source: Path | None = None
    root: Path = Path()
    problem: str | None = None
    """Why the case could not be loaded. It stays in the run, so that it is reported."""
    prepare: Any = None
    sweep: Mapping[str, Any] = field(default_factory=dict)
    """The value that this expansion has of each swept attribute. `attrs` has them too, unless they are null."""

    @property
    def label(self) -> str:
        return self.name + self.parameters

    @property
    def id(self) -> str:
        return f"{self.op}/{self.label}" if self.op else self.label

    @property
    def bases(self) -> tuple[Path, ...]:
        """Where relative paths are looked for, in order."""
        return (self.source.parent, self.root) if self.source else (self.root,)

    @property
    def golden_files(self) -> Mapping[str, str] | None:
        """The paths by output name, or None where the reference is a function."""
        return self.reference.get("files") if isinstance(self.reference, Mapping) else None
