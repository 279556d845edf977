"""The plain data that flows from a case file to a report, and the errors that stop it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

DEFAULT_SOC = "Ascend910B3"
DEFAULT_SEED = 42
WEAK_NOTE = "weak pass: "
"""Begins each note that says why a pass is weak."""

Json = dict[str, Any]
Shape = tuple[int, ...]
Role = Literal["input", "output"]
Status = Literal["passed", "failed", "error", "skipped", "not_run"]


class AscendError(ValueError):
    """Something could not be read or run. The message is complete without a traceback."""

    def __init__(self, message: str, stage: str = "case") -> None:
        super().__init__(message)
        self.stage = stage


class OperatorError(AscendError):
    """An emulated operator refuses its arguments, as the vendor's would."""

    def __init__(self, message: str, stage: str = "kernel") -> None:
        super().__init__(message, stage)


class TilingError(OperatorError):
    """The tiling breaks a TCubeTiling constraint."""


class DebugAssertion(OperatorError):
    """An assertion that the vendor's CPU debug build has and the NPU build lacks."""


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


@dataclass(frozen=True)
class Finding:
    """Where an output is wrong, and why. `box` is [start, stop) for each axis."""

    output: str
    kind: str
    box: list[list[int]] | None
    message: str
    file: str | None = None
    line: int | None = None
    """With `file`, the line of the reference that the cause concerns."""


@dataclass
class Trace:
    """What a kernel tells its caller besides its outputs."""

    findings: list[Finding] = field(default_factory=list)
    tiling: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    """What a kernel's `launch` parameter receives."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    dims: Mapping[str, int] = field(default_factory=dict)
    soc: str = DEFAULT_SOC
    tiling: Mapping[str, int] = field(default_factory=dict)
    template: Any = None
    fault: Any = None
    seed: int = DEFAULT_SEED
    device: int | None = None
    _debug: frozenset[str] = frozenset()
    _trace: Trace = field(default_factory=Trace)


@dataclass(frozen=True)
class Verdict:
    """The judgement of one kernel run. True when it passed."""

    passed: bool
    message: str
    rule: Json
    outputs: list[Json]
    findings: list[Finding]
    notes: list[str]
    weak: bool = False
    """It passed, but a plainly wrong output would have too. A note says why."""

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class Result:
    """One row of a report."""

    id: str
    name: str
    op: str
    status: Status
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int | None = None
    stage: str | None = None
    message: str = ""
    duration: float = 0.0
    note: str = ""
    expect: Any = "pass"
    soc: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    kernel: Json | None = None
    rule: Json | None = None
    inputs: list[Json] = field(default_factory=list)
    outputs: list[Json] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    search: Json | None = None
    weak: bool = False
    rerun: str | None = None
    """Under pytest, for a result that did not pass: the command that runs it alone."""


@dataclass(frozen=True)
class Settings:
    """How cases are run, as opposed to what they say."""

    isolate: bool = False
    timeout: float = 300.0
    device: int | None = None
    memory: int | None = None
    """Bytes for all workers together. None means what is available."""
    workers: int = 1
    examples: int = 100
    search_seed: int = 0
    diagnose: bool = True
    fails_weak: bool = False
    """Whether a weak pass fails a case that is expected to pass."""
    debug: frozenset[str] = frozenset()
    """For triage on the emulator: "assertions" turns the debug checks on, "cube_only" the Vector off."""


def unstarted(case: Case, status: Status = "not_run", message: str = "") -> Result:
    """The row of a case about which nothing is known but what its file says."""
    return Result(
        id=case.id,
        name=case.name,
        op=case.op,
        status=status,
        dims=case.dims,
        seed=case.seed,
        message=message,
        note=case.note,
        expect=case.expect,
        soc=case.soc,
        attrs=case.attrs,
    )
