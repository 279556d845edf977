"""How a case is run, and what its kernel is told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .case import DEFAULT_SEED, DEFAULT_SOC, Choice, TensorSpec
from .results import Finding
from .words import Word


class DebugSwitch(Word):
    """What triage may ask of the emulator."""

    ASSERTIONS = "assertions"
    """Make the checks of the vendor's debug build."""
    CUBE_ONLY = "cube_only"
    """Leave out the Vector stage."""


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
    debug: frozenset[DebugSwitch] = frozenset()


@dataclass
class EmulatorLog:
    """What an emulated kernel tells its caller besides its outputs."""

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
    template: Choice | None = None
    fault: Choice | None = None
    seed: int = DEFAULT_SEED
    device: int | None = None
    _debug: frozenset[DebugSwitch] = frozenset()
    _log: EmulatorLog = field(default_factory=EmulatorLog)
