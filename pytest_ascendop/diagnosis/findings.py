"""Turns the causes of one failing output into findings, and into lines for a person."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..model import Finding
from .boxes import Box, find_boxes
from .evidence import Evidence
from .explain import Cause, explain
from .geometry import inferred_tile, pattern_text, per_axis, place_text, tiles_text

_PLACES_NAMED = 2


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    lines: list[str]
    """One for each cause, however many boxes it has, with the largest first."""
    tile: tuple[int, int] | None


def _sentence(evidence: Evidence, causes: list[Cause], guess: tuple[int, int] | None) -> str:
    shape, boxes = evidence.comparison.oracle.expected[evidence.comparison.name].shape, [x.box for x in causes]
    places = " and ".join(place_text(box, shape) for box in boxes[:_PLACES_NAMED])
    if len(boxes) > _PLACES_NAMED:
        places += f" and {len(boxes) - _PLACES_NAMED} more"
    wrong, area = sum(int(np.count_nonzero(evidence.wrong[box.slices])) for box in boxes), sum(x.area for x in boxes)
    details = [
        pattern_text(evidence.wrong, boxes) or (f"{wrong:,} of {area:,} elements" if wrong < 0.9 * area else None),
        tiles_text(boxes, shape, evidence.tiling, guess) if len(shape) == 2 else None,
    ]
    aside = "; ".join(filter(None, details))
    return f"{places}{f' ({aside})' if aside else ''}: {causes[0].message}"


def diagnose(evidence: Evidence, *, is_real: bool = True) -> Diagnosis:
    """With `is_real` false the rule objects to honest rounding, and there is no cause to look for."""
    name = evidence.comparison.name
    shape = evidence.comparison.oracle.expected[name].shape
    if is_real:
        causes = explain(evidence)
    else:
        message = "past this rule's tolerance, though within the float limit"
        causes = [Cause("unexplained", message, box) for box in find_boxes(evidence.wrong)]
    groups: dict[tuple[str, str], list[Cause]] = {}
    for cause in causes:
        groups.setdefault((cause.kind, cause.message), []).append(cause)
    ordered = sorted(groups.values(), key=lambda group: -sum(cause.box.area for cause in group))

    def guess_from(boxes: list[Box]) -> tuple[int, int] | None:
        return inferred_tile(boxes, shape) if len(shape) == 2 else None

    # The largest cause sets the tile size, and the smaller ones are placed on its grid.
    guess = next(filter(None, (guess_from([cause.box for cause in group]) for group in ordered)), None)
    known = (evidence.tiling.get("baseM", 0), evidence.tiling.get("baseN", 0))
    return Diagnosis(
        [Finding(name, x.kind, per_axis(x.box, shape), _sentence(evidence, [x], guess)) for x in causes],
        [f"{group[0].kind}: {_sentence(evidence, group, guess)}" for group in ordered],
        known if min(known) > 0 else guess,
    )
