"""Turns the causes of one failing output into findings, and into lines for a person."""

from __future__ import annotations

import linecache
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..functions.locating import BUNDLED
from ..model import Finding
from ..text.wording import relative
from .boxes import Box, find_boxes
from .evidence import Evidence
from .explain import Cause, explain
from .geometry import inferred_tile, pattern_text, per_axis, place_text, tiles_text

_PLACES_NAMED = 2
_EDGE = 1


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    lines: list[str]
    """One for each cause, however many boxes it has, with the largest first. A second line quotes the reference."""
    tile: tuple[int, int] | None


def _axes(evidence: Evidence, cause: Cause) -> list[list[int]]:
    shape = evidence.comparison.oracle.expected[evidence.comparison.name].shape
    axes = per_axis(cause.box, shape, evidence.wrong if cause.elements is None else cause.elements)
    # An edit may happen to change nothing at an edge, as a causal mask does not in its last row.
    is_nearly_whole = all(
        (stop - start >= size - _EDGE and size > _EDGE * 4) or stop - start == size
        for (start, stop), size in zip(axes, shape, strict=True)
    )
    return [[0, size] for size in shape] if cause.is_everywhere and is_nearly_whole else axes


def _file_of(cause: Cause, root: Path) -> str | None:
    """As reports show it: the same in every checkout. Our own references are of no use to look at."""
    if cause.place is None or Path(cause.place.file).parent == BUNDLED / "refs":
        return None
    path = Path(cause.place.file)
    return relative(path, root) if path.is_relative_to(root) else cause.place.file


def _source_line(cause: Cause, root: Path) -> str:
    file = _file_of(cause, root)
    if cause.place is None or file is None:
        return ""
    linecache.checkcache(cause.place.file)
    return f"\n{file}:{cause.place.line}   {linecache.getline(cause.place.file, cause.place.line).strip()}".rstrip()


def _finding(evidence: Evidence, cause: Cause, guess: tuple[int, int] | None, root: Path) -> Finding:
    file = _file_of(cause, root)
    line = cause.place.line if cause.place and file else None
    message = _sentence(evidence, [cause], guess)
    return Finding(evidence.comparison.name, cause.kind, _axes(evidence, cause), message, file, line)


def _sentence(evidence: Evidence, causes: list[Cause], guess: tuple[int, int] | None) -> str:
    shape = evidence.comparison.oracle.expected[evidence.comparison.name].shape
    boxes = [cause.box for cause in causes]
    places = " and ".join(place_text(_axes(evidence, cause), shape) for cause in causes[:_PLACES_NAMED])
    if causes[0].elements is not None:
        return f"{places}: {causes[0].message}"
    if len(boxes) > _PLACES_NAMED:
        places += f" and {len(boxes) - _PLACES_NAMED} more"
    wrong = sum(int(np.count_nonzero(evidence.wrong[box.slices])) for box in boxes)
    area = sum(x.area for x in boxes)
    details = [
        pattern_text(evidence.wrong, boxes) or (f"{wrong:,} of {area:,} elements" if wrong < 0.9 * area else None),
        tiles_text(boxes, shape, evidence.tiling, guess) if len(shape) == 2 else None,
    ]
    aside = "; ".join(filter(None, details))
    return f"{places}{f' ({aside})' if aside else ''}: {causes[0].message}"


def diagnose(evidence: Evidence, root: Path, *, is_real: bool = True) -> Diagnosis:
    """With `is_real` false the rule objects to honest rounding, and there is no cause to look for."""
    shape = evidence.comparison.oracle.expected[evidence.comparison.name].shape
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
        [_finding(evidence, cause, guess, root) for cause in causes],
        [f"{group[0].kind}: {_sentence(evidence, group, guess)}{_source_line(group[0], root)}" for group in ordered],
        known if min(known) > 0 else guess,
    )
