"""Faulty matmul outputs whose cause and place are known, for measuring the diagnosis."""

import warnings
from dataclasses import dataclass

import numpy as np

from pytest_ascendop import emulate, to_format

from .common import BF16, F16, F32, f64, pick, stepwise, store, truncate


@dataclass
class Faulty:
    name: str
    op: str
    inputs: dict
    actual: np.ndarray
    kinds: tuple
    """The first is the right kind. Any others are true of a part of the output as well."""
    box: list
    tiling: dict | None = None


class Scene:
    """A random matmul, and a tile of it to spoil."""

    def __init__(self, rng, *, activated=None, out=None, dtype=None):
        self.rng = rng
        self.m, self.n = (int(size) for size in rng.integers(40, 260, 2))
        self.k = int(rng.integers(3, 30)) * 16 + int(rng.integers(1, 16))
        dtype = dtype or pick(rng, (F16, BF16, F32))
        self.out = out or pick(rng, (dtype, F32))
        low = pick(rng, (-1, -1, -5, 0.1)) if activated is None else -1
        self.inputs = {
            "a": store(rng.uniform(low, abs(low) if low < 0 else 1, (self.m, self.k)), dtype),
            "b": store(rng.uniform(low, abs(low) if low < 0 else 1, (self.k, self.n)), dtype),
            "bias": store(rng.uniform(-5, 5, self.n), F32),
        }
        self.a, self.b, self.bias = map(f64, self.inputs.values())
        self.linear = self.a @ self.b + self.bias
        self.is_activated = rng.random() < 0.3 if activated is None else activated
        self.op = "matmul_leaky_relu" if self.is_activated else "matmul_bias"
        self.whole = [[0, self.m], [0, self.n]]
        self.tile = [self._span(self.m), self._span(self.n)]

    def _span(self, size):
        side = pick(self.rng, (16, 32))
        start = int(self.rng.integers(size // side)) * side
        return [start, start + side]

    def activate(self, linear, slope=0.001):
        return np.where(linear < 0, linear * slope, linear) if self.is_activated else linear

    def spoiled(self, values, box, onto=None):
        result = self.activate(self.linear).copy() if onto is None else onto
        where = tuple(slice(*axis) for axis in box)
        result[where] = np.broadcast_to(values, result.shape)[where]
        return result

    def somewhere(self):
        return pick(self.rng, (self.tile, self.whole))

    def part(self, start, stop=None):
        return self.a[:, start:stop] @ self.b[start:stop]

    def stepwise(self, width, dtype):
        total = np.broadcast_to(self.bias, self.linear.shape)
        groups = np.stack([total, *(self.part(k, k + width) for k in range(0, self.k, width))], axis=-1)
        return stepwise(groups, 1, lambda x: store(x, dtype))


def _nz_as_nd(matrix, dtype):
    return f64(to_format(store(matrix, dtype), "NZ")).reshape(-1)[: matrix.size].reshape(matrix.shape)


def _padded_rows(s):
    padded = np.zeros((s.m, -(-(s.n + 1) // 16) * 16))
    padded[:, : s.n] = s.linear
    return padded.reshape(-1)[: s.linear.size].reshape(s.linear.shape)


def _junk(s):
    return s.rng.normal(s.linear.mean(), s.linear.std(), s.linear.shape)


def _stale_slice(s):
    return s.linear - s.part(16, 32) + s.a[:, 16:32] @ s.rng.permutation(s.b.reshape(-1)).reshape(s.b.shape)[:16]


def _dirty_padding(s):
    return s.linear + s.rng.uniform(-2, 2, (s.m, 8)) @ s.rng.uniform(-2, 2, (8, s.n))


# name: (kind, "tile", "whole" or "either", the value before any activation, settings for the scene)
BEFORE_ACTIVATION = {
    "unwritten tile": ("unwritten", "tile", lambda s: 0 * s.linear, {}),
    "NaN tile": ("non_finite", "tile", lambda s: np.nan * s.linear, {}),
    "bias lost": ("bias", "either", lambda s: s.linear - s.bias, {}),
    "bias on every shard": ("bias", "either", lambda s: s.linear + s.rng.integers(1, 8) * s.bias, {}),
    "other columns' bias": ("bias", "either", lambda s: s.linear - s.bias + np.roll(s.bias, 16), {}),
    "K tail": ("missing_terms", "either", lambda s: s.linear - s.part(s.k // 16 * 16), {}),
    "last term": ("missing_terms", "either", lambda s: s.linear - s.part(s.k - 1), {"out": F32}),
    "K slices": ("missing_terms", "tile", lambda s: s.linear - s.part(16, 48), {}),
    "two K slices": ("missing_terms", "tile", lambda s: s.linear - s.part(0, 16) - s.part(32, 48), {}),
    "scaled": ("scaled", "either", lambda s: s.linear * pick(s.rng, (0.5, 2, 1.1, 0.125)), {}),
    "another tile's values": (
        "misplaced",
        "tile",
        lambda s: np.roll(s.linear, -16 if s.tile[0][0] == 0 else 16, 0),
        {},
    ),
    "other weights": (
        "misplaced",
        "tile",
        lambda s: s.a @ np.roll(s.b, -8 if s.tile[1][0] == 0 else 8, 1) + s.bias,
        {},
    ),
    "A's strides ignored": ("layout", "whole", lambda s: s.a.T.reshape(s.a.shape) @ s.b + s.bias, {}),
    "B read transposed": ("layout", "whole", lambda s: s.a @ s.b.reshape(s.n, s.k).T + s.bias, {}),
    "NZ weights as ND": ("layout", "whole", lambda s: s.a @ _nz_as_nd(s.b, s.inputs["b"].dtype) + s.bias, {}),
    "output transposed": ("layout", "whole", lambda s: s.linear.T.reshape(s.linear.shape), {}),
    "padded rows": ("layout", "whole", _padded_rows, {}),
    "float16 accumulator": ("precision", "whole", lambda s: s.stepwise(16, F16), {"dtype": F16}),
    "bfloat16 split-K": ("precision", "whole", lambda s: s.stepwise(s.k // 4, BF16), {}),
    "bfloat16 partials, float32 sum": (
        "precision",
        "whole",
        lambda s: sum(f64(store(s.part(k, k + s.k // 3), BF16)) for k in range(0, s.k, s.k // 3)) + s.bias,
        {"out": F32},
    ),
    "bfloat16 inputs": (
        "precision",
        "whole",
        lambda s: f64(store(s.a, BF16)) @ f64(store(s.b, BF16)) + s.bias,
        {"dtype": F32},
    ),
    "junk": ("unexplained", "tile", _junk, {}),
    "stale K slice": ("unexplained", "tile", _stale_slice, {}),
    "dirty padding": ("unexplained", "either", _dirty_padding, {}),
    "old weights": ("unexplained", "whole", lambda s: s.a @ s.rng.permutation(s.b.reshape(-1)).reshape(s.b.shape), {}),
}
AFTER_ACTIVATION = {
    "wrong slope": ("activation", "either", lambda s: s.activate(s.linear, 0.1), {"activated": True}),
    "activation bypassed": ("activation", "tile", lambda s: s.linear, {"activated": True}),
    "truncating cast": ("truncated", "whole", lambda s: truncate(s.activate(s.linear), s.out), {"out": BF16}),
}
IN_NUMPY = {**BEFORE_ACTIVATION, **AFTER_ACTIVATION}

# fault: (kinds, settings for the scene)
EMULATED = {
    "output_offset": (("misplaced", "unwritten"), {}),
    "wrong_alpha": (("activation",), {"activated": True}),
    "k_tail_dropped": (("missing_terms",), {}),
    "stale_buffer": (("unexplained",), {}),
    "unstrided_copy": (("layout",), {}),
    "bias_dropped": (("bias",), {}),
    "bias_per_slice": (("bias",), {}),
    "half_accumulator": (("precision",), {"dtype": F16}),
    "truncating_cast": (("truncated",), {"out": F16}),
}


def in_numpy(name, seed):
    kind, place, make, settings = IN_NUMPY[name]
    scene = Scene(np.random.default_rng([4, seed, *name.encode()]), **settings)
    box = {"tile": scene.tile, "whole": scene.whole, "either": scene.somewhere()}[place]
    values = make(scene) if name in AFTER_ACTIVATION else scene.activate(make(scene))
    return Faulty(name, scene.op, scene.inputs, store(scene.spoiled(values, box), scene.out), (kind,), box)


def emulated(name, seed):
    kinds, settings = EMULATED[name]
    scene = Scene(np.random.default_rng([5, seed, *name.encode()]), **settings)
    tiling = {
        "baseM": 32,
        "baseN": 32,
        "baseK": 32,
        "singleCoreM": 32,
        "singleCoreN": min(scene.n, 64 + 32 * (seed % 2)),
    }
    tiling |= {"singleCoreN": 32} if scene.n <= 128 else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        actual = emulate(scene.op, scene.inputs, scene.out, tiling=tiling, fault=name)
    return Faulty(name, scene.op, scene.inputs, actual, kinds, scene.whole, tiling if seed % 2 else None)


def grade(faulty, verdict):
    """'right', 'wrong' or 'unexplained'."""
    named = {finding.kind for finding in verdict.findings} - {"unexplained"}
    if named - set(faulty.kinds):
        return "wrong"
    return "right" if faulty.kinds[0] in named or faulty.kinds[0] == "unexplained" else "unexplained"
