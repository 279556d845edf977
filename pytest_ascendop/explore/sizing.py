"""Chooses other sizes for a case, within its constraints and the meaning of its inputs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from ..cases.build import resize
from ..model import AscendError, Case, Json, Search
from ..runner.budget import check_budget
from ..runner.prepare import prepare_without_kernel
from ..trace.editing import work_of
from ..trace.steps import Trace
from .meaning import meaningful_sizes
from .variations import (
    LARGEST_BATCH,
    LONG_EDGES,
    THIN,
    largest_tensor,
    sizes_in,
    why_sizes_are_fixed,
    why_sizes_misfit,
    within_cap,
)

# The limits below are chosen, to keep a suite quick to make and to run.
DEFAULT_MAX_ELEMENTS = 1 << 22
_MOST_KEPT = 3
"""How many sizes may stay as the case has them, where the wishes do not go together."""
_RAGGED = (131, 200, 259, 77, 45)
"""No multiple of a fractal, so that every axis has a tail."""
_PAST_AN_EDGE = 3
_PROBE_SPACING = 32
"""Between the small sizes from which the work at a long one is estimated."""
_CHEAP_ELEMENTS = 1 << 16
"""Up to this, the reference is run to see whether it accepts the sizes."""
_MOST_WORK = 1 << 27
"""For one long case, in the elements of `work_of`."""


def _within(asked: range | None, meaningful: range) -> range:
    """The user knows which axis an index is for, so their range stands where it leaves no other."""
    if asked is None:
        return meaningful
    return asked[max(0, math.ceil((meaningful.start - asked.start) / asked.step)) :] or asked


class Sizes:
    """Turns wishes for sizes into the nearest that the case's constraints allow."""

    def __init__(self, case: Case) -> None:
        self.case = replace(case, search=Search(max_elements=DEFAULT_MAX_ELEMENTS).overlaid(case.search))
        meaningful = {} if why_sizes_are_fixed(case) else meaningful_sizes(case)
        self.names = [name for name, allowed in meaningful.items() if len(allowed) > 1]
        self.ranges = {name: _within(case.search.ranges.get(name), meaningful[name]) for name in self.names}
        summed = [name for name in self.names if name not in sizes_in(case.outputs.values(), case)]
        self.summed = sorted(summed, key=case.dims.__getitem__)[-1:] or self.names[-1:]
        self.small = [name for name in self.names if case.dims[name] <= LARGEST_BATCH < max(case.dims.values())]

    def near(self, wish: Callable[[int, str], int]) -> Json:
        def nearest(allowed: range, size: int) -> int:
            place = round((size - allowed[0]) / allowed.step)
            return allowed[min(max(place, 0), len(allowed) - 1)]

        dims = {name: nearest(self.ranges[name], wish(axis, name)) for axis, name in enumerate(self.names)}
        return self._nearest_fitting(dims)

    def _nearest_fitting(self, wished: Json) -> Json:
        """Where the wishes do not go together, as few sizes as will do stay as the case has them."""
        for count in range(min(len(wished), _MOST_KEPT) + 1):
            for kept in combinations(wished, count):
                own = {name: self.case.dims[name] for name in kept if self.case.dims[name] in self.ranges[name]}
                with contextlib.suppress(AscendError):
                    dims = within_cap(self.case, {**wished, **own}, self.ranges)
                    if not why_sizes_misfit(self.case, dims) and not self._is_refused(dims):
                        return dims
        return {}

    def _runs_at(self, dims: Json) -> bool:
        try:
            prepare_without_kernel(resize(self.case, dims)).judge_of_own_data()
        except AscendError:
            return False
        return True

    @cached_property
    def _has_reference(self) -> bool:
        """A suite may be made before its reference is written."""
        return largest_tensor(self.case) <= DEFAULT_MAX_ELEMENTS and self._runs_at({})

    def _is_refused(self, dims: Json) -> bool:
        """Only the reference knows that the top 8 cannot be taken from 3."""
        is_small = largest_tensor(resize(self.case, dims)) <= _CHEAP_ELEMENTS
        is_cheap = is_small and max(dims.values(), default=0) < LONG_EDGES[0]
        return is_cheap and not self._runs_at(dims) and self._has_reference

    def all(self, size: Callable[[int], int], **own: int) -> Json:
        """`size` for each axis, but for those that `own` names and those that the case keeps small."""

        def wish(axis: int, name: str) -> int:
            if own.get(name):
                return own[name]
            return self.case.dims[name] if name in self.small else size(axis)

        return self.near(wish)

    def ragged(self) -> Json:
        return self.all(lambda axis: _RAGGED[axis % len(_RAGGED)])

    def _thin(self, long: str, size: int) -> Json:
        return self.near(lambda axis, name: size if name == long else THIN)

    def _trace_at(self, dims: Json) -> Trace:
        case = resize(self.case, dims)
        check_budget(case)
        return prepare_without_kernel(case).judge_of_own_data().oracle.trace

    def _is_affordable(self, name: str, dims: Json) -> bool:
        """Attention's scores grow with the square of a length, and no tensor of the case shows that."""
        allowed = self.ranges[name]
        spacing = math.ceil(_PROBE_SPACING / allowed.step)
        probes = [allowed[min(n * spacing, len(allowed) - 1)] for n in (1, 2, 3)]
        try:
            low, middle, high = (work_of(self._trace_at({**dims, name: size}).steps) for size in probes)
        except AscendError:
            return False
        # The parabola through the three.
        slope = (middle - low) / max(probes[1] - probes[0], 1)
        bend = ((high - middle) / max(probes[2] - probes[1], 1) - slope) / max(probes[2] - probes[0], 1)
        work: float = low + (dims[name] - probes[0]) * (slope + bend * (dims[name] - probes[1]))
        return work <= _MOST_WORK

    def long(self) -> Iterator[Json]:
        """Each size in turn past a buffer's length and a 16-bit count, with the others thin."""
        for edge in LONG_EDGES:
            for name in self.names:
                dims = self._thin(name, edge + max(_PAST_AN_EDGE, self.ranges[name].step))
                if dims.get(name, 0) > edge and self._is_affordable(name, dims):
                    yield dims
