"""The order in which racing cores reach the same output tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..tensors.generate import stream
from .matmul import Tile


def batched_tiles(tiles: Sequence[Tile], batches: int, cores: int, seed: int | None) -> Iterator[Tile]:
    """Each tile once for each batch, in the order that their results arrive.

    Tile t of batch b runs on core (b·T + t) mod cores. A core keeps its own order; between cores `seed`
    decides. With no seed, a tile stays on one core and its batches arrive in order.
    """
    race = stream(seed or 0, "race")
    batch_stride = 0 if seed is None else len(tiles)
    for number, tile in enumerate(tiles):
        owners = [(number + batch * batch_stride) % cores for batch in range(batches)]
        queues: dict[int, list[int]] = {}
        for batch in reversed(range(batches)):
            queues.setdefault(owners[batch], []).append(batch)
        for arrival in np.argsort(race.random_raw(batches)):
            core = owners[arrival]
            yield Tile(replace(tile.source, core=core, batch=queues[core].pop()), replace(tile.target, core=core))
