"""Runs a kernel several times, with other data in between, and compares the runs with each other."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..diagnosis.boxes import tightened
from ..diagnosis.geometry import per_axis, place_text
from ..kernels.spec import KernelRun
from ..model import Finding
from ..tensors.arrays import bits_of
from ..tensors.dtypes import Array
from ..tensors.rounding import widen
from ..text.wording import counted
from ..verdict.judge import Judge
from .assess import is_right

OTHER_SEED = 1000
"""Added to the case's seed for the data between the repeats."""
_CHANCE_SHARE = 0.01
"""Fewer wrong values than this may equal the old ones by chance."""


@dataclass(frozen=True)
class Judged:
    judge: Judge
    run: KernelRun

    def is_right(self) -> bool:
        return is_right(self.judge, self.run)


@dataclass(frozen=True)
class Repeated:
    shown: Judged
    """The first run that is wrong, or else the first. It carries every run's findings."""
    notes: tuple[str, ...] = ()


def _differences(judge: Judge, first: KernelRun, later: KernelRun, number: int) -> Iterator[Finding]:
    for name, before in first.outputs.items():
        after = later.outputs[name]
        if (before.shape, before.dtype) != (after.shape, after.dtype) or not before.size or name in judge.uncompared:
            continue
        differs = (bits_of(before) != bits_of(after)) & ~(np.isnan(widen(before)) & np.isnan(widen(after)))
        if name in judge.oracle.undefined and name not in first.misfits:
            differs &= ~judge.oracle.undefined[name]
        if box := tightened(np.reshape(differs, (-1, before.shape[-1] if before.ndim else 1))):
            axes = per_axis(box, before.shape)
            count = counted(int(np.count_nonzero(differs)), "element")
            message = f"{place_text(axes, before.shape)}: run {number} differs from run 1 in {count}"
            yield Finding(name, "nondeterministic", axes, message)


def _left_over(before: KernelRun, between: Judged) -> Iterator[Finding]:
    """Values that the run on other data should have changed, and did not."""
    for name, values in between.run.outputs.items():
        if name in between.run.misfits or name in between.judge.uncompared or not values.size:
            continue
        comparison = between.judge.comparison(name, values)
        is_old = bits_of(comparison.actual) == bits_of(np.ascontiguousarray(before.outputs[name]))
        stale = is_old & between.judge.rule_for(name).apply(comparison).wrong
        if stale.mean() > _CHANCE_SHARE and (box := tightened(stale.reshape(-1, stale.shape[-1]))):
            axes = per_axis(box, values.shape)
            message = f"{place_text(axes, values.shape)}: still the answer to the run before, on other inputs"
            yield Finding(name, "unwritten", axes, message)


def repeated(
    first: Judged, other: Judge | None, launch: Callable[[Mapping[str, Array], int], KernelRun], count: int
) -> Repeated:
    """`other` judges a run on other inputs before each repeat, so that an old answer cannot pass for a new one."""
    wrong = None if first.is_right() else first
    findings = {finding.message: finding for finding in first.run.findings}
    varied: list[Finding] = []
    notes = [] if other else ["there is no other data to run between the repeats, so an old answer would pass"]
    for index in range(1, count):
        # Two and one in turn, so that a fault on every second launch does not always fall on the other data.
        for _ in range(1 + index % 2):
            if other is None or wrong:
                break
            between = Judged(other, launch(other.oracle.inputs, index))
            findings.update({finding.message: finding for finding in between.run.findings})
            if not between.is_right():
                wrong = between
                with np.errstate(all="ignore"):
                    findings.update({finding.message: finding for finding in _left_over(first.run, between)})
                notes.append(
                    f"this is the run before repeat {index + 1}, on the data of the case's seed + {OTHER_SEED}"
                )
        again = Judged(first.judge, launch(first.judge.oracle.inputs, index))
        findings.update({finding.message: finding for finding in again.run.findings})
        changes = list(_differences(first.judge, first.run, again.run, index + 1))
        varied = varied or changes
        if not wrong and (changes or again.run.misfits) and not again.is_right():
            wrong = again
            varied = changes
    if varied and first.judge.oracle.is_unordered and not wrong:
        notes.insert(0, f"the runs differ, as this operator's may: {varied[0].message}")
        varied = []
    shown = wrong or first
    return Repeated(Judged(shown.judge, replace(shown.run, findings=(*findings.values(), *varied))), tuple(notes))
