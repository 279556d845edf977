"""4-bit values in words: low nibble first along the last axis, in little-endian words."""

from __future__ import annotations

import numpy as np

from .arrays import octets_of
from .dtypes import Array, DType

NIBBLE_BITS = 4
_NIBBLE_MASK = 0x0F


def pack(values: Array, word: DType) -> Array:
    """The last axis of `values` fills whole words."""
    nibbles = octets_of(values) & _NIBBLE_MASK
    octets: Array = nibbles[0::2] | (nibbles[1::2] << NIBBLE_BITS)
    count = values.shape[-1] * NIBBLE_BITS // word.bits
    return octets.view(word.numpy).reshape(*values.shape[:-1], count)


def unpack(words: Array, dtype: DType) -> Array:
    octets = octets_of(words)
    nibbles = np.stack([octets & _NIBBLE_MASK, octets >> NIBBLE_BITS], axis=-1)
    count = words.shape[-1] * words.itemsize * 2
    return nibbles.view(dtype.numpy).reshape(*words.shape[:-1], count)
