"""A Llama-style RMSNorm in torch, and its reference."""

import numpy as np


def kernel(x, weight, eps):
    wide = x.float()
    normalised = wide * (wide.pow(2).mean(-1, keepdim=True) + eps).rsqrt()
    # Rounded to the input's type here and again after the product, so the cases allow two roundings.
    return normalised.to(x.dtype) * weight


def reference(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight
