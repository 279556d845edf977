"""Finds the line of the reference that a kernel got wrong, by making each likely mistake in a replay."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from ..tensors.dtypes import Array
from ..tensors.rounding import round_to, widen
from ..trace import edits_of_places, edits_of_terms, edits_of_values
from ..trace.editing import Dial, Edit, Editor, Site, on_result, work_of
from ..trace.edits import in_pairs, proposed
from ..verdict.oracle import Oracle
from .evidence import Evidence
from .fitting import Failure, Fit, are_tied
from .slicing import smaller

LEAST_BUDGET = 1 << 29
BUDGET_IN_REPLAYS = 20
"""The search may do the work of this many plain replays, or `LEAST_BUDGET` element steps if that is more."""

_NEWTON_STEPS = 10
_MOST_CONFIRMED = 4
_MOST_CAUSES = 3
_LEAST_PART = 0.4
_SCALE_AGREEMENT = 1e-9


class Plainness(IntEnum):
    """Among edits that fit equally well, the plainest is named."""

    SLIP = 0
    ROUND_NUMBER = 1
    ELSEWHERE = 2
    NARROW_STEP = 3
    MERE_SCALE = 4
    FITTED_NUMBER = 5


@dataclass(frozen=True)
class Candidate:
    edit: Edit
    fit: Fit
    plainness: Plainness


@dataclass(frozen=True)
class Explained:
    edit: Edit
    elements: Array
    others: tuple[Edit, ...]
    """They fit as well."""
    is_everywhere: bool
    """It gives the whole output, the right elements too."""


def editor_of(oracle: Oracle, name: str) -> Editor:
    return Editor(oracle.trace.leading_to({name: oracle.trace.outputs[name]}))


class _Search:
    def __init__(self, editor: Editor, failure: Failure, budget: int) -> None:
        self.editor = editor
        self.failure = failure
        self.budget = budget

    def predict(self, edit: Edit) -> Array | None:
        """At the sampled elements."""
        outputs = self.editor.outputs(edit) if self.editor.spent < self.budget else None
        return None if outputs is None else self.failure.sample(next(iter(outputs.values())))

    def tried(self, edits: Iterable[Edit], plainness: Plainness, free_numbers: int = 0) -> Iterator[Candidate]:
        for edit in edits:
            predicted = self.predict(edit)
            if predicted is not None and (fit := self.failure.fit(predicted, free_numbers=free_numbers)):
                yield Candidate(edit, fit, plainness)

    def _residual(self, dial: Dial, value: float) -> Array | None:
        predicted = self.predict(dial.at(value))
        if predicted is None:
            return None
        residual = (self.failure.sampled[0] - predicted) / self.failure.scale
        return residual if np.isfinite(residual).all() else None

    def _fitted(self, dial: Dial) -> float | None:
        """Gauss-Newton, with each slope taken from the last two points."""
        before = dial.guess
        value = before * 1.02 if before else 0.02
        previous = self._residual(dial, before)
        if previous is None:
            return None
        first = float(previous @ previous)
        for count in range(_NEWTON_STEPS):
            residual = self._residual(dial, value)
            if residual is None:
                value = (value + before) / 2
                continue
            slope = (previous - residual) / (value - before)
            if not slope.any():
                return value if count else None
            step = float(slope @ residual / (slope @ slope))
            left = float(np.square(residual - step * slope).sum())
            if left > (0.9 if count < 2 else 0.8) * first:
                return None
            if step * step * float(slope @ slope) < 1e-3 * left or value + step == value:
                break
            before = value
            previous = residual
            # A constant seldom has the other sign, and past zero a root or a quotient is meaningless.
            is_overshoot = count == 0 and value * (value + step) < 0 and dial.start != 0
            value = value / 4 if is_overshoot else value + step
        return value

    def turned(self, dial: Dial, constants: list[float]) -> Iterator[Candidate]:
        if dial.guess != dial.start:
            yield from self.tried([dial.at(dial.guess)], Plainness.SLIP)
        value = self._fitted(dial)
        fitted = [] if value is None else list(self.tried([dial.at(value)], Plainness.FITTED_NUMBER, 1))
        if value is None or not fitted:
            return
        for plain in _plain_numbers(value, dial.start, constants):
            for candidate in self.tried([dial.at(plain)], Plainness.ROUND_NUMBER, 1):
                if are_tied(candidate.fit, fitted[0].fit):
                    yield candidate
                    return
        yield from fitted

    def everything(self, result: Array | None) -> Iterator[Candidate]:
        editor = self.editor
        yield from self.tried(proposed(editor), Plainness.SLIP)
        yield from self.tried(in_pairs(editor), Plainness.SLIP)
        dials = list(edits_of_values.dials(editor))
        constants = [dial.start for dial in dials if math.isfinite(dial.start)]
        for dial in dials:
            yield from self.turned(dial, constants)
        yield from self.tried(edits_of_places.misplaced_operands(editor), Plainness.ELSEWHERE)
        if result is not None:
            yield from self.tried(edits_of_places.overwritten_operands(editor, result), Plainness.ELSEWHERE)
        yield from self.tried(proposed(editor, edits_of_values.narrowings), Plainness.NARROW_STEP)
        yield from self._mere_scale()
        yield from self.tried(self._truncated_store(), Plainness.SLIP)

    @property
    def _last(self) -> tuple[tuple[Site, int], ...]:
        last = self.editor.trace.steps[-1]
        return tuple((site, 0) for site, steps in self.editor.sites.items() if last in steps)

    def _truncated_store(self) -> Iterator[Edit]:
        """A reference need not show the cast to the output's type."""
        dtype = self.failure.dtype
        if dtype.is_float:
            change = on_result(lambda values: round_to(widen(values), dtype, "TRUNC"))
            yield Edit(
                "truncated", f"rounded toward zero to {dtype.name}, and not to nearest", None, self._last, change
            )

    def _mere_scale(self) -> Iterator[Candidate]:
        """A fitted constant that only scales the output says no more than that, and could be on any line."""
        actual, expected, _ = self.failure.sampled
        weighted = np.nan_to_num(expected / self.failure.scale, posinf=0, neginf=0)
        if not weighted.any() or not self.failure.dtype.is_float:
            return
        ratio = float(actual / self.failure.scale @ weighted / (weighted @ weighted))
        if fit := self.failure.fit(expected * ratio, free_numbers=1):
            edit = Edit("scaled", _times(ratio), None, self._last, on_result(lambda values: values * ratio))
            yield Candidate(edit, fit, Plainness.MERE_SCALE)


