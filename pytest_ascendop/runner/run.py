"""Runs one case."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..cases.load import where
from ..functions.calling import accepted_names
from ..kernels.processes import ProcessError
from ..kernels.run import run_kernel
from ..kernels.spec import Kernel, KernelRun, Request, on_chip
from ..model import WEAK_NOTE, AscendError, Case, Json, Launch, Result, Settings, Stage, Status, Verdict, unstarted
from ..tensors.arrays import digest
from ..tensors.dtypes import Array
from ..verdict.declare import declaration_of
from ..verdict.judge import Judge
from ..verdict.oracle import Oracle
from ..verdict.rules import Rule
from .assess import assess, deciding_run
from .budget import check_budget
from .inputs import attrs_for_prepare, with_inputs
from .prepare import Prepared, prepare
from .refusals import KERNEL_STAGES, is_expected
from .repeats import OTHER_SEED, Judged, Repeated, repeated

GOLDEN_NOTE = (
    "a golden file has no inputs to measure a float limit from, so the rule is mixed_tolerance with no element exempt"
)


@dataclass
class CaseRun:
    """A result, and the tensors behind it, as far as the case got."""

    case: Case
    result: Result
    inputs: Mapping[str, Array] = field(default_factory=dict)
    run: KernelRun | None = None
    judge: Judge | None = None
    error: AscendError | None = None
    log: str = ""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """Those that go with `inputs`. `case` keeps them as they were before its `prepare`."""


def _describe_inputs(case: Case, inputs: Mapping[str, Array]) -> list[Json]:
    return [
        {"name": name, "shape": list(x.shape), "dtype": x.dtype, "format": x.format, "digest": digest(inputs[name])}
        for name, x in case.inputs.items()
    ]


def launch_kernel(
    kernel: Kernel,
    case: Case,
    inputs: Mapping[str, Array],
    settings: Settings,
    reference_takes: Collection[str] | None = None,
    repeat: int = 0,
) -> KernelRun:
    launch = Launch(
        inputs=dict(case.inputs),
        outputs=dict(case.outputs),
        dims=dict(case.dims),
        soc=case.soc,
        tiling=dict(case.tiling),
        template=case.template,
        fault=case.fault,
        seed=case.seed + repeat,
        device=settings.device,
        _debug=settings.debug,
    )
    return run_kernel(Request(kernel, case, launch, inputs, reference_takes, settings))


class _Attempt:
    """Fills in an CaseRun step by step, so that an error keeps what was known before it."""

    def __init__(self, case_run: CaseRun, prepared: Prepared, settings: Settings) -> None:
        self.case_run = case_run
        self.prepared = prepared
        self.case = prepared.case
        self.settings = settings
        self._note(kernel=prepared.kernel.described(), rule=prepared.rule.described())
        self.reference = prepared.load_reference()

    def _note(self, **fields: object) -> None:
        self.case_run.result = replace(self.case_run.result, **fields)  # type: ignore[arg-type]

    def _launch(self, inputs: Mapping[str, Array], attrs: Mapping[str, Any], repeat: int = 0) -> KernelRun:
        takes = None if self.reference is None else accepted_names(self.reference)
        takes = None if takes is None else takes | attrs_for_prepare(self.case)
        return launch_kernel(
            self.prepared.kernel, replace(self.case, attrs=attrs), inputs, self.settings, takes, repeat
        )

    def _use(self, inputs: Mapping[str, Array], attrs: Mapping[str, Any]) -> None:
        self.case_run.inputs = inputs
        self.case_run.attrs = attrs

    def _judge(self, oracle: Oracle | None) -> tuple[Judge, list[str]]:
        prepared = self.prepared
        if oracle is None:
            oracle = prepared.oracle(self.case_run.inputs, list(self.case.outputs), self.settings)
        judge = replace(prepared.judge_with(oracle), explains=self.settings.diagnose)
        notes = [GOLDEN_NOTE] if prepared.reference is None and self.case.rule is None else []
        if prepared.kernel.function and prepared.kernel.function == prepared.reference:
            notes.append("the kernel and the reference are the same function, so a pass proves little")
        if prepared.benchmark is None:
            return judge, notes
        try:
            benchmark = launch_kernel(
                prepared.benchmark, replace(prepared.case, fault=None), oracle.inputs, self.settings
            )
        except AscendError as error:
            raise AscendError(f"benchmark: {error}", Stage.BENCHMARK) from None
        for name, problem in benchmark.misfits.items():
            raise AscendError(f"benchmark: its {name} {problem}", Stage.BENCHMARK)
        of_benchmark = judge.seeing(benchmark.outputs)
        notes += [
            f"the benchmark's {name} disagrees with the reference, so one of the two is wrong"
            for name, output in benchmark.outputs.items()
            if not of_benchmark.passes(name, output, None if oracle.function is None else Rule())
        ]
        return replace(judge, benchmark=benchmark.outputs), notes

    def _on_other_data(self) -> Judge | None:
        """The judge of inputs from another seed, or None if the case cannot have any."""
        if self.reference is None:
            return None
        other, inputs = with_inputs(replace(self.case, seed=self.case.seed + OTHER_SEED))
        if all(digest(array) == digest(self.case_run.inputs[name]) for name, array in inputs.items()):
            return None
        prepared = replace(self.prepared, case=replace(self.prepared.case, attrs=other.attrs))
        return replace(prepared.judge(inputs, self.settings), explains=self.settings.diagnose)

    def _repeat(self, judge: Judge, first: KernelRun) -> Repeated:
        other = None if self.prepared.kernel.kind == "files" else self._on_other_data()

        def launch(inputs: Mapping[str, Array], index: int) -> KernelRun:
            owner = other if other is not None and inputs is other.oracle.inputs else judge
            return deciding_run(owner, self._launch(inputs, owner.oracle.attrs, index))

        return repeated(Judged(judge, first), other, launch, self.case.repeat)

    def verdict(self, oracle: Oracle | None) -> Verdict | None:
        """None where an error was expected, and the kernel raised none."""
        case = self.case
        case_run = self.case_run
        check_budget(case, self.settings, raw_integers=declaration_of(self.reference).raw_integers)
        case, inputs = with_inputs(case) if oracle is None else (case, oracle.inputs)
        self._use(inputs, case.attrs)
        self._note(inputs=_describe_inputs(case, inputs), attrs=case.attrs)
        case_run.run = run = self._launch(inputs, case.attrs)
        case_run.log = run.log
        case_run.case = on_chip(case_run.case, run.chip)
        self.prepared = replace(self.prepared, case=on_chip(case, run.chip))
        self._note(kernel={**self.prepared.kernel.described(), **run.described()}, soc=case_run.case.soc)
        if isinstance(case.expect, Mapping):
            return None
        case_run.judge, notes = self._judge(oracle)
        case_run.run = deciding_run(case_run.judge, run)
        if case.repeat > 1:
            outcome = self._repeat(case_run.judge, case_run.run)
            case_run.judge = outcome.shown.judge
            self._use(case_run.judge.oracle.inputs, case_run.judge.oracle.attrs)
            case_run.run = outcome.shown.run
            notes += outcome.notes
        return assess(case_run.judge, case_run.run, case.tiling, notes)


def _weak_message(verdict: Verdict) -> str:
    lines = ["the output passes, but a wrong one could too, and --ascend-weak=fail refuses that"]
    lines += [f"  {note}" for note in verdict.notes if note.startswith(WEAK_NOTE)]
    lines.append("  next: give the case data or a rule under which a wrong output would show")
    return "\n".join(lines)


def from_verdict(result: Result, verdict: Verdict, settings: Settings) -> Result:
    result = replace(result, outputs=verdict.outputs, findings=verdict.findings, notes=verdict.notes, weak=verdict.weak)
    if result.expect == "pass" and verdict.weak and settings.fails_weak:
        return replace(result, status=Status.FAILED, message=_weak_message(verdict))
    if result.expect == "pass":
        return replace(result, status=Status.PASSED if verdict.passed else Status.FAILED, message=verdict.message)
    if verdict.passed:
        return replace(result, status=Status.FAILED, message="expected a mismatch, but the output is right")
    return replace(result, status=Status.PASSED, message=f"mismatch, as expected: {verdict.message}")


def _from_error(result: Result, case: Case, error: AscendError) -> Result:
    wanted = case.expect["error"] if isinstance(case.expect, Mapping) else None
    if wanted is not None and is_expected(error, wanted):
        return replace(result, status=Status.PASSED, message=f"error, as expected: {error}")
    message = f"{where(case)}: {error}" if case.source else str(error)
    if wanted is not None and error.stage in KERNEL_STAGES:
        expected = f"an error that contains {wanted!r}" if wanted else "the kernel to refuse, and this is no refusal"
        message += f"\nexpected {expected}"
    return replace(result, status=Status.ERROR, stage=error.stage, message=message)


def execute(case: Case, settings: Settings, oracle: Oracle | None = None) -> CaseRun:
    """Never raises for anything that the case or its kernel does: that becomes the result.

    A caller that has already run the case's reference passes its `oracle`, whose inputs and results are then used.
    """
    started = time.perf_counter()
    case_run = CaseRun(case, unstarted(case))
    if case.problem:
        return CaseRun(case, replace(case_run.result, status=Status.ERROR, stage=Stage.CASE, message=case.problem))
    if case.skip:
        return CaseRun(case, unstarted(case, Status.SKIPPED, case.skip))
    try:
        verdict = _Attempt(case_run, prepare(case), settings).verdict(oracle)
    except (AscendError, MemoryError) as caught:
        error = caught if isinstance(caught, AscendError) else AscendError(f"out of memory: {caught}", Stage.MEMORY)
        # Without its traceback, which would keep every tensor of the case alive.
        case_run.error = error.with_traceback(None)
        case_run.log = error.log if isinstance(error, ProcessError) else case_run.log
        result = _from_error(case_run.result, case, error)
    else:
        if verdict is None:
            message = f"expected an error that contains {case.expect['error']!r}, but the kernel ran"
            result = replace(case_run.result, status=Status.FAILED, message=message)
        else:
            result = from_verdict(case_run.result, verdict, settings)
    case_run.result = replace(result, duration=round(time.perf_counter() - started, 6))
    return case_run
