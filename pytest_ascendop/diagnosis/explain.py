"""Finds the causes of the wrong elements, one region at a time.

Each explanation is fitted to a small patch of a wrong region. One that reproduces the patch is replayed
further out, and claims the solid areas that it reproduces. What nothing claims is `unexplained`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..tensors.arrays import rms, spread
from ..tensors.dtypes import Array
from ..trace.steps import Place
from . import of_places, of_terms, of_values
from .boxes import MAX_BOXES, Box, find_boxes, lines, solid, tightened
from .evidence import Evidence, Hypothesis, Patch
from .of_edits import Explained, by_edits
from .of_size import by_size
from .terms import as_slice, take

EXPLANATIONS: tuple[Callable[[Patch], Iterator[Hypothesis]], ...] = (
    of_values.unwritten,
    of_values.truncated,
    of_terms.bias,
    of_values.activation,
    of_terms.missing_terms,
    of_values.scaled,
    of_places.layout,
    of_places.misplaced,
)
"""Where two reproduce a patch equally well, the earlier is named."""

_PATCH_SIDE = 12
_CORNER_SIDE = 8
_SOLID_SHARE = 0.9
_OTHERS_NAMED = 2
_MATMUL_STEPS = {
    "missing_terms": ("matmul",),
    "bias": ("add",),
    "activation": ("where", "relu", "maximum", "clamp_min"),
}
_SURVEY_SIDE = 96
_SEARCHED_ELEMENTS = 2 * 10**8
"""A patch may cost a search of the whole output, so a large output gets fewer patches."""


@dataclass(frozen=True)
class Cause:
    kind: str
    message: str
    box: Box
    place: Place | None = None
    """The line of the reference that it concerns."""
    elements: Array | None = field(default=None, compare=False)
    """The wrong elements that it explains, where they are not all of those in the box."""
    is_everywhere: bool = False


def _patch(evidence: Evidence, open_: Array, box: Box, pick: Callable[[Array, int], Array], side: int) -> Patch:
    rows = pick(lines(open_, box)[0], side)
    columns = box.left + np.flatnonzero(open_[rows, box.left : box.right].any(axis=0))
    columns = pick(columns, side * side // len(rows))
    rows = box.top + np.flatnonzero(open_[box.top : box.bottom, columns].any(axis=1))
    return Patch(evidence, pick(rows, side * side // len(columns)), columns, is_spread=side == _PATCH_SIDE)


def _patches(evidence: Evidence, open_: Array, box: Box) -> Iterator[Patch]:
    """One from all over the box; then, in case it has several causes, its corners, middle and first lines."""
    yield _patch(evidence, open_, box, lambda x, n: x[spread(len(x), n)], _PATCH_SIDE)
    if box.area <= _CORNER_SIDE:
        return
    for pick in (lambda x, n: x[:n], lambda x, n: x[-n:], lambda x, n: x[max(0, (len(x) - n) // 2) :][:n]):
        yield _patch(evidence, open_, box, pick, _CORNER_SIDE)
    rows, columns = lines(open_, box)
    if len(rows) > 1:
        yield Patch(evidence, rows[:1], box.left + np.flatnonzero(open_[rows[0], box.left : box.right])[:32])
    if len(columns) > 1:
        yield Patch(evidence, box.top + np.flatnonzero(open_[box.top : box.bottom, columns[0]])[:32], columns[:1])


def _residual(hypothesis: Hypothesis, patch: Patch, unexplained: Array) -> float | None:
    """How closely the replay gives the patch, right elements included, or None if it does not."""
    misfit = hypothesis.misfit(patch.rows, patch.columns)
    predicted = ~np.isnan(misfit)
    tested = predicted & patch.wrong
    if np.count_nonzero(tested) < max(hypothesis.needs, np.count_nonzero(patch.wrong) / 8):
        return None
    if np.mean(misfit[predicted] <= 1) < 0.97:
        return None
    # Errors only just past the limit fit anything, unless the replay removes most of them.
    residual = rms(np.minimum(misfit[tested], 4))
    return residual if residual < 0.45 * rms(np.minimum(unexplained[tested], 100)) else None


def _best(patch: Patch, known: list[Hypothesis]) -> Hypothesis | None:
    evidence = patch.evidence
    unexplained = evidence.replay(lambda r, c: take(evidence.expected, r, c))(patch.rows, patch.columns)
    is_blatant = np.median(unexplained[patch.wrong]) > 50
    best = None
    least = np.inf
    for hypotheses in (known, *(explain(patch) for explain in EXPLANATIONS)):
        for hypothesis in hypotheses:
            residual = _residual(hypothesis, patch, unexplained)
            if residual is not None and residual < 0.7 * least:
                best = hypothesis
                least = residual
                if is_blatant or not residual:
                    return best
    return best


def _is_solid(hypothesis: Hypothesis, rows: Array, columns: Array) -> bool:
    return bool(np.mean(hypothesis.misfit(rows, columns) == 0) > _SOLID_SHARE)


def _edit_text(explained: Explained) -> str:
    edit = explained.edit
    lines = {edit.place and edit.place.line}
    others = []
    for other in explained.others:
        if other.place and other.place.line not in lines:
            lines.add(other.place.line)
            others.append(f"line {other.place.line}: {other.message}")
    return edit.message + (f" (or, as well, {'; '.join(others[:_OTHERS_NAMED])})" if others else "")


def _take_unchanged(search: _Investigation, whole: Box) -> None:
    """Only if that is all that is left: a few values of an output equal an input's by chance."""
    for message, elements in of_values.unchanged(search.evidence):
        left = search.open & ~search.evidence.matrix(elements)
        if np.count_nonzero(left) < (1 - _SOLID_SHARE) * np.count_nonzero(search.open):
            search.take(Cause("unchanged", message, whole), elements)


