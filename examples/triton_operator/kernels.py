"""Three Triton-Ascend kernels and their launchers, written as they would be for an NPU."""

import torch
import triton
import triton.language as tl


def vector_cores():
    return triton.runtime.driver.active.utils.get_device_properties(torch.npu.current_device())["num_vectorcore"]


@triton.jit
def _rms_norm(x, weight, y, rows, eps, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    gain = tl.load(weight + columns, mask=inside).to(tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        # The sum takes in every lane, so those past the row must be zeros.
        values = tl.load(x + row * WIDTH + columns, mask=inside, other=0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values) / WIDTH + eps)
        tl.store(y + row * WIDTH + columns, values * scale * gain, mask=inside)


def rms_norm(x, weight, eps):
    rows, width = x.shape
    y = torch.empty_like(x)
    _rms_norm[(min(rows, vector_cores()),)](x, weight, y, rows, eps, width, triton.next_power_of_2(width))
    return y


@triton.autotune(
    [triton.Config({"TILE": 32, "STEP": 32}), triton.Config({"TILE": 64, "STEP": 16})], key=["M", "N", "K"]
)
@triton.jit
def _matmul(a, b, y, M, N, K, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, STEP):
        k = start + tl.arange(0, STEP)
        left = tl.load(a + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + columns, mask=(k[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(y + rows * N + columns, total, mask=(rows < M) & (columns < N))


def matmul(a, b):
    m, k = a.shape
    n = b.shape[1]
    y = a.new_empty(m, n)
    _matmul[lambda meta: (triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"]))](a, b, y, m, n, k)
    return y


@triton.jit
def _attention(q, k, v, y, length, scale, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    first = tl.program_id(1) * BLOCK
    rows = first + tl.arange(0, BLOCK)[:, None]
    head = tl.program_id(0) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + head + rows * WIDTH, mask=rows < length, other=0.0)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    mass = tl.zeros((BLOCK,), tl.float32)
    total = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, first + BLOCK, BLOCK):
        seen = start + tl.arange(0, BLOCK)
        keys = tl.load(k + head + seen[:, None] * WIDTH, mask=seen[:, None] < length, other=0.0)
        values = tl.load(v + head + seen[:, None] * WIDTH, mask=seen[:, None] < length, other=0.0)
        scores = tl.where(seen[None, :] <= rows, tl.dot(queries, tl.trans(keys)) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        decay = tl.exp(peak - new_peak)
        weights = tl.exp(scores - new_peak[:, None])
        mass = mass * decay + tl.sum(weights, 1)
        total = total * decay[:, None] + tl.dot(weights.to(values.dtype), values)
        peak = new_peak
    tl.store(y + head + rows * WIDTH, total / mass[:, None], mask=rows < length)


def attention(q, k, v, block=16):
    """Causal, with a running softmax."""
    heads, length, width = q.shape
    y = torch.empty_like(q)
    _attention[(heads, triton.cdiv(length, block))](q, k, v, y, length, width**-0.5, width, block)
    return y
