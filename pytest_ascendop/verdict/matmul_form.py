"""Recognises the fast path: one matmul of given values, with or without batches, a bias and a LeakyRelu."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..model import Shape
from ..tensors.arrays import spread
from ..tensors.dtypes import Array
from ..tensors.rounding import widen
from ..trace.flow import NARROW, Flow
from ..trace.matmul_noise import Product
from ..trace.replay import ReplayError, replay
from ..trace.steps import Trace, View, whole_view

_ACTIVATING = {"lt", "le", "gt", "ge", "where", "maximum", "relu", "clamp", "clamp_min"}
_AROUND = {"cast", "fill", "add", "mul", "trunc", *_ACTIVATING}
_CHECKED_ELEMENTS = 64
_AGREEMENT = 1e-9


@dataclass(frozen=True)
class MatmulForm:
    product: Product
    slope: float | None
    names: tuple[str, str, str]
    """Of A, B and the bias."""
    rounds_on_the_way: bool = False
    """Then the matmul limit is too tight, and the form serves only to explain a failure."""

    def activate(self, linear: Array) -> Array:
        if self.slope is None:
            return linear
        return np.where(linear < 0, linear * self.slope if self.slope else 0, linear)

    def inputs_behind(self, place: int, shape: Shape) -> Mapping[str, Array | float]:
        row, column, bias = self.product.operands_at(np.array([place]), shape)
        behind: dict[str, Array | float] = {self.names[0]: row, self.names[1]: column}
        return behind if self.product.bias is None else {**behind, self.names[2]: float(bias[0])}


def _has_shape(product: Product, shape: Shape) -> bool:
    a = product.a.shape
    b = product.b.shape
    if min(len(a), len(b)) < 2 or a[-1] != b[-2]:
        return False
    if len(a) == len(b) == 2 and product.bias is None:
        return shape == (a[0], b[1])
    try:
        own = (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        return own == shape == np.broadcast_shapes(own, () if product.bias is None else product.bias.shape)
    except ValueError:
        return False


def _agrees(predicted: Array, expected: Array, scale: Array) -> bool:
    return not (np.abs(predicted - expected) > _AGREEMENT * scale).any()


def computes_everywhere(form: MatmulForm, expected: Array) -> bool:
    if not _has_shape(form.product, expected.shape):
        return False
    return _agrees(form.activate(form.product.exact()), widen(expected), form.product.scale)


def _computes_a_sample(form: MatmulForm, expected: Array) -> bool:
    """Enough where the trace shows that every element is treated alike."""
    if expected.size <= _CHECKED_ELEMENTS**2 or not _has_shape(form.product, expected.shape):
        return computes_everywhere(form, expected)
    places = spread(expected.size, _CHECKED_ELEMENTS)
    if form.slope is not None and expected.size:
        places = np.append(places, [expected.argmin(), expected.argmax()])
    rows, columns, bias = form.product.operands_at(places, expected.shape)
    products = rows * columns
    scale = np.abs(products).sum(axis=1) + np.abs(bias)
    return _agrees(form.activate(products.sum(axis=1) + bias), widen(expected.reshape(-1)[places]), scale)


def _given(trace: Trace, view: View, role: str) -> tuple[Array, str]:
    """The values of an operand that no arithmetic lies behind, and the input that they come from."""
    name = view.buffer.input
    if name and view == whole_view(view.buffer, trace.inputs[name].shape):
        return trace.inputs[name], name
    source = trace.leading_to({role: view})
    return replay(source)[role], next((x.input for x in source.buffers if x.input), role)


def _in_shape_of(product: Product, shape: Shape) -> Product:
    """Torch flattens batches before it multiplies, and restores them after."""
    a = product.a
    b = product.b
    bias = product.bias
    if _has_shape(product, shape) or len(shape) < 2 or a.size != math.prod(shape[:-1]) * a.shape[-1]:
        return product
    if math.prod(b.shape[:-2]) not in (1, math.prod(shape[:-2])):
        return product
    b = b.reshape(*(shape[:-2] if math.prod(b.shape[:-2]) > 1 else ()), *b.shape[-2:])
    is_whole = bias is not None and bias.size == math.prod(shape)
    return Product(a.reshape(*shape[:-1], a.shape[-1]), b, np.reshape(bias, shape) if is_whole else bias)  # type: ignore[arg-type]


def rounds_narrowly(flow: Flow) -> bool:
    if any(step.own_error is not None for step in flow.trace.steps):
        return True
    return any(dtype and dtype.name in NARROW for roundings in flow.roundings.values() for dtype in roundings)


def recognised(trace: Trace, expected: Array) -> MatmulForm | None:
    matmuls = [step for step in trace.steps if step.name == "matmul"]
    if len(matmuls) != 1 or len(trace.outputs) != 1:
        return None
    flow = Flow(trace)
    after = trace.downstream(matmuls)
    reached = {buffer for step in (*matmuls, *after) for buffer in step.writes}
    names = [step.name for step in after]
    is_activated = not _ACTIVATING.isdisjoint(names)
    if flow.is_on_computed(matmuls[0]) or not _AROUND.issuperset(names) or names.count("mul") > is_activated:
        return None
    filled = {buffer for step in trace.steps if step.name == "fill" for buffer in step.writes}
    others = [(step.name, x) for step in after for x in step.operands if getattr(x, "buffer", None) not in reached]
    biases = [x for name, x in others if name == "add" and isinstance(x, View) and not flow.is_computed(x.buffer)]
    slopes = [float(x) for name, x in others if name == "mul" and not isinstance(x, View)]
    zeros = [x for _, x in others if (x.buffer in filled if isinstance(x, View) else x == 0)]
    if len(biases) != names.count("add") or len(biases) > 1 or len(others) > len(biases) + len(slopes) + len(zeros):
        return None
    # A whole output of the one matmul, and not a buffer that is partly written or written again.
    if any(view.size != view.buffer.size for step in (*matmuls, *after) for view in step.results):
        return None
    views = [x for x in (*matmuls[0].operands, *biases) if isinstance(x, View)]
    try:
        arrays, labels = zip(
            *(_given(trace, *pair) for pair in zip(views, ("a", "b", "bias"), strict=False)), strict=True
        )
    except ReplayError:
        return None
    if len(arrays) < 2 or min(arrays[0].ndim, arrays[1].ndim) < 2:
        return None
    slope = (slopes[0] if slopes else 0.0) if is_activated else None
    form = MatmulForm(
        _in_shape_of(Product(*arrays), expected.shape), slope, (labels[0], labels[1], (*labels, "bias")[2])
    )
    return replace(form, rounds_on_the_way=rounds_narrowly(flow)) if _computes_a_sample(form, expected) else None
