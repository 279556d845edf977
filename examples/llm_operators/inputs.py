"""Inputs that depend on each other."""

import numpy as np


def rope_table(table):
    positions, width = table.shape
    angles = np.arange(positions)[:, None] * 1e4 ** (-np.arange(0, width, 2) / width)
    return {"table": np.concatenate([np.cos(angles), np.sin(angles)], -1).astype(table.dtype)}


def padded_slots(slots, rng):
    """A slot of -1 marks a padding token, which must not be stored."""
    padded = slots.copy()
    padded[rng.choice(len(slots), 2, replace=False)] = -1
    return {"slots": padded}
