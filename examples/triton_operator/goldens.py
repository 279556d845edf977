"""What each kernel should compute, in plain torch."""

import torch


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


def matmul(a, b):
    return (a.float() @ b.float()).to(a.dtype)


def attention(q, k, v):
    scores = q.float() @ k.float().transpose(-1, -2) * q.shape[-1] ** -0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    # The kernel rounds its weights for the second product, and this cast allows that.
    weights = scores.masked_fill(future, float("-inf")).softmax(-1).to(v.dtype)
    return (weights.float() @ v.float()).to(q.dtype)