def _by_steps(search: _Investigation, whole: Box) -> None:
    """The causes that any reference can have. A matmul has its own, which need no replay of the whole."""
    _take_unchanged(search, whole)
    if not search.evidence.has_edits or not search.open.any():
        return
    for found in by_edits(search.evidence, search.open.reshape(search.evidence.comparison.actual.shape).copy()):
        is_everywhere = found.is_everywhere and found.edit.kind != "misplaced"
        search.take(
            Cause(found.edit.kind, _edit_text(found), whole, found.edit.place, None, is_everywhere), found.elements
        )
    _take_unchanged(search, whole)


def _with_line(evidence: Evidence, cause: Cause) -> Cause:
    """A matmul's causes concern its own steps."""
    if evidence.terms is None or evidence.is_batch_sum or cause.kind not in _MATMUL_STEPS:
        return cause
    steps = (step for step in evidence.comparison.oracle.trace.steps if step.name in _MATMUL_STEPS[cause.kind])
    return replace(cause, place=next((step.place for step in steps), None))


class _Investigation:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.open = evidence.wrong.copy()
        self.causes: list[Cause] = []
        self.unsized: set[Box] = set()
        self.known: list[Hypothesis] = []
        self.patches_left = int(np.clip(_SEARCHED_ELEMENTS // self.open.size, 12, 150))

    def _reach(self, hypothesis: Hypothesis, patch: Patch | None, box: Box) -> tuple[Array, Array]:
        """The rows and columns worth a full replay: those between the points of a coarse survey that fit."""
        rows, columns = lines(self.open, box)
        if patch is None or rows.size * columns.size <= 4 * _SURVEY_SIDE**2:
            return rows, columns
        survey = [
            np.union1d(every[spread(every.size, _SURVEY_SIDE)], own)
            for every, own in ((rows, patch.rows), (columns, patch.columns))
        ]
        fits = ~(hypothesis.misfit(*survey) > 1) & take(self.open, *survey)
        reach = []
        for axis, (every, points) in enumerate(zip((rows, columns), survey, strict=True)):
            hits = np.flatnonzero(fits.any(axis=1 - axis))
            fences = np.concatenate([[-1], points, [every[-1] + 1]])
            reach.append(every[(every > fences[hits[0]]) & (every < fences[hits[-1] + 2])] if hits.size else every)
        return reach[0], reach[1]

    def _record(self, kind: str, message: str, claimed: Array) -> list[Box]:
        boxes = find_boxes(claimed)
        self.causes += [Cause(kind, message, box) for box in boxes]
        self.open &= ~claimed
        return boxes

    def claim(self, hypothesis: Hypothesis, box: Box, patch: Patch | None, window: int = _CORNER_SIDE) -> bool:
        rows, columns = self._reach(hypothesis, patch, box)
        if not rows.size or not columns.size:
            return False
        down = as_slice(rows)
        across = as_slice(columns)
        index = (down, across) if slice in (type(down), type(across)) else np.ix_(rows, columns)
        misfit = hypothesis.misfit(rows, columns)
        height, width = (min(window, side) for side in patch.actual.shape) if patch else (window, window)
        fits = ~(misfit > 2)
        claimed = np.zeros_like(self.open)
        claimed[index] = fits if fits.all() else solid(fits, height, width)
        claimed &= self.open
        if np.count_nonzero(claimed) < (hypothesis.needs if patch or window == 1 else window):
            return False
        near = np.zeros_like(self.open)
        near[index] = ~(misfit > 5)
        for found in self._record(hypothesis.kind, hypothesis.message, claimed):
            # The tail of honest rounding, inside a region that the cause otherwise reproduces.
            self.open[found.slices] &= ~near[found.slices]
        return True

    def try_patches(self, box: Box, most: int | None = None) -> bool:
        seen = set()
        for _, patch in zip(range(most or self.patches_left), _patches(self.evidence, self.open, box), strict=False):
            if (key := (patch.rows.tobytes(), patch.columns.tobytes())) in seen:
                continue
            seen.add(key)
            self.patches_left -= 1
            hypothesis = _best(patch, self.known)
            if hypothesis and self.claim(hypothesis, box, patch):
                self.known = [hypothesis, *(other for other in self.known[:3] if other is not hypothesis)]
                return True
        return False

    def claim_by_size(self, box: Box) -> bool:
        cause = None if box in self.unsized else by_size(self.evidence, box)
        if cause is None:
            self.unsized.add(box)
            return False
        claimed = np.zeros_like(self.open)
        claimed[box.slices] = self.open[box.slices]
        found = tightened(claimed)
        assert found is not None
        self.causes.append(Cause(cause.kind, cause.message, found, cause.place))
        self.open &= ~claimed
        return True

    def take(self, cause: Cause, elements: Array) -> None:
        """Records one cause, with its box made to fit `elements`, which have the output's own shape."""
        claimed = self.evidence.matrix(elements) & self.open
        if box := tightened(claimed):
            self.causes.append(replace(cause, box=box, elements=claimed))
            self.open &= ~claimed

    def peel(self) -> None:
        """Explains box after box. What a cause leaves of a box is looked at again."""
        queue = find_boxes(self.open)
        while queue and self.patches_left > 0 and len(self.causes) < MAX_BOXES:
            box = queue.pop(0)
            if self.open[box.slices].any() and self.try_patches(box):
                queue += [part.moved(box.top, box.left) for part in find_boxes(self.open[box.slices])]

    def finish(self, box: Box) -> None:
        rows, columns = lines(self.open, box)
        if not rows.size:
            return
        left = take(self.open, rows, columns)
        for hypothesis in of_values.blanks(self.evidence):
            if np.count_nonzero(left) < hypothesis.needs:
                continue
            # Blanks among right values were computed. What is never written is solid.
            if not hypothesis.misfit(rows, columns)[left].any() and _is_solid(hypothesis, rows, columns):
                self.causes.append(Cause(hypothesis.kind, hypothesis.message, box))
                return
        if not self.claim_by_size(box):
            self.causes.append(Cause("unexplained", "no known cause reproduces these values", box))


def explain(evidence: Evidence) -> list[Cause]:
    search = _Investigation(evidence)
    whole = Box(0, evidence.wrong.shape[0], 0, evidence.wrong.shape[1])
    # A batch sum's bound is so wide that a slight scaling would reproduce its truncated terms.
    if evidence.is_batch_sum and search.open.any():
        search.claim_by_size(whole)
    _by_steps(search, whole)
    if not search.open.any():
        return search.causes
    # One cause for everything goes first: a wrong pitch, say, also leaves a part of the output unwritten.
    if search.open.any():
        search.try_patches(whole, most=1)
    for hypothesis in of_values.blanks(evidence):
        search.claim(hypothesis, whole, None)
    if not np.isfinite(evidence.actual).all():
        search.claim(of_values.blanks(evidence)[1], whole, None, window=1)
        search.claim(of_values.non_finite(evidence), whole, None, window=1)
    search.peel()
    is_diffuse = search.open.any() and all(cause.kind == "non_finite" for cause in search.causes)
    if not (is_diffuse and search.claim_by_size(whole)):
        for box in find_boxes(search.open):
            search.finish(box)
    return sorted((_with_line(evidence, cause) for cause in search.causes), key=lambda cause: cause.box)
