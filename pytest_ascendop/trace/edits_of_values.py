"""Edits that compute something else from the same operands: a step skipped, a sign, a sibling, a constant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..tensors.dtypes import Array
from ..tensors.rounding import round_to
from .editing import Dial, Edit, Editor, Site, calling, instead, on_operand, on_result
from .flow import NARROW
from .kinds import COMPARISONS, Kind, Rounding
from .replay import computed
from .steps import Step, View

_NOUNS = {"add": "the addition", "sub": "the subtraction", "mul": "the multiplication", "div": "the division"}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
_FILLING = ("masked_fill", "where", "constant_pad_nd", "fill")
_MASKING = 1e3
"""A fill value past this stands for infinity, and the output does not follow it."""
_GELU_GAIN = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715
_QUICK_GELU = 1.702
_ROOT_2 = math.sqrt(2)


def _erf_by_tanh(z: Array) -> Array:
    x = z * _ROOT_2
    return np.tanh(_GELU_GAIN * (x + _GELU_CUBIC * x * x * x))


def _gelu_argument(inner: Array) -> Array:
    """Solves the tanh GELU's cubic for x."""
    scale = 2 / math.sqrt(3 * _GELU_CUBIC)
    return np.asarray(scale * np.sinh(np.arcsinh(3 * inner / (_GELU_GAIN * scale)) / 3))


def _erf_for_tanh(inner: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(_gelu_argument(inner) / _ROOT_2), np.float64)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_SIBLINGS: dict[str, dict[str, Any]] = {
    "add": {"it subtracts, and does not add": np.subtract, "it subtracts the first term": lambda a, b: b - a},
    "sub": {"it adds, and does not subtract": np.add, "the subtraction is the other way round": lambda a, b: b - a},
    "mul": {"it divides, and does not multiply": np.divide, "the product has the other sign": lambda a, b: -a * b},
    "div": {"it multiplies, and does not divide": np.multiply, "the division is the other way up": lambda a, b: b / a},
    "exp": {"it is exp2, and not exp": np.exp2, "the exponent has the other sign": lambda x: np.exp(-x)},
    "exp2": {"it is exp, and not exp2": np.exp},
    "log": {"it is log2, and not log": np.log2, "it is log10, and not log": np.log10},
    "log2": {"it is log, and not log2": np.log},
    "sin": {"it is cos, and not sin": np.cos},
    "cos": {"it is sin, and not cos": np.sin},
    "rsqrt": {"it is sqrt, and not rsqrt": np.sqrt, "it is a reciprocal, with no root": np.reciprocal},
    "sqrt": {"it is rsqrt, and not sqrt": lambda x: x**-0.5},
    "sigmoid": {
        "it is tanh, and not sigmoid": np.tanh,
        "the sigmoid's argument has the other sign": lambda x: _sigmoid(-x),
        "it is GELU's tanh form, and not SiLU": lambda x: (1 + _erf_by_tanh(x / _ROOT_2)) / 2,
        "the sigmoid's argument is 1.702 times larger, as in the quick GELU": lambda x: _sigmoid(_QUICK_GELU * x),
        "the gate is always open: the activation is not applied": np.ones_like,
        "it is a step, as in ReLU, and not a sigmoid": lambda x: (x > 0) * 1.0,
    },
    "tanh": {
        "it is GELU's erf form, and not its tanh form": _erf_for_tanh,
        "it is sigmoid, and not tanh": _sigmoid,
        "it is SiLU, and not GELU": lambda inner: 2 * _sigmoid(_gelu_argument(inner)) - 1,
        "it is 1: a GELU is not applied": np.ones_like,
    },
    "erf": {
        "it is GELU's tanh form, and not its erf form": _erf_by_tanh,
        "it is the quick GELU, x·sigmoid(1.702x)": lambda z: 2 * _sigmoid(_QUICK_GELU * _ROOT_2 * z) - 1,
        "the activation is not applied": np.ones_like,
        "it is ReLU, and not GELU": np.sign,
        "it is SiLU, and not GELU": lambda z: 2 * _sigmoid(_ROOT_2 * z) - 1,
    },
    "maximum": {"it is the minimum, and not the maximum": np.minimum},
    "minimum": {"it is the maximum, and not the minimum": np.maximum},
    "round": {"it rounds down": np.floor, "it rounds up": np.ceil, "ties round up": lambda x: np.floor(x + 0.5)},
    "floor": {"it rounds to nearest, and not down": np.rint, "it rounds toward zero, and not down": np.trunc},
    "ceil": {"it rounds down, and not up": np.floor, "it rounds to nearest, and not up": np.rint},
    "trunc": {"it rounds to nearest, and not toward zero": np.rint},
    "lt": {"it is <=, and not <": np.less_equal},
    "le": {"it is <, and not <=": np.less},
    "gt": {"it is >=, and not >": np.greater_equal},
    "ge": {"it is >, and not >=": np.greater},
}


