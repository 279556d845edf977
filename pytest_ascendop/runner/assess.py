"""Outputs to a verdict: applies the rules, takes the measurements, and has a failure explained."""

from __future__ import annotations

import linecache
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..diagnosis.evidence import Evidence
from ..diagnosis.findings import diagnose
from ..diagnosis.message import failure_message, worst_line
from ..diagnosis.picture import heat_map, text_map
from ..kernels.spec import KernelRun
from ..model import WEAK_NOTE, Finding, Json, Verdict
from ..tensors.dtypes import Array, dtype_of
from ..text.wording import shape_text
from ..verdict.judge import Judge
from ..verdict.metrics import measure
from ..verdict.rules import Rule
from ..verdict.ruling import Ruling
from ..verdict.weakness import weakness

_SETTINGS: tuple[Json, ...] = (
    *({"roundings": count} for count in (2, 3)),
    {"accumulator": "hf32"},
    {"intermediates": "float16"},
    {"accumulator": "float16"},
    {"intermediates": "bfloat16"},
    {"accumulator": "bfloat16"},
)
"""The narrowest first."""
_UNMEASURED = (
    "max_abs_error mean_abs_error max_rel_error mean_rel_error rmse cosine float_limit mismatches worst limit_used"
)


@dataclass(frozen=True)
class _Judged:
    output: Json
    complaint: str | None = None
    notes: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    detail: Sequence[str] = ()
    causes: Sequence[str] = ()
    weakness: str | None = None


def _setting_that_passes(evidence: Evidence, rule: Rule, kinds: set[str]) -> Rule | None:
    """A setting is named only for errors that look like rounding: a loose one would hide other faults too."""
    comparison = evidence.comparison
    if not comparison.dtype.is_float or evidence.is_batch_sum:
        return None
    most_flushed = comparison.dtype.tiny + (evidence.ruling.band.flushed_terms if evidence.ruling.band else 0)
    if comparison.error.max(where=evidence.ruling.wrong, initial=0) <= most_flushed:
        flushing = replace(rule, given={**rule.given, "subnormals": "flush"})
        if flushing.apply(comparison).passed:
            return flushing
    if kinds != {"precision"}:
        return None
    rules = (replace(rule, given={**rule.given, **setting}) for setting in _SETTINGS)
    return next((other for other in rules if other != rule and other.apply(comparison).passed), None)


def _disagreement(name: str, rule: Rule, ruling: Ruling, by_limit: Ruling | None) -> list[str]:
    if by_limit is None or by_limit.passed == ruling.passed:
        return []
    if ruling.passed:
        return [f"{rule.name} and float_limit disagree: {name} passes here, but under float_limit {by_limit.reason}"]
    return [f"{rule.name} and float_limit disagree: {name} is within float_limit, so this may be honest rounding"]


def _judge_values(judge: Judge, name: str, actual: Array, tiling: Mapping[str, int], output: Json) -> _Judged:
    rule = judge.rule_for(name)
    comparison = judge.comparison(name, actual)
    ruling = rule.apply(comparison)
    by_limit: Ruling | None = ruling
    if rule.name != "float_limit":
        by_limit = Rule().apply(judge.comparison(name, actual, Rule())) if judge.oracle.function else None
    output = {**output, **measure(comparison, ruling, by_limit)}
    notes = [*ruling.notes, *_disagreement(name, rule, ruling, by_limit)]
    if comparison.integer_overflow:
        notes.append(
            f"{name} overflows {comparison.dtype.name}; judged as a kernel that {comparison.integer_overflow[0]}"
        )
    if ruling.passed:
        return _Judged(output, None, notes, weakness=weakness(comparison, ruling, lambda x: judge.passes(name, x)))
    complaint = f"{name} ({comparison.dtype.name} {shape_text(actual.shape)}) fails {rule}: {ruling.reason}"
    if not judge.explains:
        return _Judged(output, complaint, notes, detail=[worst_line(output)])

    is_real = by_limit is None or not by_limit.passed
    evidence = Evidence(comparison, by_limit if by_limit and is_real else ruling, tiling)
    undiagnosed = _Judged(output, complaint, notes, detail=[worst_line(output)])
    try:
        return _diagnosed(undiagnosed, evidence, rule, judge.root, is_real=is_real)
    except Exception as error:  # The verdict stands, whatever becomes of its explanation.
        why = "ran out of memory" if isinstance(error, MemoryError) else f"raised {type(error).__name__}: {error}"
        finding = Finding(name, "unexplained", None, f"the search for a cause {why}")
        return replace(undiagnosed, findings=[finding], causes=[f"{finding.kind}: {finding.message}"])


