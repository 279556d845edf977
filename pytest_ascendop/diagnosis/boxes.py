"""Groups the wrong elements of a matrix into rectangles."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..tensors.dtypes import Array

MAX_BOXES = 64
_FIRST_CELL = 8
_FEW_BOXES = 6
_SLIVER_AREA = 128
_SLIVER_LINES = 3


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def moved(self, down: int, across: int) -> Box:
        return Box(self.top + down, self.bottom + down, self.left + across, self.right + across)


def lines(mask: Array, box: Box) -> tuple[Array, Array]:
    """The rows and the columns of `box` that hold any marked element."""
    part = mask[box.slices]
    return np.flatnonzero(part.any(axis=1)) + box.top, np.flatnonzero(part.any(axis=0)) + box.left


def tightened(mask: Array, box: Box | None = None) -> Box | None:
    rows, columns = lines(mask, box or Box(0, mask.shape[0], 0, mask.shape[1]))
    return Box(int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1) if rows.size else None


def _shrunk(mask: Array, cell: int) -> Array:
    """One element for each square cell, marked if any of the cell's is."""
    for _ in range(2):
        coarse = mask[::cell].copy()
        for offset in range(1, cell):
            coarse[: len(mask[offset::cell])] |= mask[offset::cell]
        mask = coarse.T
    return mask


def _rectangles(cells: Array, most: int) -> list[Box] | None:
    """Runs that repeat from row to row, or None if there are more than `most`."""
    edges = np.diff(cells.astype(np.int8), axis=1, prepend=0, append=0)
    changed = np.flatnonzero(np.concatenate([[True], (cells[1:] != cells[:-1]).any(axis=1)]))
    finished = []
    started = dict[tuple[int, int], int]()
    for row in (*changed.tolist(), len(cells)):
        places = np.flatnonzero(edges[row]).tolist() if row < len(cells) else []
        runs = dict.fromkeys(zip(places[::2], places[1::2], strict=True), row)
        finished += [Box(top, row, *run) for run, top in started.items() if run not in runs]
        started = {run: started.get(run, row) for run in runs}
        if len(finished) + len(started) > most:
            return None
    return finished


def _fewest_rectangles(cells: Array) -> list[Box] | None:
    by_rows = _rectangles(cells, MAX_BOXES)
    turned = _rectangles(cells.T, MAX_BOXES)
    by_columns = turned and [Box(box.left, box.right, box.top, box.bottom) for box in turned]
    return min(filter(None, (by_rows, by_columns)), key=len, default=None)


def _is_outline(mask: Array, boxes: list[Box], whole: Box, cell: int) -> bool:
    """Whether the boxes show a shape, and not the chance gaps of a scattered error."""
    covered = sum(box.area for box in boxes)
    marked = np.count_nonzero(mask)
    if len(boxes) == 1 or (marked >= 0.9 * covered and (len(boxes) <= _FEW_BOXES or covered >= 8 * len(boxes))):
        return True
    are_large = sorted(box.area for box in boxes)[len(boxes) // 2] >= 4 * cell * cell
    if marked >= 0.2 * covered and are_large:
        return True
    return len(boxes) <= _FEW_BOXES and covered < 0.25 * whole.area


def _joined(one: Box, other: Box) -> Box | None:
    """Their bounding box, if it adds only a sliver: some wrong elements are always right by chance."""
    both = Box(
        min(one.top, other.top), max(one.bottom, other.bottom), min(one.left, other.left), max(one.right, other.right)
    )
    added = both.area - one.area - other.area
    longest = max(both.bottom - both.top, both.right - both.left)
    return both if added < 0.15 * both.area and added <= max(_SLIVER_AREA, _SLIVER_LINES * longest) else None


def find_boxes(mask: Array) -> list[Box]:
    """Rectangles that together hold every marked element, each as tight as it can be."""
    waiting = _outline(mask)
    boxes = list[Box]()
    while waiting:
        box = waiting.pop()
        partner = next((other for other in boxes if _joined(box, other)), None)
        if partner is None:
            boxes.append(box)
        else:
            boxes.remove(partner)
            waiting.append(_joined(box, partner) or box)
    return sorted(boxes)


def _outline(mask: Array) -> list[Box]:
    whole = tightened(mask)
    if whole is None:
        return []
    part = mask[whole.slices]
    # The exact outline first; then ever coarser cells, until the gaps between scattered elements close.
    exact = _fewest_rectangles(part) if np.count_nonzero(part[1:] != part[:-1]) <= 8 * sum(part.shape) else None
    if exact and (len(exact) == 1 or (len(exact) <= _FEW_BOXES and min(box.area for box in exact) >= 64)):
        return [box.moved(whole.top, whole.left) for box in exact]
    # Cells are counted from the matrix's corner, where tiles are counted from too.
    cells = _shrunk(mask, _FIRST_CELL)
    cell = _FIRST_CELL
    while True:
        found = _fewest_rectangles(cells) or []
        boxes = [box for x in found if (box := tightened(mask, Box(*(edge * cell for edge in x))))]
        if boxes and _is_outline(part, boxes, whole, cell):
            return boxes
        cells = _shrunk(cells, 2)
        cell = 2 * cell


def solid(mask: Array, height: int, width: int) -> Array:
    """The marked elements that lie in some wholly marked window of this size."""
    kept = mask.copy()
    sides = ((kept, min(height, kept.shape[0])), (kept.T, min(width, kept.shape[1])))
    for view, size in sides:
        for _ in range(size - 1):
            view[:-1] &= view[1:].copy(order="K")
        view[len(view) - size + 1 :] = False
    for view, size in sides:
        for _ in range(size - 1):
            view[1:] |= view[:-1].copy(order="K")
    return kept