def _times(ratio: float) -> str:
    digits = int(np.clip(3 - np.log10(abs(ratio - 1) + 1e-9), 4, 9))
    return f"{ratio:.{digits}g} times the reference"


def _plain_numbers(value: float, start: float, constants: list[float]) -> list[float]:
    """Numbers near the fitted one that a person might have written, the likeliest first."""
    related = [0.0, *constants]
    if start and math.isfinite(start):
        related += [start - 1, start + 1, -start, 1 / start, start * start, math.sqrt(abs(start))]
    if start > 1 and start.is_integer():
        related += [float(-(-start // width) * width) for width in edits_of_terms.BLOCK_WIDTHS]
    elif start > 0:
        # Such as 1 / n or 1 / √n with another n.
        related += [
            float(max(round(value ** (1 / power)), 1) ** power)
            for power in (-1, -0.5)
            if 0 < value < 1 and _is_whole(start ** (1 / power))
        ]
    near = [x for x in related if abs(x - value) < abs(start - value) / 4 and abs(x - value) <= max(abs(value), 1) / 4]
    nearest = sorted(near, key=lambda x: abs(x - value))[:2]
    one_digit = float(f"{value:.1g}")
    is_round = float(f"{start:.1g}") == start
    return list(dict.fromkeys([one_digit, *nearest] if is_round else [*nearest, one_digit]))


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-6 * number


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Those that tie with the best come first, by plainness."""
    best = min(candidates, key=lambda candidate: candidate.fit.squares).fit
    return sorted(
        candidates, key=lambda x: (0, x.plainness, len(x.edit.targets)) if are_tied(x.fit, best) else (1, x.fit.squares)
    )


def _as_scale(edit: Edit, failure: Failure, predicted: Array) -> Edit:
    """An edit that only scales the output keeps the kind that says so."""
    ratios = (failure.sample(predicted) / failure.sampled[1])[failure.sampled[1] != 0]
    if edit.kind != "step" or ratios.size < 2 or not np.ptp(ratios) <= _SCALE_AGREEMENT * abs(ratios[0]):
        return edit
    return replace(edit, kind="scaled", message=f"{_times(float(ratios[0]))}: {edit.message}")


def _is_solid_part(edit: Edit, failure: Failure, elements: Array) -> bool:
    """An edit that gives a small part of what is wrong may just coincide with the real mistake there."""
    computed = failure.wrong & np.isfinite(failure.actual) & (failure.actual != 0)
    if np.count_nonzero(elements) < _LEAST_PART * np.count_nonzero(computed):
        return False
    # One row that was only moved may match by chance, among so many readings.
    return edit.kind != "misplaced" or elements.ndim < 2 or int(np.count_nonzero(elements.any(axis=-1))) > 1


def _confirmed(editor: Editor, failure: Failure, candidates: list[Candidate]) -> Explained | None:
    """The first that gives the whole output, or else the first that gives a part of it."""
    ranked = _ranked(candidates)
    partial = None
    for candidate in ranked[:_MOST_CONFIRMED]:
        if partial and not are_tied(candidate.fit, ranked[0].fit):
            break
        outputs = editor.outputs(candidate.edit)
        predicted = None if outputs is None else widen(next(iter(outputs.values()))).reshape(failure.actual.shape)
        elements = None if predicted is None else failure.reproduced(predicted)
        if predicted is None or elements is None or not elements.any():
            continue
        rivals = (x for x in ranked if x is not candidate and x.plainness <= Plainness.NARROW_STEP)
        others = tuple(x.edit for x in rivals if are_tied(x.fit, candidate.fit))
        found = Explained(_as_scale(candidate.edit, failure, predicted), elements, others, elements is failure.wrong)
        if found.is_everywhere:
            return found
        if partial is None and _is_solid_part(candidate.edit, failure, elements):
            partial = found
    return partial


def _failure(evidence: Evidence, wrong: Array) -> Failure:
    comparison = evidence.comparison
    ruling = evidence.ruling
    if ruling.band is not None:
        slack = widen(ruling.band.limit) * ruling.limit_factor
    else:
        # An integer that is rounded from floats may be a step off.
        is_rounded = any(step.name in ("round", "floor", "trunc") for step in comparison.oracle.trace.steps)
        slack = np.broadcast_to(0.5 * is_rounded, wrong.shape) + ruling.tolerance
    is_drift = ruling.drift is not None
    return Failure(
        comparison.wide_actual, comparison.expected, wrong, slack, comparison.dtype, comparison.overflow, is_drift
    )


def by_edits(evidence: Evidence, wrong: Array) -> Iterator[Explained]:
    """Cause after cause, for the `wrong` elements. They have the output's shape."""
    oracle = evidence.comparison.oracle
    name = evidence.comparison.name
    editor = editor_of(oracle, name)
    budget = max(LEAST_BUDGET, BUDGET_IN_REPLAYS * work_of(editor.trace.steps))
    for _ in range(_MOST_CAUSES):
        failure = _failure(evidence, wrong)
        if not failure.places.size or not editor.trace.steps or editor.spent >= budget:
            return
        part, index = smaller(oracle, name, wrong)
        if part is oracle:
            candidates = list(_Search(editor, failure, budget).everything(failure.expected))
        else:
            small = _Search(editor_of(part, name), failure.part(index), (budget - editor.spent) // 2)
            candidates = list(small.everything(None)) if small.failure.places.size else []
            editor.spent += small.editor.spent
        explained = _confirmed(editor, failure, candidates) if candidates else None
        if explained is None and part is not oracle:
            # A slice cannot show an operand that was taken from outside it.
            whole = _Search(editor, failure, budget)
            candidates = list(whole.tried(edits_of_places.misplaced_operands(editor), Plainness.ELSEWHERE))
            explained = _confirmed(editor, failure, candidates) if candidates else None
        if explained is None:
            return
        yield explained
        wrong = wrong & ~explained.elements