def _diagnosed(judged: _Judged, evidence: Evidence, rule: Rule, root: Path, *, is_real: bool) -> _Judged:
    comparison = evidence.comparison
    diagnosis = diagnose(evidence, root, is_real=is_real)
    kinds = {finding.kind for finding in diagnosis.findings}
    notes = list(judged.notes)
    if kinds <= {"unexplained", "precision"}:
        notes += evidence.ruling.hints
    if rule.name == "float_limit" and (looser := _setting_that_passes(evidence, rule, kinds)):
        notes.append(f"{comparison.name} passes the rule {looser}; set that only if the kernel is meant to work so")
        if rounded := next((x for x in diagnosis.findings if x.line and "is rounded to" in x.message), None):
            notes[-1] += f". A cast in the reference, at {rounded.file}:{rounded.line}, would allow just that rounding"
    drawn = [f"  {line}" for line in text_map(evidence.wrong)] if comparison.actual.size > 1 else []
    return replace(
        judged,
        output={**judged.output, "map": heat_map(evidence, diagnosis.tile)},
        notes=notes,
        findings=diagnosis.findings,
        detail=[*judged.detail, *drawn],
        causes=diagnosis.lines,
    )


def _judge_output(judge: Judge, name: str, run: KernelRun, tiling: Mapping[str, int]) -> _Judged:
    actual = run.outputs[name]
    expected = judge.oracle.expected[name]
    output: Json = {
        "name": name,
        "shape": list(actual.shape),
        "dtype": dtype_of(actual).name,
        "rule": judge.rule_for(name).described(),
    }
    nothing = dict.fromkeys(("min", "max", "mean"))
    unmeasured = {**output, "actual": nothing, "expected": nothing, **dict.fromkeys(_UNMEASURED.split())}
    if name in judge.uncompared:
        return _Judged({**unmeasured, "skipped": actual.size})
    problem = run.misfits.get(name)
    if problem is None and actual.shape != expected.shape:
        problem = f"has shape {shape_text(actual.shape)}; expected {shape_text(expected.shape)}"
    if problem is None:
        return _judge_values(judge, name, actual, tiling, output)
    return _Judged(unmeasured, f"{name} {problem}", findings=[Finding(name, "unexplained", None, f"{name} {problem}")])


def is_right(judge: Judge, run: KernelRun) -> bool:
    """Of its values alone."""
    if run.misfits.keys() - judge.uncompared:
        return False
    judge = judge.seeing(run.outputs, run.hf32)
    return all(judge.passes(name, output) for name, output in run.outputs.items())


def deciding_run(judge: Judge, run: KernelRun) -> KernelRun:
    """The first autotuning configuration that fails, or else the first."""
    if not run.alternatives:
        return run
    runs = [replace(run, alternatives=()), *run.alternatives]
    compared = [name for name in judge.oracle.names if name not in judge.uncompared]

    def fails(each: KernelRun) -> bool:
        is_misshapen = any(each.outputs[name].shape != judge.oracle.expected[name].shape for name in compared)
        return bool(each.findings) or is_misshapen or not is_right(judge, each)

    with np.errstate(all="ignore"):
        return next(filter(fails, runs), runs[0])


def _cause(finding: Finding, root: Path) -> str:
    cause = f"{finding.kind}: {finding.message}"
    if finding.file is None or finding.line is None:
        return cause
    path = str(root / finding.file)
    linecache.checkcache(path)
    source = linecache.getline(path, finding.line).strip()
    return f"{cause}\n{finding.file}:{finding.line}   {source}"


def assess(judge: Judge, run: KernelRun, tiling: Mapping[str, int], notes: Sequence[str] = ()) -> Verdict:
    """A run that broke bounds or differed from its repeats fails, however right its values are."""
    run = deciding_run(judge, run)
    with np.errstate(all="ignore"):
        judge = judge.seeing({name: x for name, x in run.outputs.items() if name not in run.misfits}, run.hf32)
        judged = [_judge_output(judge, name, run, run.tiling or tiling) for name in judge.oracle.names]
    failed = [each for each in judged if each.complaint]
    notes = [*notes, *judge.notes, *(note for each in judged for note in each.notes)]
    weaknesses = [] if failed or run.findings else [each.weakness for each in judged if each.weakness]
    notes += [WEAK_NOTE + why for why in weaknesses]
    findings = [*run.findings, *(finding for each in judged for finding in each.findings)]
    message = ""
    if failed or run.findings:
        headlines = [str(each.complaint) for each in failed] or [
            f"the values pass {judge.rule}, but the kernel misbehaved"
        ]
        if run.configuration:
            headlines.append(f"with the autotuning configuration {run.configuration}")
        causes = [*(_cause(x, judge.root) for x in run.findings), *(x for each in failed[:1] for x in each.causes)]
        is_ascend_c = bool(tiling) if run.is_ascend_c is None else run.is_ascend_c
        message = failure_message(headlines, failed[0].detail if failed else (), causes, notes, is_ascend_c=is_ascend_c)
    outputs = [each.output for each in judged]
    return Verdict(not message, message, judge.rule.described(), outputs, findings, notes, bool(weaknesses))
