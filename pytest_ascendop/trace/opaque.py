"""Steps whose arithmetic cannot be seen: a function with no model, or a whole reference that escaped its recorder."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tensors.dtypes import FLOAT32, Array, U
from .kinds import UNLISTED
from .replay import Results, computed
from .shaking import UNIFORM_REACH, is_inexact, keys, rounded_somehow, scattered, untied
from .steps import Buffer, Step, Trace, whole_view
from .sum_noise import is_constant_data

_DEVIATION = 4 * U
_PROBE_STEP = 2.0**-40
_SMOOTH_RESPONSE = 2.0**-20
"""No honest formula turns `_PROBE_STEP` into more than this share of its largest value. A jump does."""
_GROWTH_WITH_ROOT = 1 / 8
_GROWTH_WITH_EQUAL_TERMS = 1 / 80

Selection = Callable[[Array], Any]


def single_step(
    run: Callable[[Mapping[str, Array]], Mapping[str, Array]],
    inputs: Mapping[str, Array],
    returned: Mapping[str, Array],
    obstacle: str,
) -> Trace:
    """A trace that knows only that `run` turns the inputs into the outputs. The step is named for its `obstacle`."""

    def call(*operands: Array) -> tuple[Array, ...]:
        return tuple(run(dict(zip(inputs, operands, strict=True))).values())

    operands = tuple(whole_view(Buffer(x.size, x.dtype.name, input=name), x.shape) for name, x in inputs.items())
    outputs = {name: whole_view(Buffer(x.size, x.dtype.name), x.shape) for name, x in returned.items()}
    step = Step(obstacle, UNLISTED.kind, UNLISTED.rounding, call, operands, tuple(outputs.values()))
    return Trace((step,), inputs, outputs)


def _changed(step: Step, operands: Sequence[Any], changes: Mapping[int, Array]) -> Results | None:
    """On copies, since the step may write into its operands."""
    given = [changes.get(place, x.copy() if isinstance(x, np.ndarray) else x) for place, x in enumerate(operands)]
    try:
        results = computed(step, given)
    except (ArithmeticError, LookupError, RuntimeError, ValueError):
        return None
    is_alike = all(result.shape == view.shape for result, view in zip(results, step.results, strict=True))
    return [x.astype(np.float64) if x.dtype.kind in "fV" else x for x in results] if is_alike else None


def _distance(one: Array, other: Array) -> Array:
    return np.asarray(np.nan_to_num(np.abs(one - other), posinf=0))


def _is_smooth(step: Step, operands: Sequence[Any], plain: Results, place: int, select: Selection) -> bool:
    values = operands[place]
    for direction in (1, -1):
        results = _changed(
            step, operands, {place: np.where(select(values), values * (1 + direction * _PROBE_STEP), values)}
        )
        if results is None:
            return False
        for result, before in zip(results, plain, strict=True):
            if is_inexact(before):
                largest = _distance(before, np.zeros(())).max(initial=0)
                if _distance(result, before).max(initial=0) > _SMOOTH_RESPONSE * largest:
                    return False
            elif select is _every and (result != before).any():
                return False
    return True


def _every(values: Array) -> bool:
    return True


def _fractions(values: Array) -> Array:
    return np.asarray(values != np.rint(values))


def _nothing(values: Array) -> bool:
    return False


def _pointwise_source(step: Step, operands: Sequence[Any], plain: Array) -> Array | None:
    """An operand whose every element reaches the result at its own place alone, if all of that shape do."""
    floats = {place: x for place, x in enumerate(operands) if is_inexact(x)}
    alike = {place: x for place, x in floats.items() if x.shape == plain.shape}
    if not alike or len(step.results) > 1 or any(x.size > plain.size for x in floats.values()):
        return None
    moved = np.random.PCG64(0).random_raw(plain.size).reshape(plain.shape) % 2 == 1
    results = _changed(step, operands, {place: np.where(moved, x * 1.5 + 0.25, x) for place, x in alike.items()})
    if results is None or not is_inexact(plain) or _distance(results[0], plain)[~moved].any():
        return None
    return np.asarray(next(iter(alike.values())))


@dataclass(frozen=True)
class OpaqueNoise:
    """Errors on a step's operands and results, wide enough for the longest sum that it could hold."""

    deviation: float
    selections: Mapping[int, Selection]
    """The values of each operand that may be shaken. One that is used as an index, say, may not."""
    cancelled: Array | float = 0.0
    """What a pointwise formula such as x·(1 + erf x) may lose to cancellation."""

    def perform(self, step: Step, operands: Sequence[Any], run: int) -> Results:
        before, after = keys(run, 2)
        shaken = list(operands)
        for place, select in self.selections.items():
            values = operands[place]
            moved = rounded_somehow(values, before, FLOAT32, UNIFORM_REACH * self.deviation, spares_exact=False)
            if select is _every and not all(view.buffer.is_float for view in step.results):
                moved = untied(moved, run)
            shaken[place] = np.where(select(values), moved, values)
        results = [x.astype(np.float64) if x.dtype.kind in "fV" else x for x in computed(step, shaken)]
        return [
            scattered(x, after, self.deviation * np.abs(x) + self.cancelled) if is_inexact(x) else x for x in results
        ]


def opaque_noise(step: Step, operands: Sequence[Any]) -> OpaqueNoise:
    plain = _changed(step, operands, {})
    if plain is None:
        return OpaqueNoise(_DEVIATION, {})
    selections = {
        place: next((x for x in (_every, _fractions) if _is_smooth(step, operands, plain, place, x)), _nothing)
        for place, values in enumerate(operands)
        if is_inexact(values)
    }
    source = _pointwise_source(step, operands, plain[0])
    if source is not None:
        largest = _distance(plain[0], np.zeros(())).max(initial=0)
        return OpaqueNoise(_DEVIATION, selections, 2 * U * np.fmin(np.abs(source), largest))
    smallest = max(min(result.size for result in plain), 1)
    depth = max((max(1, *np.shape(x), np.size(x) // smallest) for x in operands), default=1)
    growth = max(1, _GROWTH_WITH_ROOT * math.sqrt(depth))
    if is_constant_data(operands):
        growth = max(growth, _GROWTH_WITH_EQUAL_TERMS * depth)
    return OpaqueNoise(_DEVIATION * growth, selections)
