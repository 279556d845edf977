import numpy as np

from .common import BF16, DATA, F16, F32, ORDERS, assemble, f64, optional_torch, pick, stepwise, store, truncate

DEPTHS = (1, 2, 7, 16, 37, 100, 256, 1000, 4096, 16384)


def _correct(a, b, bias, products):
    terms = np.concatenate([np.broadcast_to(bias[:, None], (*products.shape[:2], 1)), products], axis=-1)
    single = terms.astype(np.float32)
    results = {name: order(single) for name, order in ORDERS.items()}
    results["bias last"] = ORDERS["sequential"](single[..., 1:]) + single[..., 0]
    results["numpy"] = a.astype(np.float32) @ b.astype(np.float32) + bias.astype(np.float32)
    results["truncating steps"] = stepwise(terms, 16, lambda x: truncate(x, F32)).astype(np.float32)
    if torch := optional_torch():
        results["torch"] = torch.addmm(*(torch.from_numpy(x.astype(np.float32)) for x in (bias, a, b))).numpy()
    return results


def _faulty(rng, a, b, bias, products):
    m, k = a.shape
    n = b.shape[1]
    right = a @ b + bias
    tile = (slice(m // 2, None), slice(n // 2, None))

    def within(where, values):
        spoiled = right.copy()
        spoiled[where] = np.broadcast_to(values, right.shape)[where]
        return spoiled

    terms = np.concatenate([np.broadcast_to(bias[:, None], (m, n, 1)), products], axis=-1)
    return {
        "zeros": right * 0,
        "unwritten tile": within(tile, 0),
        "one NaN": within((0, 0), np.nan),
        "one element zero": within((rng.integers(m), rng.integers(n)), 0),
        "last column wrong": within((slice(None), -1), np.roll(right, 1, axis=0)),
        "last term lost": right - products[..., -1],
        "K tail lost": right - products[..., k // 16 * 16 :].sum(axis=-1),
        "K slice lost in a tile": within(tile, right - products[..., k // 2 : k // 2 + 64].sum(axis=-1)),
        "dirty padding": within(slice(-1, None), right + a[:, :8] @ rng.permutation(b[:8].T).T),
        "bias lost": right - bias,
        "bias twice": right + bias,
        "other weights": a @ np.roll(b, 1, axis=1) + bias,
        "strides ignored": a.T.reshape(a.shape) @ b + bias,
        "old weights": a @ (b * (1 + 0.01 * rng.standard_normal(b.shape))) + bias,
        "scaled": right * 1.003,
        "float16 accumulator": stepwise(terms, 16, lambda x: store(x, F16)),
        "bfloat16 split-K": stepwise(terms, max(1, k // 4), lambda x: store(x, BF16)),
        "float16 inputs": f64(store(a, F16)) @ f64(store(b, F16)) + bias,
    }


def problem(seed):
    rng = np.random.default_rng([1, seed])
    k = DEPTHS[seed % len(DEPTHS)]
    kind = list(DATA)[seed % len(DATA)]
    dtype = pick(rng, (F16, BF16, F32))
    m, n = rng.integers(1, 10 if k > 1000 else 40, 2)
    a = store(DATA[kind](rng, (m, k)), dtype)
    b = store(DATA[kind](rng, (k, n)), dtype)
    inputs = {"a": a, "b": b, **({"bias": store(DATA[kind](rng, (n,)), F32)} if rng.random() < 0.6 else {})}
    a = f64(a)
    b = f64(b)
    bias = f64(inputs.get("bias", np.zeros(n)))
    products = a[:, None, :] * b.T
    alpha = pick(rng, (None, None, 0.001, 0.0))
    linear = a @ b + bias
    out = pick(rng, (dtype, F32)) if np.abs(linear).max() < 6e4 else F32

    def activate(x, slope=alpha):
        return x if slope is None else np.where(x < 0, x * x.dtype.type(slope), x)

    correct = {name: activate(x) for name, x in _correct(a, b, bias, products).items()}
    faulty = {name: activate(x) for name, x in _faulty(rng, a, b, bias, products).items()}
    faulty |= {"slope 0.1": activate(linear, 0.1), "no activation": linear}
    op, attrs = ("matmul_bias", {}) if alpha is None else ("matmul_leaky_relu", {"alpha": alpha})
    label = f"{op} {m}x{k}x{n} {kind} {dtype} to {out}"
    return assemble(label, op, inputs, activate(linear), correct, faulty, out, attrs)
