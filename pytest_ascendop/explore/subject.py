"""A case under triage, and what one step of triage says about it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ..emulator.matmul import plan
from ..emulator.socs import soc_named
from ..emulator.template import parse_template
from ..emulator.tiling import Setup, Tiling
from ..model import AscendError, Case, Expect, KernelKind, OperatorError, Search, Settings, Status
from ..runner.prepare import prepare
from ..runner.refusals import KERNEL_STAGES
from ..runner.run import execute
from ..tensors.dtypes import dtype_named
from ..verdict.declare import Matmul, declaration_of
from .variations import is_recorded, resizable, takes_any_floats, why_data_is_fixed, with_data

State = Literal["clear", "culprit", "not applicable"]


@dataclass(frozen=True)
class Step:
    state: State
    detail: str
    conclusion: str = ""
    is_symptom: bool = False
    """A culprit that another step's may explain."""


class Subject:
    """The case under triage. A golden file gives way to a reference function, where there is one."""

    def __init__(self, case: Case, settings: Settings) -> None:
        self.original = self.case = replace(case, expect=Expect.PASS, search=Search(), skip=None)
        self.settings = settings
        if case.golden_files is not None:
            try:
                prepare(replace(self.case, golden_files=None))
                self.case = replace(self.case, golden_files=None)
            except AscendError:
                pass
        self.prepared = prepare(self.case)
        self.is_emulated = self.prepared.kernel.kind is KernelKind.EMULATOR
        self.structure = declaration_of(self.prepared.load_reference()).structure
        self.baseline = execute(self.case, settings)
        if self.baseline.error and self.baseline.error.stage not in KERNEL_STAGES:
            raise AscendError(self.baseline.result.message)

    def passes(self, case: Case, *debug: str) -> bool:
        return (
            execute(case, replace(self.settings, diagnose=False, debug=frozenset(debug))).result.status is Status.PASSED
        )

    @cached_property
    def cannot_vary(self) -> str | None:
        if isinstance(self.baseline.error, OperatorError):
            return "the operator refuses to run"
        return "the kernel is right" if self.baseline.result.status is Status.PASSED else why_data_is_fixed(self.case)

    @cached_property
    def stand_in(self) -> Case:
        """The case to resize. Given floats give way to random ones only if it is seen to fail on those too."""
        case = resizable(self.case)
        drawn = with_data(
            case, lambda x: None if is_recorded(x) and takes_any_floats(replace(x, data=None)) else x.data
        )
        if drawn == case:
            return case
        result = execute(drawn, replace(self.settings, diagnose=False)).result
        before = self.baseline.result
        return drawn if (result.status, result.stage) == (before.status, before.stage) else case

    @cached_property
    def lacks_chip(self) -> str | None:
        try:
            soc_named(self.case.soc)
        except AscendError as error:
            return str(error)
        return None

    def planned(self) -> tuple[Tiling, Setup]:
        """Raises TilingError for an illegal tiling."""
        assert self.structure is not None
        case = self.case
        inputs = self.case.inputs
        bias = inputs.get(self.structure.bias or "") if isinstance(self.structure, Matmul) else None
        size = dtype_named(bias.dtype).itemsize if bias else 0
        setup = Setup(soc_named(case.soc), bias_bytes=size, template=parse_template(case.template))
        return plan(setup, inputs[self.structure.a], inputs[self.structure.b], bool(bias), case.tiling)
