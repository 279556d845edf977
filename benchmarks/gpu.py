"""False alarms on torch's own CUDA kernels, which round as real hardware does: python benchmarks/gpu.py [FAMILY...]

Every output comes from torch with its default settings, and is taken to be right. By default cuBLAS may add the parts
of a split K in the narrow type; FLOAT32_SUMS=1 forbids that.
"""

import os
import sys
from collections import defaultdict
from itertools import product

import torch
import torch.nn.functional as F
from tabulate import tabulate

from pytest_ascendop import verify

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
MKN = (
    *((1, 1, 1), (17, 33, 9), (128, 128, 128), (1, 4096, 1024), (257, 1234, 131)),
    *((1024, 1024, 1024), (512, 8192, 512), (16, 16384, 16), (64, 65536, 64)),
)
ROWS = ((3, 7), (64, 1000), (512, 4096), (4, 65536))
HEADS_LENGTH_WIDTH = ((2, 37, 64), (4, 256, 128), (2, 1024, 64))
DATA = {
    "uniform": lambda shape: torch.rand(shape) * 2 - 1,
    "normal": torch.randn,
    "one sign": lambda shape: torch.rand(shape) / 2 + 0.25,
    "wide": lambda shape: torch.randn(shape) * 10 ** (torch.rand(shape) * 3 - 3),
    "constant": lambda shape: torch.full(shape, 0.3),
}


def matmul(a: torch.Tensor, b: torch.Tensor):
    return a @ b


def linear(a: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor):
    return F.linear(a, weight, bias)


def softmax(x: torch.Tensor):
    return x.softmax(-1)


def layer_norm(x: torch.Tensor):
    return F.layer_norm(x, x.shape[-1:])


def rms_norm(x: torch.Tensor):
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def gelu(x: torch.Tensor):
    return F.gelu(x)


def row_sum(x: torch.Tensor):
    return x.sum(-1)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


FAMILIES = {
    matmul: [{"a": (m, k), "b": (k, n)} for m, k, n in MKN],
    linear: [{"a": (m, k), "weight": (n, k), "bias": (n,)} for m, k, n in MKN],
    **{function: [{"x": shape} for shape in ROWS] for function in (softmax, layer_norm, rms_norm, gelu, row_sum)},
    attention: [dict.fromkeys("qkv", (1, *shape)) for shape in HEADS_LENGTH_WIDTH],
}


def verdicts(function):
    for shapes, dtype, (data, draw) in product(FAMILIES[function], DTYPES, DATA.items()):
        torch.manual_seed(0)
        inputs = {name: draw(shape).to(dtype) for name, shape in shapes.items()}
        actual = function(**{name: tensor.cuda() for name, tensor in inputs.items()})
        verdict = verify(function, inputs, actual)
        if not verdict.passed:
            print(f"{function.__name__}, {data}, {shapes}\n{verdict.message}\n", flush=True)
        yield str(dtype), verdict


if __name__ == "__main__":
    if os.environ.get("FLOAT32_SUMS"):
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    by_row = defaultdict(list)
    for function in FAMILIES:
        if function.__name__ in sys.argv[1:] or not sys.argv[1:]:
            for dtype, verdict in verdicts(function):
                by_row[function.__name__, dtype].append(verdict)
    rows = [
        (*row, len(found), sum(not x.passed for x in found), sum(x.weak for x in found))
        for row, found in by_row.items()
    ]
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    print(tabulate(rows, ("Operator", "Dtype", "Outputs", "False alarms", "Weak"), "github"))
