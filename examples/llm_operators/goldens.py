"""What each operator should compute. No tolerance is given anywhere: the casts here say where a kernel may round."""

import torch
from torch import Tensor


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6):
    total = x.float() + residual.float()
    residual.copy_(total)
    normed = total * torch.rsqrt(total.pow(2).mean(-1, keepdim=True) + eps)
    return normed.to(x.dtype) * weight


def rope(q: Tensor, k: Tensor, positions: Tensor, table: Tensor):
    cos, sin = table[positions, None].float().chunk(2, -1)
    for heads in (q, k):
        first, second = heads.float().chunk(2, -1)
        heads.copy_(torch.cat([first * cos - second * sin, second * cos + first * sin], -1))


def swiglu_quant(x: Tensor):
    gate, up = x.float().chunk(2, -1)
    activated = torch.nn.functional.silu(gate) * up
    scale = activated.abs().amax(-1) / 127
    return (activated / scale[:, None]).round().clamp(-128, 127).to(torch.int8), scale


def grouped_w4a16(x: Tensor, weight: Tensor, scale: Tensor, group_ends: Tensor):
    groups = x.float().tensor_split(group_ends[:-1])
    products = [rows @ (weight[expert].float() * scale[expert].float()) for expert, rows in enumerate(groups)]
    return torch.cat(products).to(x.dtype)


def paged_attention(q: Tensor, keys: Tensor, values: Tensor, block_table: Tensor, lengths: Tensor):
    k = keys[block_table].flatten(1, 2).float()
    v = values[block_table].flatten(1, 2).float()
    scores = torch.einsum("bhd,bshd->bhs", q.float(), k) * q.shape[-1] ** -0.5
    hidden = torch.arange(k.shape[1]) >= lengths[:, None, None]
    weights = scores.masked_fill(hidden, -torch.inf).softmax(-1)
    return torch.einsum("bhs,bshd->bhd", weights, v).to(q.dtype)


def moe_top_k(logits: Tensor, k: int, renormalise: bool):
    weights, ids = logits.float().softmax(-1).topk(k)
    if renormalise:
        weights = weights / weights.sum(-1, keepdim=True)
    return weights, ids


def cache_scatter(cache: Tensor, rows: Tensor, slots: Tensor):
    is_real = slots >= 0
    cache[slots[is_real]] = rows[is_real]
