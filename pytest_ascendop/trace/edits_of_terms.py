"""Edits of sums and maxima: terms that are lost, padding that is counted, and accumulators that are narrow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..tensors.arrays import ceil_to
from ..tensors.dtypes import FLOAT32, Array, DType
from ..tensors.rounding import round_to
from .editing import Change, Edit, Editor, Site, calling, on_operand, on_result
from .flow import NARROW
from .kinds import Rounding
from .matmul_noise import grouped, narrow_sum
from .replay import computed
from .shaking import keys, rounded_somehow
from .steps import Step, View

BLOCK_WIDTHS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_MOST_BLOCKS = 8
_IDENTITIES = {"sum": 0.0, "matmul": 0.0, "amax": -np.inf, "amin": np.inf, "argmax": -np.inf, "topk": -np.inf}
_LANES = (1, 4, 32)
_RECIPROCAL_ERROR = 2.0**-9
"""Recordings of the vector unit's Reciprocal show up to 6 float16 ulps, and half of that is typical."""


def _axis(step: Step) -> int:
    return -1 if step.name == "matmul" else step.axes[-1]


def length_of(step: Step) -> int:
    """How many terms it combines along its last axis, or 0 if it is no such step."""
    first = step.operands[0] if step.operands else None
    if step.name not in _IDENTITIES or not isinstance(first, View) or not first.shape:
        return 0
    return first.shape[_axis(step)] if step.name == "matmul" or step.axes else 0


def _losing(start: int, stop: int) -> Change:
    def call(step: Step, position: int, operands: list[Any]) -> Any:
        terms = operands[0].copy()
        np.moveaxis(terms, _axis(step), 0)[start:stop] = _IDENTITIES[step.name]
        return step.call(terms, *operands[1:])

    return calling(call)


