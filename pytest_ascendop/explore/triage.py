"""Narrows a failure down by rerunning the case with one thing changed, in the vendor's six steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Literal

import numpy as np

from ..assess import assess
from ..cases.build import resize
from ..emulator.matmul import plan
from ..emulator.socs import soc_named
from ..emulator.template import parse_template
from ..emulator.tiling import Setup, Tiling, api_violations
from ..kernels.spec import KernelRun
from ..model import AscendError, Case, DebugAssertion, OperatorError, Settings, TilingError
from ..runner.prepare import make_inputs, prepare
from ..runner.run import KERNEL_STAGES, Execution, execute
from ..tensors.arrays import ceil_to, rms
from ..tensors.dtypes import dtype_named
from ..tensors.rounding import widen
from ..verdict.declare import Matmul, declaration_of
from ..verdict.rules import Rule
from .variations import resizable, sizes_in, why_data_is_fixed, why_sizes_are_fixed, with_data, with_float_data

State = Literal["clear", "culprit", "not applicable"]
_REPEATS = 3
_CORE_FIELDS = ("usedCoreNum", "singleCoreM", "singleCoreN")


@dataclass(frozen=True)
class Step:
    state: State
    detail: str
    conclusion: str = ""
    is_symptom: bool = False
    """A culprit that another step's may explain."""


@dataclass(frozen=True)
class Triage:
    case: str
    passed: bool
    message: str
    steps: dict[str, Step]
    conclusion: str


def _first_line(execution: Execution) -> str:
    return str(execution.error or execution.result.message).partition("\n")[0]


class _Subject:
    """The case under triage. A golden file gives way to a reference function, where there is one."""

    def __init__(self, case: Case, settings: Settings) -> None:
        self.original = self.case = replace(case, expect="pass", search=None, skip=None)
        self.settings = settings
        if isinstance(case.reference, Mapping):
            try:
                prepare(replace(self.case, reference=None))
                self.case = replace(self.case, reference=None)
            except AscendError:
                pass
        self.prepared = prepare(self.case)
        self.is_emulated = self.prepared.kernel.kind == "emulator"
        self.structure = declaration_of(self.prepared.load_reference()).structure
        self.baseline = execute(self.case, settings)
        if self.baseline.error and self.baseline.error.stage not in KERNEL_STAGES:
            raise AscendError(self.baseline.result.message)

    def passes(self, case: Case, *debug: str) -> bool:
        return execute(case, replace(self.settings, diagnose=False, debug=frozenset(debug))).result.status == "passed"

    @cached_property
    def cannot_vary(self) -> str | None:
        if isinstance(self.baseline.error, OperatorError):
            return "the operator refuses to run"
        return "the kernel is right" if self.baseline.result.status == "passed" else why_data_is_fixed(self.case)

    def planned(self) -> tuple[Tiling, Setup]:
        """Raises TilingError for an illegal tiling."""
        assert self.structure is not None
        case, inputs = self.case, self.case.inputs
        bias = inputs.get(self.structure.bias or "") if isinstance(self.structure, Matmul) else None
        size = dtype_named(bias.dtype).itemsize if bias else 0
        setup = Setup(soc_named(case.soc), bias_bytes=size, template=parse_template(case.template))
        return plan(setup, inputs[self.structure.a], inputs[self.structure.b], bool(bias), case.tiling)


def _checked_run(subject: _Subject) -> Step:
    if isinstance(subject.case.kernel, Mapping) and "files" in subject.case.kernel:
        return Step("not applicable", "the kernel is a recorded output, which cannot be run again")
    settings = replace(subject.settings, diagnose=False, debug=frozenset({"assertions"}))
    run = execute(replace(subject.case, repeat=max(subject.case.repeat, _REPEATS)), settings)
    if isinstance(run.error, DebugAssertion):
        return Step(
            "culprit", f"assertion: {run.error}", f"{run.error}. Set ISTRANS in the MatmulType, or stop transposing."
        )
    if isinstance(run.error, OperatorError):
        return Step("not applicable", "the operator refuses to run")
    if run.error:
        return Step("culprit", _first_line(run), f"The kernel does not finish: {_first_line(run)}")
    for finding in run.result.findings:
        if finding.kind == "nondeterministic":
            return Step(
                "culprit", finding.message, "The output changes between runs: look for a race or uninitialised memory."
            )
        if finding.kind == "out_of_bounds":
            return Step("culprit", finding.message, f"An access is out of bounds: {finding.message}.", is_symptom=True)
    checks = "no assertion or access out of bounds" if subject.is_emulated else "no crash or changed input"
    return Step("clear", f"{checks} in {_REPEATS} runs, and no difference between them that the operator forbids")


