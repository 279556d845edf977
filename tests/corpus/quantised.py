import numpy as np

from .common import BF16, F32, assemble, f64, pick, store


def _in_bfloat16(terms):
    total = np.zeros(terms.shape[1:], BF16)
    for term in terms:
        total = store(total.astype(np.float32) + store(term, BF16).astype(np.float32), BF16)
    return total


def problem(seed):
    rng = np.random.default_rng([2, seed])
    batches = 1 + seed % 8
    k = pick(rng, (1, 5, 64, 300, 1024, 4096, 16384))
    m, n = rng.integers(1, 12 if k > 1024 else 48, 2)
    top = pick(rng, (2, 127))
    x1, x2 = (rng.integers(-top, top + 1, shape).astype(np.int8) for shape in ((batches, m, k), (batches, k, n)))
    low = pick(rng, (-1, 0.1))
    decades = pick(rng, (0, 0, 4))
    rows = store(rng.uniform(low, 1, (batches, m)) * 10 ** -rng.uniform(0, decades, (batches, m)), F32)
    columns = store(rng.uniform(low, 1, n) * pick(rng, (1, 1e-6)), BF16)

    def terms_of(left=x1, right=x2, row_scale=rows, column_scale=columns, kind=np.float64):
        return (f64(left) @ f64(right)).astype(kind) * column_scale.astype(kind) * row_scale.astype(kind)[..., None]

    terms = terms_of(kind=np.float32)
    exact = terms_of().sum(axis=0)
    correct = {f"order {i}": _in_bfloat16(terms[rng.permutation(batches)]) for i in range(4)}
    correct |= {"forward": _in_bfloat16(terms), "float32 sum": terms.sum(axis=0)}
    correct["an order for each element"] = _in_bfloat16(rng.permuted(terms, axis=0))
    right = f64(correct["forward"])
    faulty = {
        "zeros": right * 0,
        "unwritten tile": right * (np.arange(m)[:, None] < m // 2),
        "batch lost": _in_bfloat16(terms[1:]),
        "batch twice": _in_bfloat16(np.concatenate([terms, terms[:1]])),
        "overwritten, not added": terms[-1],
        "not cleared": right + np.roll(right, 1),
        "K tail lost": _in_bfloat16(terms_of(x1[..., : k // 16 * 16], x2[:, : k // 16 * 16])),
        "last term lost": _in_bfloat16(terms_of(x1[..., :-1], x2[:, :-1])),
        "first row scale for all": _in_bfloat16(terms_of(row_scale=rows[:1])),
        "column scales shifted": _in_bfloat16(terms_of(column_scale=np.roll(columns, 1))),
        "weights transposed": _in_bfloat16(terms_of(right=x2.swapaxes(1, 2).reshape(x2.shape))),
    }
    inputs = {"x1": x1, "x2": x2, "x1_scale": rows, "x2_scale": columns}
    return assemble(f"quantised {batches}x{m}x{k}x{n}", "quant_matmul_reduce_sum", inputs, exact, correct, faulty, BF16)
