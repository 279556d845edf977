"""Operators whose references are plain NumPy, and declare nothing."""

import math

import numpy as np

from .common import BF16, DATA, F16, F32, ORDERS, assemble, f64, optional_torch, pick, stepwise, store, to_torch

WIDTHS = (1, 3, 17, 128, 1000, 4096, 16384)
erf = np.vectorize(math.erf)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def layer_norm(x, gamma, beta):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gamma + beta


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def gelu_erf(x):
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def long_sum(x):
    return x.sum(axis=-1)


def _narrow(terms):
    return stepwise(terms, 8, lambda x: store(x, F16))


def _online_total(x):
    """Softmax's denominator, rescaled whenever a block brings a new maximum."""
    top = x[:, 0]
    total = np.zeros(len(x), np.float32)
    for start in range(0, x.shape[1], 128):
        block = x[:, start : start + 128]
        higher = np.maximum(top, block.max(axis=-1))
        total = total * np.exp(top - higher) + np.exp(block - higher[:, None]).sum(axis=-1)
        top = higher
    return total


def _softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    correct = {name: powers / order(powers)[:, None] for name, order in ORDERS.items()}
    correct["reciprocal"] = powers * (1 / ORDERS["tree"](powers))[:, None]
    by_exp2 = np.exp2((x - x.max(axis=-1, keepdims=True)) * np.float32(math.log2(math.e)))
    correct["exp2"] = by_exp2 / ORDERS["tree"](by_exp2)[:, None]
    correct["online"] = powers / _online_total(x)[:, None]
    faulty = {
        "no maximum subtracted": np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True),
        "tail not summed": powers / powers[:, :-1].sum(axis=-1, keepdims=True),
        "float16 sum": powers / _narrow(powers)[:, None],
        "float16 powers": f64(store(powers, F16)) / powers.sum(axis=-1, keepdims=True),
        "wrong axis": softmax(x.T).T,
    }
    return correct, faulty, lambda functional, t: functional.softmax(t, -1)


def _layer_norm(x, gamma, beta):
    width = np.float32(x.shape[-1])

    def normalised(order, divisor=width, epsilon=1e-5):
        centred = x - (order(x) / width)[:, None].astype(np.float32)
        return centred * (1 / np.sqrt(order(centred * centred) / divisor + np.float32(epsilon)))[:, None] * gamma + beta

    tree = ORDERS["tree"]
    faulty = {
        "unbiased variance": normalised(tree, divisor=width - 1),
        "wrong epsilon": normalised(tree, epsilon=1e-3),
        "beta lost": normalised(tree) - beta,
        "float16 sums": normalised(_narrow),
        "tail not summed": normalised(lambda t: t[:, :-1].sum(axis=-1)),
    }
    correct = {name: normalised(order) for name, order in ORDERS.items()}
    mean = tree(x * (1 / width))[:, None]
    inverse = 1 / np.sqrt(tree((x - mean) ** 2) * (1 / width) + np.float32(1e-5))[:, None]
    correct["folded into a scale and a shift"] = (x * inverse - mean * inverse) * gamma + beta
    return correct, faulty, lambda functional, t, g, b: functional.layer_norm(t, t.shape[-1:], g, b)


def _gelu(x):
    inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
    half = np.float32(0.5)
    grown = np.exp(2 * inner)
    correct = {"tanh": half * x * (1 + np.tanh(inner)), "sigmoid": x / (1 + np.exp(-2 * inner))}
    correct["tanh one ulp low"] = half * x * (1 + np.nextafter(np.tanh(inner), np.float32(0)))
    faulty = {
        "overflowing tanh": half * x * (1 + (grown - 1) / (grown + 1)),
        "quick GELU": x / (1 + np.exp(-1.702 * x)),
        "no cubic term": half * x * (1 + np.tanh(0.7978845608 * x)),
        "float16 tanh": half * x * (1 + f64(store(np.tanh(inner), F16))),
    }
    return correct, faulty, lambda functional, t: functional.gelu(t, approximate="tanh")


def _gelu_erf(x):
    correct = {"erf": np.float32(0.5) * x * (1 + erf(x * np.float32(math.sqrt(0.5))).astype(np.float32))}
    return correct, {"tanh instead": gelu(f64(x)), "ReLU": np.maximum(x, 0)}, lambda functional, t: functional.gelu(t)


def _long_sum(x):
    faulty = {
        "last term lost": f64(x[:, :-1]).sum(axis=-1),
        "first term twice": f64(x).sum(axis=-1) + x[:, 0],
        "float16 sum": _narrow(x),
    }
    return {name: order(x) for name, order in ORDERS.items()}, faulty, lambda functional, t: t.sum(-1)


KERNELS = {softmax: _softmax, layer_norm: _layer_norm, gelu: _gelu, gelu_erf: _gelu_erf, long_sum: _long_sum}


def problem(seed):
    rng = np.random.default_rng([3, seed])
    op = list(KERNELS)[seed % len(KERNELS)]
    width = WIDTHS[seed % len(WIDTHS)]
    kind = list(DATA)[seed % len(DATA)]
    dtype = pick(rng, (F16, BF16, F32))
    shape = (rng.integers(1, 5 if width > 1000 else 24), min(width, 500) if op is gelu_erf else width)
    inputs = {"x": store(DATA[kind](rng, shape) * pick(rng, (1, 1, 10)), dtype)}
    if op is layer_norm:
        inputs |= {"gamma": store(rng.uniform(0.5, 2, width), dtype), "beta": store(rng.uniform(-1, 1, width), dtype)}
    exact = op(*map(f64, inputs.values()))
    singles = [x.astype(np.float32) for x in inputs.values()]
    correct, faulty, with_torch = KERNELS[op](*singles)
    if torch := optional_torch():
        correct["torch"] = with_torch(torch.nn.functional, *map(to_torch, singles)).numpy()
    last_row = np.arange(len(exact)).reshape(-1, *[1] * (exact.ndim - 1)) == len(exact) - 1
    faulty |= {"zeros": exact * 0, "last row unwritten": np.where(last_row, 0, exact), "scaled": exact * 1.003}
    out = dtype if np.abs(exact).max() < 6e4 else F32
    return assemble(f"{op.__name__} {shape[0]}x{shape[1]} {kind} {dtype}", op, inputs, exact, correct, faulty, out)