def number_text(value: float) -> str:
    return f"{value:.6g}"


def _skip_text(editor: Editor, step: Step, kept: int) -> str:
    others = [x for position, x in enumerate(step.operands) if position != kept]
    if step.name in _SIGNS and len(others) == 1:
        other = editor.origins.get(others[0].buffer) if isinstance(others[0], View) else number_text(others[0])
        if other:
            return f"`{_SIGNS[step.name]} {other}` is skipped"
        return f"{_NOUNS.get(step.name, step.name)} is skipped, and its {('first', 'second')[kept]} operand is kept"
    return "the mask is not applied" if step.name in ("masked_fill", "where") else f"`{step.name}` is skipped"


def _is_bias(editor: Editor, step: Step, position: int) -> bool:
    """Whether an addition's operand is an input, and the other comes from a matmul."""
    operand = step.operands[position]
    if step.name != "add" or not isinstance(operand, View) or operand.buffer not in editor.origins:
        return False
    products = [x for x in editor.trace.steps if x.kind is Kind.CONTRACTION]
    return operand.size < step.results[0].size and step in editor.trace.downstream(products)


def _keeping(step: Step, position: int, operands: list[Any]) -> Any:
    return operands[position]


def _twice(step: Step, position: int, operands: list[Any]) -> Any:
    operands[1 - position] = computed(step, operands)[0]
    return step.call(*operands)


