"""Edits that take an operand from the wrong place: a mask or an index that is one off, another batch or head."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from operator import itemgetter
from typing import Any

import numpy as np

from ..model import Shape
from ..tensors.arrays import ceil_to
from ..tensors.dtypes import Array
from .editing import Change, Edit, Editor, Site, calling, on_operand, on_result, shifted
from .edits_of_terms import BLOCK_WIDTHS
from .flow import Flow
from .kinds import COMPARISONS, Kind
from .replay import computed
from .steps import Buffer, Step, View

_SIDES = {1: "right", -1: "left"}
_OFF_BY_ONE = {1: "one too large", -1: "one too small"}
_INDEXING = ("index", "index_select", "gather", "embedding", "index_put", "index_add", "scatter", "scatter_add")
_ALIGNMENTS = (8, 16, 32, 64)

Targets = tuple[tuple[Site, int], ...]


def _is_integers(operand: Any) -> bool:
    return isinstance(operand, View) and operand.buffer.dtype.startswith(("int", "uint"))


def _nearby_index(by: int) -> Callable[[Array], Array]:
    """Stays in range: a kernel that leaves it reads memory that no replay knows."""
    return lambda indices: np.clip(indices + by, min(indices.min(), 0), indices.max())


def _wrapped_index(indices: Array, by: int) -> Array:
    return np.asarray((indices + by) % (indices.max() + 1))


def other_diagonals(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    corner = {"triu": 1, "tril": 0}.get(step.name)
    if corner is not None and len(step.operands) > 1 and step.operands[1] not in (corner - 1, corner, corner + 1):
        message = "the mask's diagonal starts at the top left corner"
        yield Edit("step", message, step.place, ((site, 1),), on_operand(lambda _: corner))


def other_bounds(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    """A whole number that sets a mask, such as a window's width. No fit can follow its jumps."""
    makes_mask = step.name in (*COMPARISONS, "tril", "triu", "add", "sub") and not step.writes[0].is_float
    bound = step.operands[-1] if step.operands else None
    if not makes_mask or not isinstance(bound, int) or abs(bound) < 2:
        return
    size = abs(bound)
    sizes = {size - 1, size + 1, size // 2, 2 * size, *(ceil_to(size, width) for width in _ALIGNMENTS)} - {size}
    for other in sorted(other if bound > 0 else -other for other in sizes):
        change = on_operand(lambda _, other=other: other)  # type: ignore[misc]
        target = ((site, len(step.operands) - 1),)
        yield Edit("step", f"the constant is {other}, and not {bound}", step.place, target, change)


def other_paddings(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    def padded_by(mode: Any, step: Step, position: int, operands: list[Any]) -> Any:
        numbered = np.arange(1.0, operands[0].size + 1).reshape(operands[0].shape)
        sources = computed(step, [numbered, *operands[1:]])[0]
        corner = np.unravel_index(int((sources == 1).argmax()), sources.shape)
        sides = zip(corner, operands[0].shape, sources.shape, strict=True)
        return np.pad(operands[0], [(start, whole - size - start) for start, size, whole in sides], mode=mode)

    if step.name in ("pad", "constant_pad_nd"):
        target = ((site, 0),)
        for mode, verb in (("edge", "repeats"), ("reflect", "is reflected at"), ("wrap", "wraps round")):
            yield Edit("step", f"the padding {verb} the edge", step.place, target, calling(partial(padded_by, mode)))
        for by in (1, -1, 2, -2):
            message = f"the padding on the left is {abs(by)} {'shorter' if by > 0 else 'longer'}"
            yield Edit("step", message, step.place, target, on_result(partial(shifted, by=by, with_zeros=True)))


def off_by_one(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    for by, side in _SIDES.items():

        def plus(value: Any, by: int = by) -> Any:
            return value + by

        if step.name in ("tril", "triu") and len(step.operands) > 1:
            message = f"the mask's diagonal is one further {side}"
            yield Edit("step", message, step.place, ((site, 1),), on_operand(plus))
        if step.name in COMPARISONS and _is_integers(step.operands[0]):
            message = f"the bound that is compared with is {_OFF_BY_ONE[by]}"
            yield Edit("step", message, step.place, ((site, 1),), on_operand(plus))
        if step.name == "arange":
            yield Edit("step", f"the positions are {_OFF_BY_ONE[by]}", step.place, ((site, 0),), on_result(plus))
        for position, operand in enumerate(step.operands):
            target = ((site, position),)
            if step.name in _INDEXING and position and _is_integers(operand):
                message = f"the index is {_OFF_BY_ONE[by]}"
                yield Edit("step", message, step.place, target, on_operand(_nearby_index(by)))
                yield Edit("step", f"{message}, at the end too", step.place, target, on_operand(plus))
                wrapping = on_operand(partial(_wrapped_index, by=by))
                yield Edit("step", f"{message}, and wraps round", step.place, target, wrapping)
            elif step.kind in (Kind.POINTWISE, Kind.MOVE) and _is_integers(operand) and step.writes[0].is_float:
                name = editor.origins.get(operand.buffer, "the integer operand")  # type: ignore[union-attr]
                yield Edit("step", f"{name} is {_OFF_BY_ONE[by]}", step.place, target, on_operand(plus))
            elif step.name in ("where", "masked_fill") and _is_mask(operand):
                change = on_operand(lambda mask, by=by: shifted(mask, -by))  # type: ignore[misc]
                yield Edit("step", f"the mask is one further {side}", step.place, target, change)
                if by == 1:
                    yield Edit("step", "the mask is inverted", step.place, target, on_operand(np.logical_not))


def _is_mask(operand: Any) -> bool:
    return isinstance(operand, View) and operand.buffer.dtype == "bool" and bool(operand.shape)


def ignored_indices(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    for position, operand in enumerate(step.operands):
        if step.name in _INDEXING and position and _is_integers(operand) and operand.shape:  # type: ignore[union-attr]
            target = ((site, position),)
            counting = on_operand(lambda x: np.broadcast_to(np.arange(x.shape[-1], dtype=x.dtype), x.shape))
            yield Edit("step", "the indices are ignored, and 0, 1, 2… are used", step.place, target, counting)


def _other_mapping(step: Step, position: int, operands: list[Any]) -> Any:
    """Repeats the whole, where the step repeats each, and the other way round."""
    source = operands[0]
    result = computed(step, operands)[0]
    (axis,) = (axis for axis, size in enumerate(source.shape) if size != result.shape[axis])
    copies = result.shape[axis] // source.shape[axis]
    each = source.repeat(copies, axis)
    return np.concatenate([source] * copies, axis) if np.array_equal(each, result) else each


def head_mappings(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    message = "the heads are mapped the other way: h % n where the reference has h // n, or the reverse"
    source = step.operands[0] if step.operands else None
    if not isinstance(source, View) or step.kind is not Kind.MOVE:
        return
    target = ((site, 0),)
    if len(source.shape) == len(step.results[0].shape) and source.size < step.results[0].size:
        yield Edit("misplaced", message, step.place, target, calling(_other_mapping))
    for axis in range(1, len(source.shape)):
        pair = (source.strides[axis - 1], source.strides[axis])
        if 0 in pair and any(pair) and min(source.shape[axis - 1 : axis + 1]) > 1:
            change = on_operand(lambda x, axis=axis: x.swapaxes(axis - 1, axis).reshape(x.shape))  # type: ignore[misc]
            yield Edit("misplaced", message, step.place, target, change)


def _along_axes(name: str, shape: Shape) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    for axis in (axis for axis, size in enumerate(shape) if size > 1):
        where = f"along axis {axis} of {name}"
        yield f"the first entry {where} is used for all", partial(_wrapping, axis=axis, period=1)
        yield f"the entry before is used, {where}", partial(np.roll, shift=1, axis=axis)
        yield f"the entry after is used, {where}", partial(np.roll, shift=-1, axis=axis)


def _wrapping(values: Array, axis: int, period: int) -> Array:
    return values.take(np.arange(values.shape[axis]) % period, axis)


def _whole_readings(name: str, shape: Shape) -> Iterator[tuple[str, str, Callable[[Array], Array]]]:
    yield from (("misplaced", *reading) for reading in _along_axes(name, shape))
    if shape and shape[-1] > 1:
        yield "misplaced", f"the last axis of {name} is read backward", partial(np.flip, axis=-1)
    if len(shape) > 1 and shape[-1] == shape[-2] > 1:
        yield "layout", f"input {name} is read as transposed", partial(np.swapaxes, axis1=-1, axis2=-2)
    for width in (width for width in BLOCK_WIDTHS if len(shape) == 1 and width < shape[0]):
        message = f"the first {width} values of {name} are used for every block: the offset is not advanced"
        yield "misplaced", message, partial(_wrapping, axis=0, period=width)
    yield "step", f"the input {name} is read as zeros", np.zeros_like


def misread_inputs(editor: Editor) -> Iterator[Edit]:
    for name in filter(None, (buffer.input for buffer in editor.trace.buffers)):
        for kind, message, reading in _whole_readings(name, editor.trace.inputs[name].shape):
            yield Edit(kind, message, editor.first_use(name), misreads=((name, partial(_read, name, reading)),))
    inputs = editor.trace.inputs
    for one, other in combinations(filter(None, (buffer.input for buffer in editor.trace.buffers)), 2):
        if (inputs[one].shape, inputs[one].dtype) == (inputs[other].shape, inputs[other].dtype):
            swap = ((one, itemgetter(other)), (other, itemgetter(one)))
            yield Edit("step", f"{one} and {other} are swapped", editor.first_use(one), misreads=swap)


def _read(name: str, reading: Callable[[Array], Array], inputs: Mapping[str, Array]) -> Array:
    return reading(inputs[name])


def _at_offset(offset: Callable[[View], int]) -> Change:
    def change(step: Step, position: int) -> Step:
        view = step.operands[position]
        if not isinstance(view, View):
            return step
        reach = sum(max(0, (size - 1) * stride) for size, stride in zip(view.shape, view.strides, strict=True))
        if not 0 <= offset(view) < view.buffer.size - reach:
            return step
        operands = (*step.operands[:position], replace(view, offset=offset(view)), *step.operands[position + 1 :])
        return replace(step, operands=operands)

    return change


def _in_its_buffer(name: str, view: View) -> Iterator[tuple[str, Change]]:
    """For a slice: the same slice, from somewhere else."""
    if view.offset:
        yield f"the slice of {name} starts at the beginning", _at_offset(lambda view: 0)
    for by, word in ((1, "after"), (-1, "before")):
        yield f"the slice of {name} {word} this one is used", _at_offset(lambda x, by=by: x.offset + by * x.size)  # type: ignore[misc]
        for axis in (axis for axis, stride in enumerate(view.strides) if stride and view.shape[axis] > 1):
            moved = _at_offset(lambda x, by=by, axis=axis: x.offset + by * x.strides[axis])  # type: ignore[misc]
            yield f"the slice of {name} starts one {'later' if by > 0 else 'earlier'} along axis {axis}", moved
    start = view.offset
    if not start or not view.shape or view.strides[-1] != 1 or start > view.shape[-1]:
        return
    aligned = {ceil_to(start, width) for width in _ALIGNMENTS} | {1 << start.bit_length()}
    for other in sorted(aligned - {start}):
        message = f"the slice of {name} starts at {other}, and not at {start}"
        yield message, on_operand(lambda x, by=other - start: shifted(x, by, with_zeros=True))  # type: ignore[misc]
        yield message, on_operand(lambda x, by=other - start: shifted(x, by))  # type: ignore[misc]


def _uses(editor: Editor) -> dict[View, Targets]:
    """The operands that a kernel has to fetch: inputs, slices, and values that are shared along an axis."""
    flow = Flow(editor.trace)
    uses: dict[View, Targets] = {}
    for site, (step, *_) in editor.sites.items():
        for position, view in enumerate(step.operands):
            if not isinstance(view, View) or view.size < 2 or view.buffer.dtype == "bool":
                continue
            is_part = view.size < view.buffer.size
            is_shared = view.size < step.results[0].size and step.kind is Kind.POINTWISE
            if is_part or (step.name != "cast" and (is_shared or not flow.is_computed(view.buffer))):
                uses[view] = (*uses.get(view, ()), (site, position))
    return uses


def misplaced_operands(editor: Editor) -> Iterator[Edit]:
    uses = _uses(editor)
    for view, targets in uses.items():
        name = editor.origins.get(view.buffer, "an operand")
        place = targets[0][0].place
        if view.size < view.buffer.size:
            sliced_at = editor.trace.slice_places.get((view.buffer, view.offset, view.size), place)
            yield from (
                Edit("misplaced", text, sliced_at, targets, change) for text, change in _in_its_buffer(name, view)
            )
            for other in uses:
                is_partner = (other.buffer, other.shape) == (view.buffer, view.shape) and other.offset > view.offset
                if is_partner:
                    both = _at_offset(lambda x, total=view.offset + other.offset: total - x.offset)  # type: ignore[misc]
                    yield Edit("step", f"the two parts of {name} are swapped", sliced_at, targets + uses[other], both)
        # An input that has one use is misread as a whole.
        is_covered = len(targets) == 1 and name in editor.trace.inputs and view.size == view.buffer.size
        for group in [] if is_covered else [targets, *([(one,) for one in targets] if len(targets) > 1 else [])]:
            for message, reading in _along_axes(name, view.shape):
                yield Edit("misplaced", message, group[0][0].place, group, on_operand(reading))
    yield from misread_inputs(editor)


def overwritten_operands(editor: Editor, result: Array) -> Iterator[Edit]:
    """A kernel that works in place may read a part of its input after it has stored the result there."""
    stored = Buffer(result.size, "float64", constant=result.reshape(-1))

    def change(step: Step, position: int) -> Step:
        view = replace(step.operands[position], buffer=stored)  # type: ignore[type-var]
        return replace(step, operands=(*step.operands[:position], view, *step.operands[position + 1 :]))

    for view, targets in _uses(editor).items():
        name = editor.origins.get(view.buffer)
        if name and editor.trace.inputs[name].shape == result.shape and view.size < view.buffer.size == result.size:
            message = f"a part of {name} is read after the result has overwritten it"
            yield from (Edit("step", message, target[0].place, (target,), change) for target in targets)
