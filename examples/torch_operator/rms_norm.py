"""A Llama-style RMSNorm in torch, and its golden."""

import torch


def kernel(x, weight, eps):
    wide = x.float()
    mean_square = (wide * wide).sum(-1, keepdim=True) / x.shape[-1]
    return (wide / torch.sqrt(mean_square + eps)).to(x.dtype) * weight


def golden(x, weight, eps):
    wide = x.float()
    normalised = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
    # This cast lets a kernel round here too, so the cases need no rule.
    return normalised.to(x.dtype) * weight
