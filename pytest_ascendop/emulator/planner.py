"""Chooses the tiling fields that the user did not."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..model import TilingError
from ..tensors.arrays import ceil_div, ceil_to
from .tiling import Setup, Tiling, api_violations, out_of_range, violations


def _bases(given: Tiling, axis: str, largest: int) -> list[int]:
    if f"base{axis}" in given:
        return [given[f"base{axis}"]]
    extent = ceil_to(given.get(f"singleCore{axis}", given[axis]), 16)
    return sorted({min(extent, size) for size in (largest, 128, 64, 32, 16)}, reverse=True)


def _k_bases(given: Tiling, setup: Setup) -> list[int]:
    if "baseK" in given:
        return [given["baseK"]]
    step = max(16, setup.c0)
    largest = max(step, min(1024 // setup.bits, given["Ka"] // step * step))
    return sorted({largest, max(step, largest // 2 // step * step), step}, reverse=True)


def _shares(given: Tiling, axis: str, base: int, cores: int) -> dict[int, int]:
    """For each number of blocks that an axis can be cut into, the best block size."""
    size = given[axis]
    if (fixed := given.get(f"singleCore{axis}")) is not None:
        return {ceil_div(size, fixed): fixed}
    shares = {}
    # Finer cuts than whole base tiles serve only to reach a core count that the user asked for.
    for step in (1, 16, base) if "usedCoreNum" in given else (base,):
        for count in range(1, min(cores, ceil_div(size, step)) + 1):
            share = min(size, ceil_to(ceil_div(size, count), step))
            shares[ceil_div(size, share)] = share
    return shares


def _split(given: Tiling, setup: Setup, base_m: int, base_n: int) -> dict[str, int]:
    cores = setup.cores
    if setup.template.block_dim:
        cores = min(cores, setup.template.block_dim * (2 if setup.counts_aivs else 1))
    wanted = given.get("usedCoreNum")

    def badness(option: tuple[tuple[int, int], tuple[int, int]]) -> tuple[int, ...]:
        (rows, height), (columns, width) = option
        unaligned = (rows > 1 and height % 16 > 0) + (columns > 1 and width % 16 > 0)
        return (
            abs(rows * columns - wanted) if wanted else rows * columns > cores,
            unaligned,
            height * width,
            height + width,
        )

    options = product(_shares(given, "M", base_m, cores).items(), _shares(given, "N", base_n, cores).items())
    (rows, height), (columns, width) = min(options, key=badness)
    return {"usedCoreNum": rows * columns, "singleCoreM": height, "singleCoreN": width}


def _l1_loads(given: Tiling, depth: str, step: str, k_step: str, whole_k: int | None) -> Iterator[dict[str, int]]:
    """Ways to fill L1 for one operand, double-buffered first. `whole_k` is the slice count to preload."""
    for buffers in (2, 1):
        blocks = given[depth] // buffers if depth in given else None
        k_count = given.get(k_step) or (blocks and blocks // given.get(step, 1)) or whole_k or 1
        count = given.get(step) or (blocks and blocks // k_count) or 1
        yield {step: count, k_step: k_count, depth: count * k_count * buffers}


def _candidates(given: Tiling, setup: Setup) -> Iterator[dict[str, int]]:
    for base_m, base_n in product(_bases(given, "M", 128), _bases(given, "N", 256)):
        split = _split(given, setup, base_m, base_n)
        for base_k, l0_buffers in product(_k_bases(given, setup), (2, 1)):
            slices = ceil_div(given["Ka"], base_k)
            preload = setup.template.preload
            for a_load, b_load in product(
                _l1_loads(given, "depthA1", "stepM", "stepKa", slices if preload == 1 else None),
                _l1_loads(given, "depthB1", "stepN", "stepKb", slices if preload == 2 else None),
            ):
                chosen = {"singleCoreK": given["Ka"], "baseM": base_m, "baseN": base_n, "baseK": base_k}
                buffering = {"dbL0A": l0_buffers, "dbL0B": l0_buffers, "dbL0C": 1}
                yield {**split, **chosen, **a_load, **b_load, **buffering, "isBias": 0, "iterateOrder": 0, **given}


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