def _tiling(subject: _Subject) -> Step:
    error: AscendError | None = subject.baseline.error
    if not subject.is_emulated and subject.structure and subject.case.tiling:
        try:
            subject.planned()
        except TilingError as illegal:
            error = illegal
    if isinstance(error, TilingError):
        return Step(
            "culprit", str(error), f"The tiling breaks TCubeTiling's constraints. {str(error).partition(': ')[2]}."
        )
    if subject.structure is None:
        return Step("not applicable", "the operator has no matmul, so no TCubeTiling")
    if not subject.case.tiling and not subject.is_emulated:
        return Step("not applicable", "the case gives no tiling; 'ascendop tiling' checks one from a log")
    if isinstance(error, OperatorError):
        return Step("not applicable", "the operator refuses to run, for another reason")
    return Step(
        "clear", "it meets every constraint" if subject.case.tiling else "the planner chose it, and it is legal"
    )


def _cube_alone(subject: _Subject) -> Step:
    structure, case = subject.structure, subject.case
    if not isinstance(structure, Matmul) or structure.slope is None:
        return Step("not applicable", "the operator has no activation to take away")
    if subject.cannot_vary:
        return Step("not applicable", subject.cannot_vary)
    seen = [x.message for x in subject.baseline.result.findings if x.kind == "activation"]
    linear = replace(case, attrs={**case.attrs, structure.slope: 1.0})
    trials = [("without the Vector stage" if subject.is_emulated else "with slope 1", linear)]
    # A slope that is compiled in ignores the attribute. Positive inputs hide other faults too, so need the finding.
    if seen and not subject.is_emulated:
        trials.append(
            ("with positive inputs, which never reach the slope,", with_float_data(case, {"uniform": [0.1, 1]}))
        )
    for change, trial in trials:
        if subject.passes(trial, "cube_only"):
            conclusion = "The Matmul is right; the fault is in the Vector stage, the LeakyRelu."
            return Step("culprit", f"{change} it passes", conclusion + "".join(f" Seen: {x}." for x in seen[:1]))
    return Step("clear", f"{trials[0][0]} it still fails, so the Vector stage is not the cause")


_TAIL = "The fault is in the tail blocks: the last cores or tiles need their real sizes (SetTail), and K its remainder."
_OFFSETS = "The fault is in the multi-core split: check each core's input and output address offsets."


def _one_emulated_core(subject: _Subject) -> Step:
    case, tiling = subject.case, subject.baseline.run.tiling if subject.baseline.run else {}
    cores = tiling.get("usedCoreNum", case.tiling.get("usedCoreNum"))
    if cores == 1:
        return Step("clear", "it fails on one core already")
    single = {key: x for key, x in case.tiling.items() if key not in _CORE_FIELDS}
    if not subject.passes(replace(case, tiling={**single, "usedCoreNum": 1})):
        return Step("clear", "it fails on one core too, so the split is not the cause")
    if "singleCoreM" not in tiling:
        return Step(
            "culprit", "on one core it passes", _TAIL if subject.baseline.result.findings[0].box is None else _OFFSETS
        )
    # Every core gets a full share, so that no core has a tail.
    even = {axis: ceil_to(tiling[axis], tiling[f"singleCore{axis}"]) for axis in "MN"}
    if even != {axis: tiling[axis] for axis in "MN"}:
        a, b, *_ = case.inputs.values()
        shapes = {a.name: (even["M"], a.shape[1]), b.name: (b.shape[0], even["N"])}
        evened = replace(
            resizable(case),
            inputs={k: replace(x, shape=shapes.get(k, (even["N"],))) for k, x in resizable(case).inputs.items()},
            outputs={k: replace(x, shape=(even["M"], even["N"])) for k, x in case.outputs.items()},
            tiling={**tiling, **even},
        )
        if subject.passes(evened):
            return Step(
                "culprit",
                f"it passes on one core, and on {cores} with even shares",
                f"One core is right and several are not. {_TAIL}",
            )
    return Step(
        "culprit",
        f"it passes on one core, and fails on {cores} even with no tail",
        f"One core is right and several are not. {_OFFSETS}",
    )


def _aligned(dims: Mapping[str, int], step: int) -> dict[str, int]:
    """Sizes that differed still differ, since equal ones would hide a stride taken from the wrong size."""
    moved = {size: size for size in dims.values() if size % step == 0}
    for size in sorted(set(dims.values()) - moved.keys()):
        moved[size] = next(n for n in count(ceil_to(size, step), step) if n not in moved.values())
    return {name: moved[size] for name, size in dims.items()}


def _one_core(subject: _Subject) -> Step:
    if subject.cannot_vary:
        return Step("not applicable", subject.cannot_vary)
    if subject.is_emulated:
        return _one_emulated_core(subject)
    if reason := why_sizes_are_fixed(subject.case):
        return Step("not applicable", reason)
    case = resizable(subject.case)
    names = sizes_in([*case.inputs.values(), *case.outputs.values()], case)

    def passes_at(dims: dict[str, int]) -> bool:
        return any(case.dims[name] != size for name, size in dims.items()) and subject.passes(resize(case, dims))

    for step in (16, 64, 256):
        aligned = _aligned({name: case.dims[name] for name in names if case.dims[name] > 8 or len(names) <= 3}, step)
        if passes_at(aligned):
            needed = [name for name in aligned if passes_at({name: aligned[name]})] or [*aligned]
            return Step("culprit", f"it passes with {', '.join(needed)} aligned to {step}", _TAIL)
    if passes_at({name: min(case.dims[name], 16) for name in sizes_in(case.outputs.values(), case)}):
        return Step("culprit", "it passes as a single tile, and fails at larger sizes, aligned or not", _OFFSETS)
    return Step("clear", "it fails at aligned sizes and as a single tile too")