def skips(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    result = step.results[0]
    is_binary = step.name in _NOUNS and len(step.operands) == 2
    for position, operand in enumerate(step.operands):
        if not isinstance(operand, View) or operand.buffer.is_float != result.buffer.is_float:
            continue
        if operand.shape != result.shape or (position and step.name in ("div", "pow")):
            continue
        kind = "bias" if is_binary and _is_bias(editor, step, 1 - position) else "step"
        edit = Edit(kind, _skip_text(editor, step, position), step.place, ((site, position),), calling(_keeping))
        is_looped = len(editor.sites[site]) > 1
        if is_looped and step.name == "add" and position:
            edit = replace(edit, message="each pass overwrites the sum, and does not add to it")
        yield edit
        if is_looped:
            kind = "missing_terms" if step.name == "add" and not position else kind
            for which, repeats in (("last", slice(-1, None)), ("first", slice(1))):
                yield replace(edit, kind=kind, message=f"the {which} time only, {edit.message}", repeats=repeats)
        if is_binary and (not position or step.name in ("add", "mul")):
            message = _skip_text(editor, step, position).partition(" is skipped")[0] + " is applied twice"
            yield Edit(kind, message, step.place, ((site, 1 - position),), calling(_twice))


def siblings(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    for message, function in _SIBLINGS.get(step.name, {}).items():
        yield Edit("step", message, step.place, ((site, 0),), instead(function))
    for position, operand in enumerate(step.operands):
        name = editor.origins.get(operand.buffer) if isinstance(operand, View) else None
        if step.name == "mul" and name and operand.size < step.results[0].size:  # type: ignore[union-attr]
            yield Edit(
                "step", f"it multiplies by 1 + {name}", step.place, ((site, position),), on_operand(lambda x: 1 + x)
            )
    is_square = step.name == "square" or step.operands[1:] in ((2,), step.operands[:1])
    if step.name in ("square", "pow", "mul") and is_square and (step.name != "mul" or step.operands[1] != 2):
        yield Edit(
            "step",
            "it is the absolute value, and not the square",
            step.place,
            ((site, 0),),
            instead(lambda x, *_: abs(x)),
        )
    if step.name == "add":
        yield from _epsilon_inside(editor, site, step)
    if step.name in ("sqrt", "rsqrt"):
        yield from _epsilon_outside(editor, site, step)


def _epsilon_inside(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    before = editor.trace.writer_of(step)
    if before and before.name == "sqrt" and isinstance(epsilon := step.operands[-1], float):
        message = f"{number_text(epsilon)} is added before the root, and not after"
        yield Edit("step", message, step.place, ((site, 0),), instead(lambda root, _: np.sqrt(root * root + epsilon)))


def _epsilon_outside(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    before = editor.trace.writer_of(step)
    epsilon = next((x for x in before.operands if isinstance(x, float)), None) if before else None
    if before is None or before.name != "add" or epsilon is None:
        return
    power = 1 if step.name == "sqrt" else -1
    change = instead(lambda x: (np.sqrt(np.maximum(x - epsilon, 0)) + epsilon) ** power)
    yield Edit(
        "step", f"{number_text(epsilon)} is added after the root, and not before", step.place, ((site, 0),), change
    )


def truncations(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    target = ((site, 0),)
    if step.name == "round":
        yield Edit("truncated", "it rounds toward zero, and not to nearest", step.place, target, instead(np.trunc))
        for name, dtype in NARROW.items():
            message = f"it goes through {name} and is then rounded toward zero, and not to nearest"
            change = instead(lambda x, dtype=dtype: np.trunc(round_to(x, dtype)))
            yield Edit("truncated", message, step.place, target, change)
    narrow = NARROW.get(step.writes[0].dtype)
    if step.name == "cast" and narrow and step.reads and step.reads[0].dtype not in NARROW:
        message = f"the cast to {narrow.name} rounds toward zero, and not to nearest"
        change = on_operand(lambda x: round_to(np.asarray(x, np.float64), narrow, "TRUNC"))
        yield Edit("truncated", message, step.place, target, change)


def narrowings(editor: Editor, site: Site, step: Step) -> Iterator[Edit]:
    """A result that is really rounded. A kernel that does just that is reproduced nearly bit for bit."""
    if step.rounding in (Rounding.NONE, Rounding.JUMP) or not step.writes[0].is_float or len(step.results) > 1:
        return
    for name, dtype in NARROW.items():
        change = on_result(lambda x, dtype=dtype: round_to(x, dtype))  # type: ignore[misc]
        what = _NOUNS.get(step.name, f"`{step.name}`")
        yield Edit("precision", f"the result of {what} is rounded to {name}", step.place, ((site, 0),), change)


def _numbers(step: Step) -> Iterator[tuple[int, float]]:
    takes_floats = any(buffer.is_float for buffer in (*step.writes, *step.reads[:1]))
    is_arithmetic = step.kind is Kind.POINTWISE and step.name != "arange"
    if takes_floats and (is_arithmetic or step.name in _FILLING):
        yield from ((position, x) for position, x in enumerate(step.operands) if not isinstance(x, (View, bool)))


def _constant_dial(start: float, targets: list[tuple[Site, int]]) -> Dial:
    where = " everywhere" if len(targets) > 1 else ""
    noun = "the fill value" if targets[0][0].name in _FILLING else "the constant"

    def at(value: float) -> Edit:
        message = f"{noun} is {number_text(value)}{where}, and not {number_text(start)}"
        return Edit("step", message, targets[0][0].place, tuple(targets), on_operand(lambda _: value))

    return Dial(start, at, 0.0 if noun == "the fill value" and abs(start) > _MASKING else start)


def _padding_dial(site: Site) -> Dial:
    def at(value: float) -> Edit:
        def pad(step: Step, position: int, operands: list[Any]) -> Any:
            is_padding = computed(step, [np.ones_like(operands[0]), *operands[1:]])[0] != 1
            return np.where(is_padding, value, computed(step, operands)[0])

        return Edit("step", f"the padding is {number_text(value)}", site.place, ((site, 0),), calling(pad))

    return Dial(0.0, at, 0.0)


def _bias_dial(site: Site, position: int) -> Dial:
    def at(value: float) -> Edit:
        message = f"the bias is added {number_text(value)} times, not once"
        return Edit("bias", message, site.place, ((site, position),), on_operand(lambda bias: bias * value))

    return Dial(1.0, at, 1.0)


def dials(editor: Editor) -> Iterator[Dial]:
    """One for each number in the source, and one for all the uses of a number that has several."""
    uses: dict[float, list[tuple[Site, int]]] = {}
    for site, steps in editor.sites.items():
        if site.name == "pad":
            yield _padding_dial(site)
        yield from (_bias_dial(site, at) for at in range(len(steps[0].operands)) if _is_bias(editor, steps[0], at))
        for position, value in _numbers(steps[0]):
            if site.name not in COMPARISONS and isinstance(value, Real):
                uses.setdefault(float(value), []).append((site, position))
                yield _constant_dial(float(value), [(site, position)])
    yield from (_constant_dial(value, targets) for value, targets in uses.items() if len(targets) > 1)
