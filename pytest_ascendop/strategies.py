"""Hypothesis strategies that lean to where kernels break: 1, and the edges of fractals, tiles and cores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from .cases.ranges import size_range
from .model import TensorSpec
from .tensors.dtypes import Array, as_dtype
from .tensors.generate import generate

__all__ = ["data_specs", "seeds", "shapes", "sizes", "tensors"]

_EDGES = (8, 16, 32, 48, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192, 16384, 32768, 65536)
_FLOAT_DATA: tuple[dict[str, Any] | None, ...] = (
    None,
    {"normal": [0, 1]},
    {"integers": [-4, 4]},
    {"log_uniform": [0.01, 4], "signed": True},
    {"uniform": [-4, -0.25]},
)
_LOWEST_AS_EDGES = 3
_EDGES_PER_EXTRA_LOWEST = 6
"""The lowest size is listed once more for this many edges, so that a wide range does not make it rare."""
_SEEDS = range(256)


def _one_of(options: Sequence[Any]) -> st.SearchStrategy[Any]:
    """Built from coin flips, since Hypothesis mixes into its integers the constants of whatever modules
    happen to be imported, and those differ between a serial run and an xdist worker.
    """

    def chosen(flips: tuple[bool, ...]) -> Any:
        # The flips are binary digits, the highest first.
        number = sum(2**place for place, is_set in enumerate(reversed(flips)) if is_set)
        return options[number % len(options)]

    digits = (len(options) - 1).bit_length()
    return st.tuples(*[st.booleans()] * digits).map(chosen)


def sizes(low: int = 1, high: int = 512, *, multiple_of: int = 1) -> st.SearchStrategy[int]:
    """Sizes from `low` to `high`. Half are at an end or within one step of an edge. They shrink toward `low`."""
    allowed = size_range("size", int(low), int(high), int(multiple_of))
    nearby = {(edge // multiple_of + step) * multiple_of for edge in _EDGES for step in (-1, 0, 1)}
    edges = sorted({*allowed[:_LOWEST_AS_EDGES], allowed[-1], *(size for size in nearby if size in allowed)})
    anywhere = _one_of(allowed)
    at_edge = _one_of([allowed[0]] * (len(edges) // _EDGES_PER_EXTRA_LOWEST) + edges)
    return st.booleans().flatmap(lambda leans: at_edge if leans else anywhere)


def shapes(rank: int = 2, low: int = 1, high: int = 512, *, multiple_of: int = 1) -> st.SearchStrategy[tuple[int, ...]]:
    """Shapes of `rank` axes, each drawn from `sizes`."""
    return st.tuples(*[sizes(low, high, multiple_of=multiple_of)] * rank)


def seeds() -> st.SearchStrategy[int]:
    return _one_of(_SEEDS)


def data_specs(dtype: Any = "float16") -> st.SearchStrategy[dict[str, Any] | None]:
    """Values for a tensor's `data` key: finite, and at times tied or all negative. None is the default data."""
    return _one_of(_FLOAT_DATA) if as_dtype(dtype).is_float else st.none()


def tensors(
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]], dtype: Any = "float16"
) -> st.SearchStrategy[Array]:
    """Seeded arrays. Only the seed and the kind of data are drawn, so large ones stay cheap to shrink."""

    def build(drawn: tuple[int, ...], data: dict[str, Any] | None, seed: int) -> Array:
        return generate(TensorSpec("tensor", drawn, as_dtype(dtype).name, data=data), seed)

    shaped = shape if isinstance(shape, st.SearchStrategy) else st.just(tuple(shape))
    return st.builds(build, shaped, data_specs(dtype), seeds())
