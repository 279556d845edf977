"""Chooses the tiling fields that the user did not."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..model import TilingError
from ..tensors.arrays import ceil_div, ceil_to
from ..tensors.layouts import FRACTAL
from .tiling import DOUBLE, M_FIRST, SIDE_A, SIDE_B, Setup, Side, Tiling, api_violations, out_of_range, violations

_BASE_SIZES = {"M": (128, 64, 32, 16), "N": (256, 128, 64, 32, 16)}
"""What to try for baseM and baseN. The largest pair just fills an L0C of 128 KiB."""
_BASE_K_BITS = 1024
"""Of a row of the largest K slice, with which the largest baseN just fills a double-buffered L0B."""
_BUFFERINGS = (DOUBLE, 1)
"""In the order of preference."""


def _bases(given: Tiling, axis: str) -> list[int]:
    if f"base{axis}" in given:
        return [given[f"base{axis}"]]
    extent = ceil_to(given.get(f"singleCore{axis}", given[axis]), FRACTAL)
    return sorted({min(extent, size) for size in _BASE_SIZES[axis]}, reverse=True)


def _k_bases(given: Tiling, setup: Setup) -> list[int]:
    if "baseK" in given:
        return [given["baseK"]]
    step = max(FRACTAL, setup.c0)
    largest = max(step, min(_BASE_K_BITS // setup.bits, given["Ka"] // step * step))
    return sorted({largest, max(step, largest // 2 // step * step), step}, reverse=True)


def _shares(given: Tiling, axis: str, base: int, cores: int) -> dict[int, int]:
    """For each number of blocks that an axis can be cut into, the best block size."""
    size = given[axis]
    if (fixed := given.get(f"singleCore{axis}")) is not None:
        return {ceil_div(size, fixed): fixed}
    shares = {}
    # Finer cuts than whole base tiles serve only to reach a core count that the user asked for.
    for step in (1, FRACTAL, base) if "usedCoreNum" in given else (base,):
        for count in range(1, min(cores, ceil_div(size, step)) + 1):
            share = min(size, ceil_to(ceil_div(size, count), step))
            shares[ceil_div(size, share)] = share
    return shares


def _split(given: Tiling, setup: Setup, base_m: int, base_n: int) -> dict[str, int]:
    cores = setup.cores
    if setup.template.block_dim:
        cores = min(cores, setup.template.block_dim * setup.cores_per_block)
    wanted = given.get("usedCoreNum")

    def miss(blocks: int) -> int:
        """How far this many blocks are from the core count that was asked for, or else from fitting the chip."""
        if wanted:
            return abs(blocks - wanted)
        return 1 if blocks > cores else 0

    def badness(option: tuple[tuple[int, int], tuple[int, int]]) -> tuple[int, ...]:
        (rows, height), (columns, width) = option
        unaligned = [size for count, size in option if count > 1 and size % FRACTAL]
        return miss(rows * columns), len(unaligned), height * width, height + width

    options = product(_shares(given, "M", base_m, cores).items(), _shares(given, "N", base_n, cores).items())
    (rows, height), (columns, width) = min(options, key=badness)
    return {"usedCoreNum": rows * columns, "singleCoreM": height, "singleCoreN": width}


def _l1_loads(given: Tiling, setup: Setup, side: Side, slices: int) -> Iterator[dict[str, int]]:
    """Ways to fill L1 for one operand. Its depth is step × K step × buffers, and any of those may be given."""
    usual_k_step = slices if setup.template.preload == side.preload else 1
    for buffers in _BUFFERINGS:
        # Zero where no depth is given, so that the steps below fall back to their usual values.
        blocks = given.get(side.depth, 0) // buffers
        k_step = given.get(side.k_step) or blocks // given.get(side.step, 1) or usual_k_step
        step = given.get(side.step) or blocks // k_step or 1
        yield {side.step: step, side.k_step: k_step, side.depth: step * k_step * buffers}


def _candidates(given: Tiling, setup: Setup) -> Iterator[dict[str, int]]:
    for base_m, base_n in product(_bases(given, "M"), _bases(given, "N")):
        split = _split(given, setup, base_m, base_n)
        for base_k, l0_buffers in product(_k_bases(given, setup), _BUFFERINGS):
            slices = ceil_div(given["Ka"], base_k)
            chosen = {"singleCoreK": given["Ka"], "baseM": base_m, "baseN": base_n, "baseK": base_k}
            others = {"dbL0A": l0_buffers, "dbL0B": l0_buffers, "dbL0C": 1, "isBias": 0, "iterateOrder": M_FIRST}
            a_loads = _l1_loads(given, setup, SIDE_A, slices)
            b_loads = _l1_loads(given, setup, SIDE_B, slices)
            for a_load, b_load in product(a_loads, b_loads):
                yield {**split, **chosen, **a_load, **b_load, **others, **given}


def complete(given: Tiling, setup: Setup) -> dict[str, int]:
    """A legal tiling with the `given` fields, or else the nearest to one. `given` has M, N, Ka and Kb."""
    if problems := out_of_range(given):
        raise illegal(problems)
    tried = []
    for tiling in _candidates(given, setup):
        problems = violations(tiling, setup) + api_violations(tiling, setup)
        if not problems:
            return tiling
        tried.append((len(problems), tiling))
    return min(tried, key=lambda attempt: attempt[0])[1]


def illegal(problems: list[str]) -> TilingError:
    return TilingError("illegal tiling: " + "; ".join(problems))