def _gaps(length: int) -> dict[tuple[int, int], str]:
    """The ranges that a loop over blocks is likely to lose."""
    widths = [width for width in BLOCK_WIDTHS if width < length]
    starts = [length - 1, *((length - 1) // width * width for width in widths), *widths[-3:], length // 2]
    gaps = {(x, length): f"the last {length - x} of {length} terms are missing" for x in starts if x > 0}
    gaps[length - 1, length] = f"the last of {length} terms is missing"
    gaps[0, 1] = f"the first of {length} terms is missing"
    for width in widths:
        last = (length - 1) // width * width
        gaps[0, last] = f"only the last {length - last} of {length} terms are kept: each block overwrites the sum"
        blocks = range(0, length - width, width)
        for start in blocks if len(blocks) < _MOST_BLOCKS else blocks[:2]:
            gaps[start, start + width] = f"terms {start}–{start + width - 1} of {length} are missing"
    return gaps


def lost_terms(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    length = length_of(step)
    if length < 2:
        return
    alike = [other for other, steps in editor.sites.items() if length_of(steps[0]) == length]
    for gap, message in _gaps(length).items():
        yield Edit("missing_terms", message, step.place, ((site, 0),), _losing(*gap))
        if len(alike) > 1 and site == alike[0] and gap[1] == length:
            targets = tuple((other, 0) for other in alike)
            yield Edit("missing_terms", f"{message}, from each sum over them", step.place, targets, _losing(*gap))


def lost_updates(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    """A convolution's taps, or a scatter's updates."""
    floats = [at for at, x in enumerate(step.operands) if at and isinstance(x, View) and x.buffer.is_float and x.shape]
    if step.name == "matmul" or not floats:
        return
    axis = -1 if step.name == "convolution" else 0

    def losing(gap: tuple[int, int], values: Array) -> Array:
        kept = values.copy()
        np.moveaxis(kept, axis, 0)[slice(*gap)] = 0
        return kept

    for gap, message in _gaps(step.operands[floats[0]].shape[axis]).items():  # type: ignore[union-attr]
        yield Edit("missing_terms", message, step.place, ((site, floats[0]),), on_operand(partial(losing, gap)))


def counted_padding(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    target = ((site, 0),)
    if step.name in ("amax", "amin"):
        extreme = np.maximum if step.name == "amax" else np.minimum
        yield Edit("step", "zeros, as of padding, are counted", step.place, target, on_result(lambda x: extreme(x, 0)))
        yield Edit("step", "it takes the other extreme", step.place, target, calling(_other_extreme))
    if step.name in ("topk", "argmax", "argmin", "argsort", "stable_argsort"):
        yield Edit("step", "it chooses from the other end", step.place, target, on_operand(np.negative))
    length = length_of(step)
    if step.name != "sum" or length < 2:
        return
    yield Edit("step", "it is the mean, and not the sum", step.place, target, on_result(lambda total: total / length))
    for count in sorted({ceil_to(length, width) - length for width in BLOCK_WIDTHS if width < 4 * length} - {0}):
        if change := _with_zeros_appended(editor, site, step, count):
            yield Edit("step", f"{count} padding zeros are counted among the terms", step.place, *change)


def _other_extreme(step: Step, position: int, operands: list[Any]) -> Any:
    return -computed(step, [-operands[0]])[0]


def _with_zeros_appended(
    editor: Editor, site: Site, total: Step, count: int
) -> tuple[tuple[tuple[Site, int], ...], Change] | None:
    """For a sum of f(x - m), as in a softmax or a variance: each padding zero adds f(-m)."""
    function = editor.trace.writer_of(total)
    difference = editor.trace.writer_of(function) if function else None
    if function is None or difference is None or difference.name != "sub" or function.name not in ("exp", "mul", "pow"):
        return None
    subtrahends: list[Any] = []

    def call(step: Step, position: int, operands: list[Any]) -> Any:
        if step.name == "sub":
            subtrahends[:] = [np.array(operands[1])]
            return step.call(*operands)
        term = np.exp(-subtrahends[0]) if function.name == "exp" else np.square(subtrahends[0])
        result = computed(step, operands)[0]
        return result + count * term.reshape(result.shape)

    first = next(other for other, steps in editor.sites.items() if difference in steps)
    return ((first, 0), (site, 0)), calling(call)


def scans(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    if step.name != "cumsum" or not step.axes:
        return
    axis = step.axes[0]
    target = ((site, 0),)
    exclusive = calling(lambda step, position, operands: computed(step, operands)[0] - operands[0])
    yield Edit("step", "the scan is exclusive: it leaves out each element itself", step.place, target, exclusive)
    backward = calling(lambda step, position, operands: np.flip(np.cumsum(np.flip(operands[0], axis), axis), axis))
    yield Edit("step", "the scan runs backward", step.place, target, backward)
    length = step.results[0].shape[axis]
    for width in (width for width in BLOCK_WIDTHS if width < length):

        def restarting(step: Step, position: int, operands: list[Any], width: int = width) -> Any:
            blocks = np.split(operands[0], range(width, length, width), axis)
            return np.concatenate([np.cumsum(block, axis) for block in blocks], axis)

        message = f"the scan starts afresh every {width} elements: the carry is lost"
        yield Edit("missing_terms", message, step.place, target, calling(restarting))


def overwriting(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    def change(step: Step, position: int) -> Step:
        return replace(step, call=step.overwriting or step.call)

    def racing(step: Step, position: int, operands: list[Any]) -> Any:
        last = computed(change(step, position), [np.zeros_like(operands[0]), *operands[1:]])[0]
        return operands[0] + last

    if step.overwriting:
        yield Edit("step", "it overwrites, and does not accumulate", step.place, ((site, 0),), change)
        yield Edit(
            "step", "of the updates to one place, only the last is added", step.place, ((site, 0),), calling(racing)
        )


def _in_narrow_lanes(dtype: DType, width: int) -> Change:
    def call(step: Step, position: int, operands: list[Any]) -> Any:
        if step.name == "matmul":
            a, b = operands
            blocks = (
                a[..., k : k + 16 * width] @ b[..., k : k + 16 * width, :] for k in range(0, b.shape[-2], 16 * width)
            )
            return narrow_sum(np.zeros(step.results[0].shape), blocks, dtype)
        terms = np.moveaxis(operands[0], step.axes, range(-len(step.axes), 0)).reshape(step.results[0].size, -1)
        return narrow_sum(np.zeros(len(terms)), grouped(terms, width), dtype).reshape(step.results[0].shape)

    return calling(call)


def _narrow_scan(dtype: DType, step: Step, position: int, operands: list[Any]) -> Any:
    totals = np.moveaxis(operands[0], step.axes[0], 0).copy()
    for place in range(len(totals)):
        totals[place] = round_to(np.asarray(totals[place] + (totals[place - 1] if place else 0)), dtype)
    return np.moveaxis(totals, 0, step.axes[0])


def by_size_alone(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    """Errors that depend on a kernel's order or its hardware, so that only their size can be reproduced."""
    target = ((site, 0),)
    if step.name in ("sum", "matmul") and step.writes[0].is_float and length_of(step) > 2:
        for name, dtype in NARROW.items():
            for width in (width for width in _LANES if width < length_of(step)):
                yield Edit("precision", f"a {name} accumulator", step.place, target, _in_narrow_lanes(dtype, width))
    if step.name == "cumsum" and step.writes[0].is_float and step.axes:
        for name, dtype in NARROW.items():
            yield Edit("precision", f"a {name} accumulator", step.place, target, calling(partial(_narrow_scan, dtype)))
    if step.rounding is Rounding.QUOTIENT or step.name in ("rsqrt", "sigmoid"):

        def roughly(values: Any) -> Any:
            return rounded_somehow(np.asarray(values), keys(0, 1)[0], FLOAT32, _RECIPROCAL_ERROR, spares_exact=False)

        if step.name != "div":
            yield Edit("precision", "an approximate reciprocal", step.place, target, on_result(roughly))
        elif isinstance(step.operands[1], View):
            yield Edit("precision", "an approximate reciprocal", step.place, ((site, 1),), on_operand(roughly))