def _api(subject: _Subject) -> Step:
    error, case, structure = subject.baseline.error, subject.case, subject.structure
    refusal = str(error) if isinstance(error, OperatorError) and not isinstance(error, TilingError) else ""
    if not subject.is_emulated and structure and case.template is not None and _tiling(subject).state != "culprit":
        refusal = "; ".join(api_violations(*subject.planned()))
    if refusal:
        return Step("culprit", refusal, f"The API is used against its constraints: {refusal}.")
    bias = structure.bias if isinstance(structure, Matmul) else None
    if bias in case.inputs and not subject.cannot_vary:
        if subject.passes(with_data(case, lambda spec: {"fill": 0} if spec.name == bias else spec.data)):
            return Step(
                "culprit",
                "with a zero bias it passes",
                "The fault is in how the bias is set or added.",
                is_symptom=True,
            )
        return Step("clear", "no known constraint is broken, and it fails with a zero bias too")
    if subject.is_emulated or case.template is not None:
        return Step("clear", "the dtypes, formats and template meet the constraints")
    return Step("not applicable", "the case gives no template, and the kernel cannot be looked into")


def _reference(subject: _Subject) -> Step:
    if subject.prepared.reference is None:
        return Step("not applicable", "there is only a golden file, and no reference function to check it with")
    if isinstance(subject.baseline.error, OperatorError):
        return Step("not applicable", "the operator refuses to run, so no output was compared")
    judge = subject.baseline.judge or subject.prepared.judge(make_inputs(subject.case))
    oracle, checked = judge.oracle, "float32 and float64 agree"
    if subject.original is not subject.case:
        golden = prepare(subject.original).judge(oracle.inputs).oracle.expected
        verdict = assess(replace(judge, rule=Rule(), output_rules={}), KernelRun(golden), {})
        if not verdict.passed:
            cause = f"{verdict.findings[0].kind}: {verdict.findings[0].message}" if verdict.findings else ""
            kernel = "the kernel is right" if subject.baseline.result.status == "passed" else "the kernel is wrong too"
            files = ", ".join(subject.original.reference["files"].values())
            return Step(
                "culprit",
                f"the golden file disagrees with the reference. {cause}",
                f"The golden file {files} is wrong, and {kernel}.",
            )
        checked += ", and so does the golden file"
    for name, exact in oracle.expected.items():
        wide, narrow = widen(exact), widen(oracle.in_float32[name])
        finite = np.isfinite(wide)
        if narrow.shape != wide.shape or not rms((narrow - wide)[finite]) <= 0.01 * rms(wide[finite]):
            conclusion = "The reference is unstable: on these inputs its float32 and float64 runs disagree."
            return Step("culprit", f"{name} in float32 is far from {name} in float64", conclusion, is_symptom=True)
    return Step("clear", checked)


STEPS: dict[str, Callable[[_Subject], Step]] = {
    "checked run": _checked_run,
    "tiling": _tiling,
    "Cube alone": _cube_alone,
    "one core": _one_core,
    "API constraints": _api,
    "reference": _reference,
}


def _conclusion(subject: _Subject, steps: Mapping[str, Step], passed: bool) -> str:
    culprits = sorted((step for step in steps.values() if step.state == "culprit"), key=lambda step: step.is_symptom)
    if culprits:
        golden = steps["reference"]
        return culprits[0].conclusion + (
            f" {golden.conclusion}" if golden in culprits[1:] and not golden.is_symptom else ""
        )
    if passed:
        return "The case passes."
    if subject.baseline.result.status == "passed":
        return (
            "The kernel and the golden file are both within the float limit; the rule is stricter than honest rounding."
        )
    seen = "; ".join(f"{x.kind}: {x.message}" for x in subject.baseline.result.findings[:2])
    where = (
        "No step isolates it"
        if subject.cannot_vary
        else "No change makes it pass, so look at the computation on one tile"
    )
    return f"{where}. The output shows {seen}."


def triage(case: Case, settings: Settings) -> Triage:
    """Ignores the case's `expect`, so that a demonstration of a fault can be triaged."""
    subject = _Subject(case, settings)
    first = subject.baseline if subject.original is subject.case else execute(subject.original, settings)
    with np.errstate(all="ignore"):
        steps = {name: step(subject) for name, step in STEPS.items()}
    passed = first.result.status == "passed" and all(step.state != "culprit" for step in steps.values())
    return Triage(case.id, passed, first.result.message, steps, _conclusion(subject, steps, passed))
