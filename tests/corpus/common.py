from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

F16 = np.dtype(np.float16)
BF16 = np.dtype(ml_dtypes.bfloat16)
F32 = np.dtype(np.float32)
MANTISSA = {F16: 10, BF16: 7, F32: 23}
SMALLEST_EXPONENT = {F16: -14, BF16: -126, F32: -126}
DETECTABLE = 30


@dataclass(eq=False)
class Problem:
    label: str
    op: object
    inputs: dict
    exact: np.ndarray
    correct: dict
    faulty: dict
    attrs: dict = field(default_factory=dict)


def optional_torch():
    try:
        import torch
    except ImportError:
        return None
    return torch


def to_torch(array):
    torch = optional_torch()
    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))


def f64(array):
    return np.asarray(array).astype(np.float64)


def store(values, dtype):
    return np.asarray(values).astype(np.float32).astype(dtype)


def spacing(values, dtype):
    exponent = np.where(values == 0, -1000, np.frexp(values)[1] - 1)
    return np.ldexp(1.0, np.maximum(exponent, SMALLEST_EXPONENT[dtype]) - MANTISSA[dtype])


def truncate(values, dtype):
    step = spacing(f64(values), dtype)
    return np.trunc(values / step) * step


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


DATA = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "normal": lambda rng, shape: rng.normal(0, 3, shape),
    "positive": lambda rng, shape: rng.uniform(0.1, 1, shape),
    "offset": lambda rng, shape: rng.normal(1, 0.01, shape),
    "constant": lambda rng, shape: np.full(shape, rng.uniform(0.1, 1)),
    "tiny": lambda rng, shape: rng.uniform(-1e-3, 1e-3, shape),
    "wide": lambda rng, shape: rng.choice([-1, 1], shape) * 10 ** rng.uniform(-4, 1, shape),
    "row_scales": lambda rng, shape: rng.uniform(-1, 1, shape) * 10 ** rng.uniform(-3, 0.5, (*shape[:-1], 1)),
    "outliers": lambda rng, shape: rng.uniform(0, 0.01, shape) * np.where(rng.random(shape) < 0.002, 1000, 1),
    "sparse": lambda rng, shape: rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.1),
    "integers": lambda rng, shape: rng.integers(-10, 10, shape),
}


def sequential(terms):
    return np.cumsum(terms, axis=-1, dtype=np.float32)[..., -1]


def _padded(terms, step):
    return np.concatenate([terms, np.zeros((*terms.shape[:-1], -terms.shape[-1] % step), terms.dtype)], axis=-1)


def chunks(terms, width):
    return _padded(terms, width).reshape(*terms.shape[:-1], -1, width)


def tree(terms):
    while terms.shape[-1] > 1:
        pairs = chunks(terms, 2)
        terms = pairs[..., 0] + pairs[..., 1]
    return terms[..., 0]


def stepwise(terms, width, round_):
    total = np.zeros(terms.shape[:-1])
    for group in np.moveaxis(chunks(f64(terms), width).sum(axis=-1), -1, 0):
        total = f64(round_(total + group))
    return total


# Honest ways to add float32 terms along the last axis.
ORDERS = {
    "sequential": sequential,
    "reversed": lambda t: sequential(t[..., ::-1]),
    "tree": tree,
    "8 lanes": lambda t: tree(sequential(chunks(t, 8).swapaxes(-1, -2))),
    "64 lanes": lambda t: sequential(sequential(chunks(t, 64).swapaxes(-1, -2))),
    "split 4": lambda t: sequential(sequential(chunks(t, -(-t.shape[-1] // 4)))),
    "blocks of 128": lambda t: sequential(sequential(chunks(t, 128))),
    "steps of 16": lambda t: stepwise(t, 16, np.float32).astype(np.float32),
}


def assemble(label, op, inputs, exact, unrounded, faulty, dtype, attrs=None):
    """Keeps the faults that lie past output rounding by 30 times the worst correct result's error."""
    worst = max(np.abs(f64(values) - exact).max() for values in unrounded.values())
    stored = {name: store(values, dtype) for name, values in faulty.items()}
    detectable = {
        name: values
        for name, values in stored.items()
        if not (np.abs(f64(values) - exact) - spacing(exact, dtype) <= DETECTABLE * worst).all()
    }
    correct = {name: store(values, dtype) for name, values in unrounded.items()}
    return Problem(label, op, inputs, exact, correct, detectable, attrs or {})
